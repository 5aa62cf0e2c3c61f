CREATE TABLE `operator_token` (
	`id` integer PRIMARY KEY NOT NULL,
	`salt` text NOT NULL,
	`digest` text NOT NULL
);
--> statement-breakpoint
ALTER TABLE `messages` ADD `reruns` text;--> statement-breakpoint
ALTER TABLE `sessions` ADD `steer_intent` text;--> statement-breakpoint
ALTER TABLE `sessions` ADD `may_run_unsandboxed` integer DEFAULT false NOT NULL;--> statement-breakpoint
ALTER TABLE `turns` ADD `skipped_calls` text;