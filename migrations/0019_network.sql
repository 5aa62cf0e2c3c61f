CREATE TABLE `previews` (
	`id` text PRIMARY KEY NOT NULL,
	`session_id` text NOT NULL,
	`label` text NOT NULL,
	`port` integer NOT NULL,
	`token_id` text,
	`expires_at` text NOT NULL
);
--> statement-breakpoint
CREATE UNIQUE INDEX `previews_label_unique` ON `previews` (`label`);--> statement-breakpoint
CREATE INDEX `previews_by_session` ON `previews` (`session_id`);--> statement-breakpoint
ALTER TABLE `sessions` ADD `host_network` integer DEFAULT false NOT NULL;--> statement-breakpoint
ALTER TABLE `sessions` ADD `allowed_hosts` text;--> statement-breakpoint
ALTER TABLE `sessions` ADD `ask_for_hosts` integer;