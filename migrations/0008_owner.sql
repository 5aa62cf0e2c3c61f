ALTER TABLE `session_counters` ADD `node` text;--> statement-breakpoint
ALTER TABLE `session_counters` ADD `epoch` integer DEFAULT 0 NOT NULL;