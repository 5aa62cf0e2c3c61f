CREATE TABLE `removals` (
	`session_id` text PRIMARY KEY NOT NULL,
	`status` text NOT NULL,
	`node` text
);
