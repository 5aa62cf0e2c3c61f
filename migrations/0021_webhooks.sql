CREATE TABLE `webhooks` (
	`id` text PRIMARY KEY NOT NULL,
	`session_id` text NOT NULL,
	`position` integer NOT NULL,
	`steer_id` text,
	`created_at` text NOT NULL,
	`attempts` integer NOT NULL,
	`due_at` text NOT NULL,
	`claim` text
);
--> statement-breakpoint
CREATE INDEX `webhooks_by_session` ON `webhooks` (`session_id`);--> statement-breakpoint
CREATE INDEX `webhooks_in_order` ON `webhooks` (`due_at`,`position`);