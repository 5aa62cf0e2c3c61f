ALTER TABLE `sessions` ADD `on_restart` text DEFAULT 'interrupt' NOT NULL;--> statement-breakpoint
ALTER TABLE `turns` ADD `recovery` text;