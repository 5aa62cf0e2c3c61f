-- The backfills lock only rows. The long scans come first, and the rows that a running node may write come last.
-- `midturn copy` may have brought the rows of 0.1.0 here. The turns in its events lack two fields.
UPDATE midturn.events SET data = regexp_replace(data, '"turn":\{', '"turn":{"stop_details":null,"sender_id":null,')
WHERE type LIKE 'turn.%' AND data LIKE '%"turn":{%' AND data NOT LIKE '%"stop_details":%';
--> statement-breakpoint
-- PostgreSQL's JSON refuses some Unicode escapes, so all of them become spaces before the content is parsed.
-- A message with damaged JSON has no blocks, so that it cannot stop the node from starting.
CREATE FUNCTION midturn.blocks_in(content text) RETURNS SETOF json LANGUAGE plpgsql ROWS 3 AS $$
BEGIN
	RETURN QUERY SELECT json_array_elements(regexp_replace(content, '\\u[0-9a-f]{4}', '\\u0020', 'g')::json);
EXCEPTION WHEN data_exception THEN RETURN;
END $$;
--> statement-breakpoint
-- A fork of 0.1.0 has its source's messages, and not their calls. Each call's result is in the next message.
WITH copied AS MATERIALIZED (
	SELECT m.* FROM midturn.sessions s JOIN midturn.messages m ON m.session_id = s.id
	WHERE m.role = 'assistant'
		AND NOT EXISTS (SELECT FROM midturn.turns t WHERE t.id = m.turn_id AND t.session_id = s.id)
		AND NOT EXISTS (SELECT FROM midturn.calls c WHERE c.session_id = s.id AND c.reply = m.position))
INSERT INTO midturn.calls (session_id, call_id, turn_id, reply, place, name, state, outcome)
SELECT m.session_id, b.value ->> 'id', m.turn_id, m.position, row_number() OVER (PARTITION BY m.seq ORDER BY b.place) - 1,
	b.value ->> 'name', 'finished', CASE WHEN EXISTS (
		SELECT FROM midturn.messages n, midturn.blocks_in(n.content) r (value)
		WHERE n.session_id = m.session_id AND n.position = m.position + 1
			AND r.value ->> 'tool_use_id' = b.value ->> 'id' AND r.value ->> 'is_error' IS DISTINCT FROM 'true')
	THEN 'ok' ELSE 'error' END
FROM copied m, midturn.blocks_in(m.content) WITH ORDINALITY b (value, place)
WHERE b.value ->> 'type' = 'tool_use'
ON CONFLICT DO NOTHING;
--> statement-breakpoint
DROP FUNCTION midturn.blocks_in;
--> statement-breakpoint
-- The trigger `add_history_bytes` changes each history that is written.
UPDATE midturn.turns SET history = history WHERE ended_at IS NOT NULL AND history NOT LIKE '%"bytes":%';
--> statement-breakpoint
-- An empty passage with the part -1 now says how far a session is indexed. The lock passes over a session that is
-- deleted meanwhile.
INSERT INTO midturn.recall_passages (session_id, scope, position, part, role, created_at, text)
SELECT s.id, p.scope, p.position, -1, 'user', '', ''
FROM (SELECT session_id, scope, max(position) AS position FROM midturn.recall_passages GROUP BY session_id, scope) p
	JOIN midturn.sessions s ON s.id = p.session_id
FOR KEY SHARE OF s;
--> statement-breakpoint
-- A chat id's row used to outlive its session. The chat's next session is found through that row, so one that is older
-- than a living chat's session has to stay. Session ids begin with the time.
DELETE FROM midturn.idempotency_keys
WHERE expires_at = '9999-12-31T00:00:00.000Z' AND resource_id > (
	SELECT coalesce(max(s.id), '') FROM midturn.idempotency_keys k JOIN midturn.sessions s ON s.id = k.resource_id
	WHERE k.expires_at = '9999-12-31T00:00:00.000Z');
--> statement-breakpoint
UPDATE midturn.session_counters SET history = history WHERE history NOT LIKE '%"bytes":%';
--> statement-breakpoint
UPDATE midturn.turns SET history = history WHERE ended_at IS NULL AND history NOT LIKE '%"bytes":%';
