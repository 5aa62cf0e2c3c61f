CREATE TABLE `calls` (
	`session_id` text NOT NULL,
	`call_id` text NOT NULL,
	`turn_id` text NOT NULL,
	`reply` integer NOT NULL,
	`place` integer NOT NULL,
	`name` text NOT NULL,
	`started` integer NOT NULL,
	`outcome` text,
	`result` text,
	PRIMARY KEY(`session_id`, `call_id`)
);
--> statement-breakpoint
CREATE TABLE `events` (
	`session_id` text NOT NULL,
	`position` integer NOT NULL,
	`type` text NOT NULL,
	`turn_id` text,
	`created_at` text NOT NULL,
	`span` text,
	`message` integer,
	`data` text NOT NULL,
	PRIMARY KEY(`session_id`, `position`)
);
--> statement-breakpoint
CREATE TABLE `idempotency_keys` (
	`key` text PRIMARY KEY NOT NULL,
	`body` text NOT NULL,
	`resource_id` text NOT NULL,
	`expires_at` text NOT NULL
);
--> statement-breakpoint
CREATE INDEX `idempotency_keys_by_expiry` ON `idempotency_keys` (`expires_at`);--> statement-breakpoint
CREATE TABLE `messages` (
	`seq` integer PRIMARY KEY AUTOINCREMENT NOT NULL,
	`session_id` text NOT NULL,
	`position` integer NOT NULL,
	`id` text NOT NULL,
	`turn_id` text,
	`role` text NOT NULL,
	`cut_short` text,
	`created_at` text NOT NULL,
	`content` text NOT NULL
);
--> statement-breakpoint
CREATE UNIQUE INDEX `messages_in_order` ON `messages` (`session_id`,`position`);--> statement-breakpoint
CREATE TABLE `sessions` (
	`seq` integer PRIMARY KEY AUTOINCREMENT NOT NULL,
	`id` text NOT NULL,
	`status` text NOT NULL,
	`active_turn_id` text,
	`history` text NOT NULL,
	`usage` text NOT NULL,
	`turn_count` integer NOT NULL,
	`steer_count` integer NOT NULL,
	`forget_count` integer NOT NULL,
	`last_event` integer NOT NULL,
	`quiet_event` integer NOT NULL,
	`created_at` text NOT NULL,
	`updated_at` text NOT NULL,
	`marker_key` text NOT NULL,
	`title` text,
	`metadata` text NOT NULL,
	`model` text NOT NULL,
	`effort` text,
	`workdir` text,
	`network` integer NOT NULL,
	`approval` text NOT NULL,
	`wait_timeout_seconds` real NOT NULL,
	`max_steps` integer NOT NULL,
	`steer_placement` text NOT NULL,
	`persist_steers` integer NOT NULL,
	`tools` text NOT NULL,
	`client_tools` text NOT NULL,
	`instructions` text
);
--> statement-breakpoint
CREATE UNIQUE INDEX `sessions_id_unique` ON `sessions` (`id`);--> statement-breakpoint
CREATE INDEX `sessions_by_status` ON `sessions` (`status`);--> statement-breakpoint
CREATE TABLE `steers` (
	`id` text PRIMARY KEY NOT NULL,
	`session_id` text NOT NULL,
	`position` integer NOT NULL,
	`turn_id` text,
	`client_id` text,
	`intent` text NOT NULL,
	`persist` integer NOT NULL,
	`pinned` integer NOT NULL,
	`status` text NOT NULL,
	`via` text,
	`step` integer,
	`anchor` integer,
	`after_message_id` text,
	`message_id` text,
	`reason` text,
	`promoted_turn_id` text,
	`sender_id` text,
	`created_at` text NOT NULL,
	`settled_at` text,
	`content` text
);
--> statement-breakpoint
CREATE UNIQUE INDEX `steers_in_order` ON `steers` (`session_id`,`position`);--> statement-breakpoint
CREATE INDEX `steers_open` ON `steers` (`session_id`) WHERE settled_at is null;--> statement-breakpoint
CREATE TABLE `summaries` (
	`session_id` text NOT NULL,
	`through` integer NOT NULL,
	`task` integer,
	`last_steer` integer NOT NULL,
	`text` text NOT NULL,
	PRIMARY KEY(`session_id`, `through`)
);
--> statement-breakpoint
CREATE TABLE `tokens` (
	`id` text PRIMARY KEY NOT NULL,
	`hash` text NOT NULL,
	`session_id` text,
	`scopes` text NOT NULL,
	`sender_id` text,
	`expires_at` text NOT NULL
);
--> statement-breakpoint
CREATE UNIQUE INDEX `tokens_hash_unique` ON `tokens` (`hash`);--> statement-breakpoint
CREATE INDEX `tokens_by_session` ON `tokens` (`session_id`);--> statement-breakpoint
CREATE TABLE `turns` (
	`id` text PRIMARY KEY NOT NULL,
	`session_id` text NOT NULL,
	`position` integer NOT NULL,
	`client_id` text,
	`kind` text NOT NULL,
	`status` text NOT NULL,
	`reason` text,
	`stop_reason` text,
	`error` text,
	`waiting_for` text NOT NULL,
	`steps` integer NOT NULL,
	`usage` text NOT NULL,
	`prompt` integer,
	`reply` integer,
	`draft_id` text,
	`after_event` integer NOT NULL,
	`history` text,
	`created_at` text NOT NULL,
	`started_at` text,
	`ended_at` text,
	`input` text
);
--> statement-breakpoint
CREATE UNIQUE INDEX `turns_in_order` ON `turns` (`session_id`,`position`);--> statement-breakpoint
CREATE INDEX `turns_open` ON `turns` (`session_id`) WHERE ended_at is null;