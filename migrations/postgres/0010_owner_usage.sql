-- An owner has used what its sessions have, at an unknown cost. A root's usage includes its children's.
-- The counts are found by pattern, so that damaged JSON cannot stop the node from starting.
INSERT INTO midturn.owners (id, input_tokens, output_tokens, cache_creation_input_tokens, cache_read_input_tokens)
SELECT l.owner, coalesce(sum(substring(c.usage FROM '"input_tokens":(\d+)')::bigint), 0),
	coalesce(sum(substring(c.usage FROM '"output_tokens":(\d+)')::bigint), 0),
	coalesce(sum(substring(c.usage FROM '"cache_creation_input_tokens":(\d+)')::bigint), 0),
	coalesce(sum(substring(c.usage FROM '"cache_read_input_tokens":(\d+)')::bigint), 0)
FROM midturn.session_listings l JOIN midturn.session_counters c ON c.session_id = l.session_id
WHERE l.owner IS NOT NULL AND l.session_id NOT LIKE '%.%' AND c.turn_count > 0
GROUP BY l.owner;
