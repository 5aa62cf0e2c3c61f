CREATE TABLE `jobs` (
	`session_id` text NOT NULL,
	`id` text NOT NULL,
	`position` integer NOT NULL,
	`turn_id` text NOT NULL,
	`call_id` text NOT NULL,
	`reply` integer NOT NULL,
	`name` text NOT NULL,
	`detached` integer NOT NULL,
	`status` text NOT NULL,
	`deadline` text,
	`told_at` integer,
	`after_steer` integer,
	`is_unknown` integer NOT NULL,
	`started_at` text NOT NULL,
	`ended_at` text,
	`input` text NOT NULL,
	`output` text NOT NULL,
	`unread` text NOT NULL,
	PRIMARY KEY(`session_id`, `id`)
);
--> statement-breakpoint
CREATE UNIQUE INDEX `jobs_in_order` ON `jobs` (`session_id`,`position`);--> statement-breakpoint
CREATE INDEX `jobs_untold` ON `jobs` (`session_id`,`status`) WHERE told_at is null;--> statement-breakpoint
ALTER TABLE `session_counters` ADD `job_count` integer DEFAULT 0 NOT NULL;--> statement-breakpoint
ALTER TABLE `sessions` ADD `steer_max_wait_ms` integer;--> statement-breakpoint
ALTER TABLE `sessions` ADD `background_jobs` integer DEFAULT false NOT NULL;--> statement-breakpoint
ALTER TABLE `steers` ADD `max_wait_ms` integer;--> statement-breakpoint
ALTER TABLE `summaries` ADD `last_reply` integer DEFAULT 0 NOT NULL;--> statement-breakpoint
ALTER TABLE `summaries` ADD `jobs` text;