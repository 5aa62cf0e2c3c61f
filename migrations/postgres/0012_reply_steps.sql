ALTER TABLE "midturn"."messages" ADD COLUMN "step" bigint;--> statement-breakpoint
ALTER TABLE "midturn"."messages" ADD COLUMN "stop_reason" text collate "C";