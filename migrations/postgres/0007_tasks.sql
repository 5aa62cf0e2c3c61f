ALTER TABLE "midturn"."session_counters" ADD COLUMN "child_count" bigint DEFAULT 0 NOT NULL;--> statement-breakpoint
ALTER TABLE "midturn"."jobs" ADD COLUMN "child_id" text collate "C";--> statement-breakpoint
ALTER TABLE "midturn"."sessions" ADD COLUMN "parent" text;--> statement-breakpoint
ALTER TABLE "midturn"."steers" ADD COLUMN "relay" boolean DEFAULT true NOT NULL;--> statement-breakpoint
ALTER TABLE "midturn"."steers" ADD COLUMN "relay_of" text collate "C";