ALTER TABLE `session_counters` ADD `child_count` integer DEFAULT 0 NOT NULL;--> statement-breakpoint
ALTER TABLE `jobs` ADD `child_id` text;--> statement-breakpoint
ALTER TABLE `sessions` ADD `parent` text;--> statement-breakpoint
ALTER TABLE `steers` ADD `relay` integer DEFAULT true NOT NULL;--> statement-breakpoint
ALTER TABLE `steers` ADD `relay_of` text;