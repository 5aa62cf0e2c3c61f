-- The FTS5 index gives way to the table of terms that PostgreSQL has. The plugin indexes the histories again, and
-- `secure_delete` zeroes the dropped pages, with any passages that were still to be erased.
DROP TRIGGER `recall_session_deleted`;--> statement-breakpoint
DROP TRIGGER `recall_scope_changed`;--> statement-breakpoint
DROP TRIGGER `recall_session_forked`;--> statement-breakpoint
DROP TRIGGER `recall_forget`;--> statement-breakpoint
DROP TABLE `recall_index`;--> statement-breakpoint
DROP TABLE `recall_cursor`;--> statement-breakpoint
DROP TABLE `recall_sessions`;--> statement-breakpoint
DROP TABLE `recall_forgotten`;--> statement-breakpoint
DROP TABLE `recall_passages`;--> statement-breakpoint
DROP TABLE IF EXISTS `recall_spare`;--> statement-breakpoint
CREATE TABLE `recall_passages` (
	`id` integer PRIMARY KEY NOT NULL,
	`session_id` text NOT NULL,
	`scope` text NOT NULL,
	`position` integer NOT NULL,
	`part` integer NOT NULL,
	`role` text NOT NULL,
	`created_at` text NOT NULL,
	`text` text NOT NULL,
	`terms` text
);
--> statement-breakpoint
CREATE UNIQUE INDEX `recall_passages_in_order` ON `recall_passages` (`session_id`,`scope`,`position`,`part`);--> statement-breakpoint
CREATE TABLE `recall_terms` (
	`term` text NOT NULL,
	`passage` integer NOT NULL,
	`weight` real NOT NULL,
	PRIMARY KEY(`term`, `passage`)
) WITHOUT ROWID;
--> statement-breakpoint
ALTER TABLE `sessions` ADD `scope` text;--> statement-breakpoint
CREATE INDEX `sessions_by_scope` ON `sessions` (`scope`) WHERE scope is not null;--> statement-breakpoint
CREATE INDEX `chats_by_session` ON `idempotency_keys` (`resource_id`) WHERE expires_at = '9999-12-31T00:00:00.000Z';
--> statement-breakpoint
-- `scope_digest` is defined in src/db/sqlite/open.ts.
UPDATE `sessions` SET `scope` = scope_digest(`metadata`) WHERE instr(`metadata`, '"memory_scope"') AND json_valid(`metadata`);
