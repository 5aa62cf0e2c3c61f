CREATE TABLE "midturn"."session_listings" (
	"session_id" text collate "C" PRIMARY KEY NOT NULL,
	"owner" text collate "C",
	"title" text collate "C" NOT NULL,
	"metadata" text collate "C" NOT NULL
);
--> statement-breakpoint
ALTER TABLE "midturn"."calls" ADD COLUMN "reason" text collate "C";--> statement-breakpoint
ALTER TABLE "midturn"."calls" ADD COLUMN "approved_by" text collate "C";--> statement-breakpoint
ALTER TABLE "midturn"."sessions" ADD COLUMN "owner" text collate "C";--> statement-breakpoint
ALTER TABLE "midturn"."sessions" ADD COLUMN "forked_from" text collate "C";--> statement-breakpoint
ALTER TABLE "midturn"."sessions" ADD COLUMN "token_budget" bigint;--> statement-breakpoint
ALTER TABLE "midturn"."tokens" ADD COLUMN "label" text collate "C";--> statement-breakpoint
ALTER TABLE "midturn"."tokens" ADD COLUMN "owner" text collate "C";--> statement-breakpoint
ALTER TABLE "midturn"."tokens" ADD COLUMN "session" text;--> statement-breakpoint
ALTER TABLE "midturn"."turns" ADD COLUMN "sender_id" text collate "C";--> statement-breakpoint
CREATE INDEX "sessions_by_owner" ON "midturn"."session_listings" USING btree ("owner");--> statement-breakpoint
CREATE INDEX "sessions_by_update" ON "midturn"."session_counters" USING btree ("updated_at","seq");--> statement-breakpoint
CREATE INDEX "tokens_by_owner" ON "midturn"."tokens" USING btree ("owner");