CREATE TABLE "midturn"."operator_token" (
	"id" bigint PRIMARY KEY NOT NULL,
	"salt" text collate "C" NOT NULL,
	"digest" text collate "C" NOT NULL
);
--> statement-breakpoint
ALTER TABLE "midturn"."messages" ADD COLUMN "reruns" text;--> statement-breakpoint
ALTER TABLE "midturn"."sessions" ADD COLUMN "steer_intent" text collate "C";--> statement-breakpoint
ALTER TABLE "midturn"."sessions" ADD COLUMN "may_run_unsandboxed" boolean DEFAULT false NOT NULL;--> statement-breakpoint
ALTER TABLE "midturn"."turns" ADD COLUMN "skipped_calls" text;