-- Nodes of the previous release wait while the tables are locked, so every backfill is in the next migration.
-- The first lock stops no read or write. Autovacuum gives way only to a lock that has waited for a second.
SET LOCAL lock_timeout = '5s';
--> statement-breakpoint
LOCK midturn.sessions, midturn.session_counters, midturn.turns, midturn.idempotency_keys, midturn.recall_passages IN SHARE UPDATE EXCLUSIVE MODE;
--> statement-breakpoint
-- The five waits together are shorter than `deadlock_timeout`, so the migration gives way before a node's commit fails.
SET LOCAL lock_timeout = '100ms';
--> statement-breakpoint
LOCK midturn.sessions, midturn.session_counters, midturn.turns, midturn.idempotency_keys, midturn.recall_passages;
--> statement-breakpoint
ALTER TABLE "midturn"."sessions" ADD COLUMN "project_notes" boolean DEFAULT true NOT NULL;
--> statement-breakpoint
ALTER TABLE "midturn"."recall_passages" ADD COLUMN "terms" text collate "C";
--> statement-breakpoint
CREATE INDEX "chats_by_session" ON "midturn"."idempotency_keys" USING btree ("resource_id") WHERE expires_at = '9999-12-31T00:00:00.000Z';
--> statement-breakpoint
-- A history that never counted its bytes counts from here on. Nodes of the previous release go on storing new
-- histories with no count during a deploy, so triggers add it. A later release can drop them.
CREATE FUNCTION midturn.add_history_bytes() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	NEW.history := '{"bytes":0,' || substr(NEW.history, 2);
	RETURN NEW;
END $$;
--> statement-breakpoint
CREATE TRIGGER add_history_bytes BEFORE INSERT OR UPDATE ON midturn.session_counters
FOR EACH ROW WHEN (NEW.history NOT LIKE '%"bytes":%') EXECUTE FUNCTION midturn.add_history_bytes();
--> statement-breakpoint
CREATE TRIGGER add_history_bytes BEFORE INSERT OR UPDATE ON midturn.turns
FOR EACH ROW WHEN (NEW.history NOT LIKE '%"bytes":%') EXECUTE FUNCTION midturn.add_history_bytes();
