CREATE TABLE `session_listings` (
	`session_id` text PRIMARY KEY NOT NULL,
	`owner` text,
	`title` text NOT NULL,
	`metadata` text NOT NULL
);
--> statement-breakpoint
CREATE INDEX `sessions_by_owner` ON `session_listings` (`owner`);--> statement-breakpoint
ALTER TABLE `calls` ADD `reason` text;--> statement-breakpoint
ALTER TABLE `calls` ADD `approved_by` text;--> statement-breakpoint
ALTER TABLE `sessions` ADD `owner` text;--> statement-breakpoint
ALTER TABLE `sessions` ADD `forked_from` text;--> statement-breakpoint
ALTER TABLE `sessions` ADD `token_budget` integer;--> statement-breakpoint
ALTER TABLE `tokens` ADD `label` text;--> statement-breakpoint
ALTER TABLE `tokens` ADD `owner` text;--> statement-breakpoint
ALTER TABLE `tokens` ADD `session` text;--> statement-breakpoint
CREATE INDEX `tokens_by_owner` ON `tokens` (`owner`);--> statement-breakpoint
ALTER TABLE `turns` ADD `sender_id` text;--> statement-breakpoint
CREATE INDEX `sessions_by_update` ON `session_counters` (`updated_at`,`seq`);--> statement-breakpoint
UPDATE `turns` SET `sender_id` = json_extract(`input`, '$.sender_id') WHERE `ended_at` IS NULL;
