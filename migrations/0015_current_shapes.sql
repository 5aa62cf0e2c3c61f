-- Brings the rows of earlier releases to the current shapes. `fold_case` and `metadata_terms` are defined in
-- src/db/sqlite/open.ts. A row with damaged JSON is passed over, so that it cannot stop the server from starting.
INSERT INTO session_listings (session_id, owner, title, metadata)
SELECT id, owner, fold_case(coalesce(title, '')), metadata_terms(metadata) FROM sessions
WHERE id NOT IN (SELECT session_id FROM session_listings) AND json_valid(metadata);
--> statement-breakpoint
-- A history that never counted its bytes counts from here on.
UPDATE session_counters SET history = json_insert(history, '$.bytes', 0) WHERE iif(json_valid(history), history ->> 'bytes' IS NULL, 0);
--> statement-breakpoint
UPDATE turns SET history = json_insert(history, '$.bytes', 0) WHERE iif(json_valid(history), history ->> 'bytes' IS NULL, 0);
--> statement-breakpoint
-- The turns in the events of 0.1.0 lack two fields.
UPDATE events SET data = json_insert(data, '$.turn.stop_details', NULL, '$.turn.sender_id', NULL)
WHERE type LIKE 'turn.%' AND iif(json_valid(data), json_type(data, '$.turn') = 'object' AND json_type(data, '$.turn.sender_id') IS NULL, 0);
--> statement-breakpoint
-- A fork of 0.1.0 has its source's messages, and not their calls. Each call's result is in the next message.
INSERT OR IGNORE INTO calls (session_id, call_id, turn_id, reply, place, name, state, outcome)
SELECT m.session_id, b.value ->> 'id', m.turn_id, m.position, row_number() OVER (PARTITION BY m.seq ORDER BY b.key) - 1,
	b.value ->> 'name', 'finished', iif(EXISTS (
		SELECT 1 FROM messages n, json_each(iif(json_valid(n.content), n.content, '[]')) r
		WHERE n.session_id = m.session_id AND n.position = m.position + 1
			AND r.value ->> 'tool_use_id' = b.value ->> 'id' AND r.value ->> 'is_error' IS NOT 1), 'ok', 'error')
FROM sessions s CROSS JOIN messages m CROSS JOIN json_each(iif(json_valid(m.content), m.content, '[]')) b
WHERE m.session_id = s.id AND m.role = 'assistant'
	AND NOT EXISTS (SELECT 1 FROM turns t WHERE t.id = m.turn_id AND t.session_id = s.id)
	AND b.value ->> 'type' = 'tool_use';
--> statement-breakpoint
-- A chat id's row used to outlive its session. The chat's next session is found through that row, so one that is older
-- than a living chat's session has to stay. Session ids begin with the time.
DELETE FROM idempotency_keys
WHERE expires_at = '9999-12-31T00:00:00.000Z' AND resource_id > (
	SELECT coalesce(max(s.id), '') FROM idempotency_keys k JOIN sessions s ON s.id = k.resource_id
	WHERE k.expires_at = '9999-12-31T00:00:00.000Z');
