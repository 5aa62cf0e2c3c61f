CREATE TABLE "midturn"."rewinds" (
	"session_id" text collate "C" NOT NULL,
	"position" bigint NOT NULL,
	"id" text collate "C" NOT NULL,
	"request" text,
	"error" text,
	"notice" text collate "C",
	"told_at" bigint,
	"after_steer" bigint,
	CONSTRAINT "rewinds_session_id_position_pk" PRIMARY KEY("session_id","position")
);
--> statement-breakpoint
ALTER TABLE "midturn"."session_counters" ADD COLUMN "rewind_count" bigint DEFAULT 0 NOT NULL;--> statement-breakpoint
ALTER TABLE "midturn"."sessions" ADD COLUMN "checkpoints" boolean DEFAULT true NOT NULL;--> statement-breakpoint
ALTER TABLE "midturn"."sessions" ADD COLUMN "former_workdirs" text;--> statement-breakpoint
ALTER TABLE "midturn"."steers" ADD COLUMN "rewind_id" text collate "C";--> statement-breakpoint
CREATE INDEX "rewinds_open" ON "midturn"."rewinds" USING btree ("session_id") WHERE request is not null;