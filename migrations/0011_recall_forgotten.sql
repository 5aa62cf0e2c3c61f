-- A trigger only notes which passages are to go, since a session can have too many for one commit. `erasures.ts` does
-- the rest. A migration that rebuilds `sessions` must create `recall_session_forked` again, with those of 0001.

-- The session's passages up to the id `through` are to be erased.
CREATE TABLE `recall_forgotten` (`session_id` text PRIMARY KEY NOT NULL, `through` integer NOT NULL) WITHOUT ROWID;
--> statement-breakpoint
DROP TRIGGER `recall_forget`;
--> statement-breakpoint
CREATE TRIGGER `recall_forget` AFTER DELETE ON `recall_sessions` BEGIN
	DELETE FROM `recall_forgotten` WHERE `session_id` = old.`session_id`;
	INSERT INTO `recall_forgotten` SELECT `session_id`, `id` FROM `recall_passages`
	WHERE `session_id` = old.`session_id` ORDER BY `id` DESC LIMIT 1;
END;
--> statement-breakpoint
-- Erasures that were under way become the passages of a session that never was.
INSERT INTO `recall_passages` SELECT `id`, '', '', '', '', `terms` FROM `recall_erasures`;
--> statement-breakpoint
INSERT INTO `recall_forgotten` SELECT '', `id` FROM `recall_erasures` ORDER BY `id` DESC LIMIT 1;
--> statement-breakpoint
DROP TABLE `recall_erasures`;
--> statement-breakpoint
-- A fork's messages are stored before it is, so the plugin's cursor may have passed them.
CREATE TRIGGER `recall_session_forked` AFTER INSERT ON `sessions`
WHEN new.`forked_from` IS NOT NULL AND new.`metadata` ->> 'memory_scope' IS NOT NULL BEGIN
	INSERT INTO `recall_sessions` (`session_id`) VALUES (new.`id`);
END;
