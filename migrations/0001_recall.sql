-- The index of the recall plugin. Only the plugin fills it, but triggers empty it, so that a session is forgotten
-- even while the plugin is off. A migration that rebuilds `sessions` must create its two triggers again.

-- One row: the last message that the plugin has taken note of.
CREATE TABLE `recall_cursor` (`seq` integer NOT NULL);
--> statement-breakpoint
INSERT INTO `recall_cursor` VALUES (0);
--> statement-breakpoint
-- `position` is the last message indexed, and `behind` says that there may be more.
CREATE TABLE `recall_sessions` (
	`session_id` text PRIMARY KEY NOT NULL,
	`position` integer DEFAULT 0 NOT NULL,
	`behind` integer DEFAULT 1 NOT NULL
) WITHOUT ROWID;
--> statement-breakpoint
CREATE INDEX `recall_sessions_behind` ON `recall_sessions` (`session_id`) WHERE `behind`;
--> statement-breakpoint
CREATE TABLE `recall_passages` (
	`id` integer PRIMARY KEY AUTOINCREMENT NOT NULL,
	`session_id` text NOT NULL,
	`role` text NOT NULL,
	`created_at` text NOT NULL,
	`text` text NOT NULL,
	`terms` text NOT NULL
);
--> statement-breakpoint
CREATE INDEX `recall_passages_by_session` ON `recall_passages` (`session_id`);
--> statement-breakpoint
CREATE VIRTUAL TABLE `recall_index` USING fts5(`terms`, content='', tokenize='ascii');
--> statement-breakpoint
INSERT INTO `recall_index` (`recall_index`, `rank`) VALUES ('secure-delete', 1);
--> statement-breakpoint
-- Small pages make each erasure cheaper.
INSERT INTO `recall_index` (`recall_index`, `rank`) VALUES ('pgsz', 1000);
--> statement-breakpoint
-- Passages that are gone, but whose checksums are still in `recall_index`. Erasing those is too slow for a trigger.
CREATE TABLE `recall_erasures` (`id` integer PRIMARY KEY NOT NULL, `terms` text NOT NULL);
--> statement-breakpoint
CREATE TRIGGER `recall_forget` AFTER DELETE ON `recall_sessions` BEGIN
	INSERT INTO `recall_erasures` SELECT `id`, `terms` FROM `recall_passages` WHERE `session_id` = old.`session_id`;
	DELETE FROM `recall_passages` WHERE `session_id` = old.`session_id`;
END;
--> statement-breakpoint
CREATE TRIGGER `recall_session_deleted` AFTER DELETE ON `sessions` BEGIN
	DELETE FROM `recall_sessions` WHERE `session_id` = old.`id`;
END;
--> statement-breakpoint
CREATE TRIGGER `recall_scope_changed` AFTER UPDATE OF `metadata` ON `sessions`
WHEN old.`metadata` <> new.`metadata` AND old.`metadata` -> 'memory_scope' IS NOT new.`metadata` -> 'memory_scope' BEGIN
	DELETE FROM `recall_sessions` WHERE `session_id` = old.`id`;
	INSERT INTO `recall_sessions` (`session_id`) VALUES (new.`id`);
END;
