CREATE TABLE `rewinds` (
	`session_id` text NOT NULL,
	`position` integer NOT NULL,
	`id` text NOT NULL,
	`request` text,
	`error` text,
	`notice` text,
	`told_at` integer,
	`after_steer` integer,
	PRIMARY KEY(`session_id`, `position`)
);
--> statement-breakpoint
CREATE INDEX `rewinds_open` ON `rewinds` (`session_id`) WHERE request is not null;--> statement-breakpoint
ALTER TABLE `session_counters` ADD `rewind_count` integer DEFAULT 0 NOT NULL;--> statement-breakpoint
ALTER TABLE `sessions` ADD `checkpoints` integer DEFAULT true NOT NULL;--> statement-breakpoint
ALTER TABLE `sessions` ADD `former_workdirs` text;--> statement-breakpoint
ALTER TABLE `steers` ADD `rewind_id` text;