ALTER TABLE "midturn"."recall_passages" ADD COLUMN "terms" text collate "C";
--> statement-breakpoint
-- An empty passage with the part -1 now says how far a session is indexed.
INSERT INTO midturn.recall_passages (session_id, scope, position, part, role, created_at, text)
SELECT session_id, scope, max(position), -1, 'user', '', '' FROM midturn.recall_passages GROUP BY session_id, scope;
--> statement-breakpoint
CREATE INDEX "chats_by_session" ON "midturn"."idempotency_keys" USING btree ("resource_id") WHERE expires_at = '9999-12-31T00:00:00.000Z';
--> statement-breakpoint
-- A chat id's row used to outlive its session. The chat's next session is found through that row, so one that is older
-- than a living chat's session has to stay. Session ids begin with the time.
DELETE FROM midturn.idempotency_keys
WHERE expires_at = '9999-12-31T00:00:00.000Z' AND resource_id > (
	SELECT coalesce(max(s.id), '') FROM midturn.idempotency_keys k JOIN midturn.sessions s ON s.id = k.resource_id
	WHERE k.expires_at = '9999-12-31T00:00:00.000Z');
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
UPDATE midturn.session_counters SET history = history WHERE history NOT LIKE '%"bytes":%';
--> statement-breakpoint
CREATE TRIGGER add_history_bytes BEFORE INSERT OR UPDATE ON midturn.turns
FOR EACH ROW WHEN (NEW.history NOT LIKE '%"bytes":%') EXECUTE FUNCTION midturn.add_history_bytes();
--> statement-breakpoint
UPDATE midturn.turns SET history = history WHERE history NOT LIKE '%"bytes":%';
--> statement-breakpoint
-- `midturn copy` may have brought the rows of 0.1.0 here. The turns in its events lack two fields.
UPDATE midturn.events SET data = regexp_replace(data, '"turn":\{', '"turn":{"stop_details":null,"sender_id":null,')
WHERE type LIKE 'turn.%' AND data LIKE '%"turn":{%' AND data NOT LIKE '%"stop_details":%';
--> statement-breakpoint
-- A fork of 0.1.0 has its source's messages, and not their calls. Each call's result is in the next message.
-- PostgreSQL's JSON refuses some Unicode escapes, so all of them become spaces before the content is parsed.
INSERT INTO midturn.calls (session_id, call_id, turn_id, reply, place, name, state, outcome)
SELECT m.session_id, b.value ->> 'id', m.turn_id, m.position, row_number() OVER (PARTITION BY m.seq ORDER BY b.ordinality) - 1,
	b.value ->> 'name', 'finished', CASE WHEN EXISTS (
		SELECT FROM midturn.messages n, json_array_elements(regexp_replace(n.content, '\\u[0-9a-f]{4}', '\\u0020', 'g')::json) r
		WHERE n.session_id = m.session_id AND n.position = m.position + 1
			AND r.value ->> 'tool_use_id' = b.value ->> 'id' AND r.value ->> 'is_error' IS DISTINCT FROM 'true')
	THEN 'ok' ELSE 'error' END
FROM midturn.sessions s JOIN midturn.messages m ON m.session_id = s.id,
	json_array_elements(regexp_replace(m.content, '\\u[0-9a-f]{4}', '\\u0020', 'g')::json) WITH ORDINALITY b
WHERE m.role = 'assistant' AND b.value ->> 'type' = 'tool_use'
	AND NOT EXISTS (SELECT FROM midturn.turns t WHERE t.id = m.turn_id AND t.session_id = s.id)
	AND NOT EXISTS (SELECT FROM midturn.calls c WHERE c.session_id = s.id AND c.reply = m.position)
ON CONFLICT DO NOTHING;
