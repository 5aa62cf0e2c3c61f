CREATE TABLE "midturn"."webhooks" (
	"id" text collate "C" PRIMARY KEY NOT NULL,
	"session_id" text collate "C" NOT NULL,
	"position" bigint NOT NULL,
	"steer_id" text collate "C",
	"created_at" text collate "C" NOT NULL,
	"attempts" bigint NOT NULL,
	"due_at" text collate "C" NOT NULL,
	"claim" text collate "C"
);
--> statement-breakpoint
CREATE INDEX "webhooks_by_session" ON "midturn"."webhooks" USING btree ("session_id");--> statement-breakpoint
CREATE INDEX "webhooks_in_order" ON "midturn"."webhooks" USING btree ("due_at","position");