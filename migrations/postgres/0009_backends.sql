CREATE TABLE "midturn"."owners" (
	"id" text collate "C" PRIMARY KEY NOT NULL,
	"token_budget" bigint,
	"max_sessions" bigint,
	"max_running_turns" bigint,
	"input_tokens" bigint NOT NULL,
	"output_tokens" bigint NOT NULL,
	"cache_creation_input_tokens" bigint NOT NULL,
	"cache_read_input_tokens" bigint NOT NULL,
	"cost" double precision,
	"erased_at" text collate "C"
);
--> statement-breakpoint
ALTER TABLE "midturn"."session_counters" ADD COLUMN "cost" double precision;--> statement-breakpoint
ALTER TABLE "midturn"."session_counters" ADD COLUMN "expires_at" text collate "C";--> statement-breakpoint
ALTER TABLE "midturn"."messages" ADD COLUMN "model" text collate "C";--> statement-breakpoint
ALTER TABLE "midturn"."messages" ADD COLUMN "usage" text;--> statement-breakpoint
ALTER TABLE "midturn"."messages" ADD COLUMN "cost" double precision;--> statement-breakpoint
ALTER TABLE "midturn"."messages" ADD COLUMN "output_schema" text;--> statement-breakpoint
ALTER TABLE "midturn"."sessions" ADD COLUMN "questions" boolean DEFAULT false NOT NULL;--> statement-breakpoint
ALTER TABLE "midturn"."sessions" ADD COLUMN "retention_days" double precision;--> statement-breakpoint
ALTER TABLE "midturn"."summaries" ADD COLUMN "plan" text;--> statement-breakpoint
ALTER TABLE "midturn"."turns" ADD COLUMN "cost" double precision;--> statement-breakpoint
ALTER TABLE "midturn"."turns" ADD COLUMN "output_schema" text;--> statement-breakpoint
ALTER TABLE "midturn"."turns" ADD COLUMN "misfits" text;--> statement-breakpoint
CREATE INDEX "owners_being_erased" ON "midturn"."owners" USING btree ("erased_at") WHERE erased_at is not null;--> statement-breakpoint
CREATE INDEX "sessions_by_expiry" ON "midturn"."session_counters" USING btree ("expires_at") WHERE expires_at is not null;