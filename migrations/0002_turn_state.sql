-- A session's counters move to a table of their own, so that an event does not rewrite its settings.
CREATE TABLE `session_counters` (
	`seq` integer PRIMARY KEY AUTOINCREMENT NOT NULL,
	`session_id` text NOT NULL,
	`status` text NOT NULL,
	`active_turn_id` text,
	`history` text NOT NULL,
	`usage` text NOT NULL,
	`turn_count` integer NOT NULL,
	`steer_count` integer NOT NULL,
	`forget_count` integer NOT NULL,
	`last_event` integer NOT NULL,
	`quiet_event` integer NOT NULL,
	`updated_at` text NOT NULL
);
--> statement-breakpoint
INSERT INTO `session_counters`
SELECT `seq`, `id`, `status`, `active_turn_id`, `history`, `usage`, `turn_count`, `steer_count`, `forget_count`,
	`last_event`, `quiet_event`, `updated_at`
FROM `sessions`;
--> statement-breakpoint
CREATE UNIQUE INDEX `session_counters_session_id_unique` ON `session_counters` (`session_id`);--> statement-breakpoint
DROP INDEX `sessions_by_status`;--> statement-breakpoint
CREATE INDEX `sessions_by_status` ON `session_counters` (`status`);--> statement-breakpoint
ALTER TABLE `sessions` DROP COLUMN `status`;--> statement-breakpoint
ALTER TABLE `sessions` DROP COLUMN `active_turn_id`;--> statement-breakpoint
ALTER TABLE `sessions` DROP COLUMN `history`;--> statement-breakpoint
ALTER TABLE `sessions` DROP COLUMN `usage`;--> statement-breakpoint
ALTER TABLE `sessions` DROP COLUMN `turn_count`;--> statement-breakpoint
ALTER TABLE `sessions` DROP COLUMN `steer_count`;--> statement-breakpoint
ALTER TABLE `sessions` DROP COLUMN `forget_count`;--> statement-breakpoint
ALTER TABLE `sessions` DROP COLUMN `last_event`;--> statement-breakpoint
ALTER TABLE `sessions` DROP COLUMN `quiet_event`;--> statement-breakpoint
ALTER TABLE `sessions` DROP COLUMN `updated_at`;--> statement-breakpoint
-- Where a turn and each of its calls stand is stored.
ALTER TABLE `turns` ADD `progress` text DEFAULT 'working' NOT NULL;--> statement-breakpoint
ALTER TABLE `calls` ADD `state` text DEFAULT 'planned' NOT NULL;--> statement-breakpoint
ALTER TABLE `calls` ADD `deadline` text;--> statement-breakpoint
ALTER TABLE `calls` ADD `malformed` integer DEFAULT false NOT NULL;--> statement-breakpoint
UPDATE `calls` SET `state` = iif(`outcome` IS NULL, 'running', 'finished') WHERE `started` OR `outcome` IS NOT NULL;
--> statement-breakpoint
ALTER TABLE `calls` DROP COLUMN `started`;
