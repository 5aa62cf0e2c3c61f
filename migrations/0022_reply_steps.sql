ALTER TABLE `messages` ADD `step` integer;--> statement-breakpoint
ALTER TABLE `messages` ADD `stop_reason` text;