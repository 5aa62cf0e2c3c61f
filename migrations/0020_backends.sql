CREATE TABLE `owners` (
	`id` text PRIMARY KEY NOT NULL,
	`token_budget` integer,
	`max_sessions` integer,
	`max_running_turns` integer,
	`input_tokens` integer NOT NULL,
	`output_tokens` integer NOT NULL,
	`cache_creation_input_tokens` integer NOT NULL,
	`cache_read_input_tokens` integer NOT NULL,
	`cost` real,
	`erased_at` text
);
--> statement-breakpoint
CREATE INDEX `owners_being_erased` ON `owners` (`erased_at`) WHERE erased_at is not null;--> statement-breakpoint
ALTER TABLE `session_counters` ADD `cost` real;--> statement-breakpoint
ALTER TABLE `session_counters` ADD `expires_at` text;--> statement-breakpoint
CREATE INDEX `sessions_by_expiry` ON `session_counters` (`expires_at`) WHERE expires_at is not null;--> statement-breakpoint
ALTER TABLE `messages` ADD `model` text;--> statement-breakpoint
ALTER TABLE `messages` ADD `usage` text;--> statement-breakpoint
ALTER TABLE `messages` ADD `cost` real;--> statement-breakpoint
ALTER TABLE `messages` ADD `output_schema` text;--> statement-breakpoint
ALTER TABLE `sessions` ADD `questions` integer DEFAULT false NOT NULL;--> statement-breakpoint
ALTER TABLE `sessions` ADD `retention_days` real;--> statement-breakpoint
ALTER TABLE `summaries` ADD `plan` text;--> statement-breakpoint
ALTER TABLE `turns` ADD `cost` real;--> statement-breakpoint
ALTER TABLE `turns` ADD `output_schema` text;--> statement-breakpoint
ALTER TABLE `turns` ADD `misfits` text;--> statement-breakpoint
-- An owner has used what its sessions have, at an unknown cost. A root's usage includes its children's.
INSERT INTO owners (id, input_tokens, output_tokens, cache_creation_input_tokens, cache_read_input_tokens)
SELECT l.owner, total(c.usage ->> 'input_tokens'),
	total(c.usage ->> 'output_tokens'),
	total(c.usage ->> 'cache_creation_input_tokens'),
	total(c.usage ->> 'cache_read_input_tokens')
FROM session_listings l JOIN session_counters c ON c.session_id = l.session_id
WHERE l.owner IS NOT NULL AND l.session_id NOT LIKE '%.%' AND c.turn_count > 0 AND json_valid(c.usage)
GROUP BY l.owner;
