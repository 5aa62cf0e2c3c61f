CREATE TABLE "midturn"."previews" (
	"id" text collate "C" PRIMARY KEY NOT NULL,
	"session_id" text collate "C" NOT NULL,
	"label" text collate "C" NOT NULL,
	"port" bigint NOT NULL,
	"token_id" text collate "C",
	"expires_at" text collate "C" NOT NULL,
	CONSTRAINT "previews_label_unique" UNIQUE("label")
);
--> statement-breakpoint
ALTER TABLE "midturn"."sessions" ADD COLUMN "host_network" boolean DEFAULT false NOT NULL;--> statement-breakpoint
ALTER TABLE "midturn"."sessions" ADD COLUMN "allowed_hosts" text;--> statement-breakpoint
ALTER TABLE "midturn"."sessions" ADD COLUMN "ask_for_hosts" boolean;--> statement-breakpoint
CREATE INDEX "previews_by_session" ON "midturn"."previews" USING btree ("session_id");