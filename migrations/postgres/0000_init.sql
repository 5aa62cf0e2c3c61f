CREATE TABLE "midturn"."calls" (
	"session_id" text collate "C" NOT NULL,
	"call_id" text collate "C" NOT NULL,
	"turn_id" text collate "C" NOT NULL,
	"reply" bigint NOT NULL,
	"place" bigint NOT NULL,
	"name" text collate "C" NOT NULL,
	"state" text collate "C" DEFAULT 'planned' NOT NULL,
	"deadline" text collate "C",
	"malformed" boolean DEFAULT false NOT NULL,
	"outcome" text collate "C",
	"result" text,
	CONSTRAINT "calls_session_id_reply_place_pk" PRIMARY KEY("session_id","reply","place")
);
--> statement-breakpoint
CREATE TABLE "midturn"."session_counters" (
	"seq" bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY (sequence name "midturn"."session_counters_seq_seq" INCREMENT BY 1 MINVALUE 1 MAXVALUE 9223372036854775807 START WITH 1 CACHE 1),
	"session_id" text collate "C" NOT NULL,
	"status" text collate "C" NOT NULL,
	"active_turn_id" text collate "C",
	"history" text NOT NULL,
	"usage" text NOT NULL,
	"turn_count" bigint NOT NULL,
	"steer_count" bigint NOT NULL,
	"forget_count" bigint NOT NULL,
	"job_count" bigint DEFAULT 0 NOT NULL,
	"last_event" bigint NOT NULL,
	"quiet_event" bigint NOT NULL,
	"updated_at" text collate "C" NOT NULL,
	"node" text collate "C",
	"epoch" bigint DEFAULT 0 NOT NULL,
	CONSTRAINT "session_counters_session_id_unique" UNIQUE("session_id")
);
--> statement-breakpoint
CREATE TABLE "midturn"."events" (
	"session_id" text collate "C" NOT NULL,
	"position" bigint NOT NULL,
	"type" text collate "C" NOT NULL,
	"turn_id" text collate "C",
	"created_at" text collate "C" NOT NULL,
	"span" text,
	"message" bigint,
	"data" text NOT NULL,
	CONSTRAINT "events_session_id_position_pk" PRIMARY KEY("session_id","position")
);
--> statement-breakpoint
CREATE TABLE "midturn"."idempotency_keys" (
	"key" text collate "C" PRIMARY KEY NOT NULL,
	"body" text collate "C" NOT NULL,
	"resource_id" text collate "C" NOT NULL,
	"expires_at" text collate "C" NOT NULL
);
--> statement-breakpoint
CREATE TABLE "midturn"."jobs" (
	"session_id" text collate "C" NOT NULL,
	"id" text collate "C" NOT NULL,
	"position" bigint NOT NULL,
	"turn_id" text collate "C" NOT NULL,
	"call_id" text collate "C" NOT NULL,
	"reply" bigint NOT NULL,
	"name" text collate "C" NOT NULL,
	"detached" boolean NOT NULL,
	"status" text collate "C" NOT NULL,
	"deadline" text collate "C",
	"told_at" bigint,
	"after_steer" bigint,
	"is_unknown" boolean NOT NULL,
	"started_at" text collate "C" NOT NULL,
	"ended_at" text collate "C",
	"input" text NOT NULL,
	"output" text collate "C" NOT NULL,
	"unread" text NOT NULL,
	CONSTRAINT "jobs_session_id_id_pk" PRIMARY KEY("session_id","id")
);
--> statement-breakpoint
CREATE TABLE "midturn"."messages" (
	"seq" bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY (sequence name "midturn"."messages_seq_seq" INCREMENT BY 1 MINVALUE 1 MAXVALUE 9223372036854775807 START WITH 1 CACHE 1),
	"session_id" text collate "C" NOT NULL,
	"position" bigint NOT NULL,
	"id" text collate "C" NOT NULL,
	"turn_id" text collate "C",
	"role" text collate "C" NOT NULL,
	"cut_short" text collate "C",
	"created_at" text collate "C" NOT NULL,
	"content" text NOT NULL
);
--> statement-breakpoint
CREATE TABLE "midturn"."nodes" (
	"id" text collate "C" PRIMARY KEY NOT NULL,
	"url" text collate "C" NOT NULL,
	"salt" text collate "C" NOT NULL,
	"takes_work" boolean NOT NULL,
	"expires_at" timestamp with time zone NOT NULL
);
--> statement-breakpoint
CREATE TABLE "midturn"."recall_passages" (
	"id" bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY (sequence name "midturn"."recall_passages_id_seq" INCREMENT BY 1 MINVALUE 1 MAXVALUE 9223372036854775807 START WITH 1 CACHE 1),
	"session_id" text collate "C" NOT NULL,
	"scope" text collate "C" NOT NULL,
	"position" bigint NOT NULL,
	"part" bigint NOT NULL,
	"role" text collate "C" NOT NULL,
	"created_at" text collate "C" NOT NULL,
	"text" text collate "C" NOT NULL
);
--> statement-breakpoint
CREATE TABLE "midturn"."sessions" (
	"seq" bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY (sequence name "midturn"."sessions_seq_seq" INCREMENT BY 1 MINVALUE 1 MAXVALUE 9223372036854775807 START WITH 1 CACHE 1),
	"id" text collate "C" NOT NULL,
	"created_at" text collate "C" NOT NULL,
	"marker_key" text collate "C" NOT NULL,
	"title" text collate "C",
	"metadata" text NOT NULL,
	"model" text collate "C" NOT NULL,
	"effort" text collate "C",
	"workdir" text collate "C",
	"network" boolean NOT NULL,
	"approval" text NOT NULL,
	"wait_timeout_seconds" double precision NOT NULL,
	"max_steps" bigint NOT NULL,
	"steer_placement" text collate "C" NOT NULL,
	"persist_steers" boolean NOT NULL,
	"tools" text NOT NULL,
	"client_tools" text NOT NULL,
	"instructions" text collate "C",
	"steer_max_wait_ms" bigint,
	"background_jobs" boolean DEFAULT false NOT NULL,
	"git_dir" text collate "C",
	"on_restart" text collate "C" DEFAULT 'interrupt' NOT NULL,
	"provider" text collate "C" DEFAULT 'anthropic' NOT NULL,
	"scope" text collate "C",
	CONSTRAINT "sessions_id_unique" UNIQUE("id")
);
--> statement-breakpoint
CREATE TABLE "midturn"."steers" (
	"id" text collate "C" PRIMARY KEY NOT NULL,
	"session_id" text collate "C" NOT NULL,
	"position" bigint NOT NULL,
	"turn_id" text collate "C",
	"client_id" text collate "C",
	"intent" text collate "C" NOT NULL,
	"persist" boolean NOT NULL,
	"pinned" boolean NOT NULL,
	"max_wait_ms" bigint,
	"status" text collate "C" NOT NULL,
	"via" text collate "C",
	"step" bigint,
	"anchor" bigint,
	"after_message_id" text collate "C",
	"message_id" text collate "C",
	"reason" text collate "C",
	"promoted_turn_id" text collate "C",
	"sender_id" text collate "C",
	"created_at" text collate "C" NOT NULL,
	"settled_at" text collate "C",
	"content" text
);
--> statement-breakpoint
CREATE TABLE "midturn"."summaries" (
	"session_id" text collate "C" NOT NULL,
	"through" bigint NOT NULL,
	"task" bigint,
	"last_steer" bigint NOT NULL,
	"last_reply" bigint DEFAULT 0 NOT NULL,
	"jobs" text,
	"text" text collate "C" NOT NULL,
	CONSTRAINT "summaries_session_id_through_pk" PRIMARY KEY("session_id","through")
);
--> statement-breakpoint
CREATE TABLE "midturn"."recall_terms" (
	"term" text collate "C" NOT NULL,
	"passage" bigint NOT NULL,
	"weight" real NOT NULL,
	CONSTRAINT "recall_terms_term_passage_pk" PRIMARY KEY("term","passage")
);
--> statement-breakpoint
CREATE TABLE "midturn"."tokens" (
	"id" text collate "C" PRIMARY KEY NOT NULL,
	"hash" text collate "C" NOT NULL,
	"session_id" text collate "C",
	"scopes" text NOT NULL,
	"sender_id" text collate "C",
	"expires_at" text collate "C" NOT NULL,
	CONSTRAINT "tokens_hash_unique" UNIQUE("hash")
);
--> statement-breakpoint
CREATE TABLE "midturn"."turns" (
	"id" text collate "C" PRIMARY KEY NOT NULL,
	"session_id" text collate "C" NOT NULL,
	"position" bigint NOT NULL,
	"client_id" text collate "C",
	"kind" text collate "C" NOT NULL,
	"status" text collate "C" NOT NULL,
	"reason" text collate "C",
	"stop_reason" text collate "C",
	"stop_details" text,
	"error" text,
	"waiting_for" text NOT NULL,
	"steps" bigint NOT NULL,
	"usage" text NOT NULL,
	"prompt" bigint,
	"reply" bigint,
	"progress" text collate "C" DEFAULT 'working' NOT NULL,
	"draft_id" text collate "C",
	"after_event" bigint NOT NULL,
	"history" text,
	"created_at" text collate "C" NOT NULL,
	"started_at" text collate "C",
	"ended_at" text collate "C",
	"input" text,
	"recovery" text
);
--> statement-breakpoint
ALTER TABLE "midturn"."recall_passages" ADD CONSTRAINT "recall_passages_session_id_sessions_id_fk" FOREIGN KEY ("session_id") REFERENCES "midturn"."sessions"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "midturn"."recall_terms" ADD CONSTRAINT "recall_terms_passage_recall_passages_id_fk" FOREIGN KEY ("passage") REFERENCES "midturn"."recall_passages"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
CREATE INDEX "sessions_by_status" ON "midturn"."session_counters" USING btree ("status");--> statement-breakpoint
CREATE INDEX "session_counters_by_node" ON "midturn"."session_counters" USING btree ("node") WHERE node is not null;--> statement-breakpoint
CREATE INDEX "idempotency_keys_by_expiry" ON "midturn"."idempotency_keys" USING btree ("expires_at");--> statement-breakpoint
CREATE UNIQUE INDEX "jobs_in_order" ON "midturn"."jobs" USING btree ("session_id","position");--> statement-breakpoint
CREATE INDEX "jobs_untold" ON "midturn"."jobs" USING btree ("session_id","status") WHERE told_at is null;--> statement-breakpoint
CREATE UNIQUE INDEX "messages_in_order" ON "midturn"."messages" USING btree ("session_id","position");--> statement-breakpoint
CREATE UNIQUE INDEX "recall_passages_in_order" ON "midturn"."recall_passages" USING btree ("session_id","scope","position","part");--> statement-breakpoint
CREATE INDEX "sessions_by_scope" ON "midturn"."sessions" USING btree ("scope") WHERE scope is not null;--> statement-breakpoint
CREATE UNIQUE INDEX "steers_in_order" ON "midturn"."steers" USING btree ("session_id","position");--> statement-breakpoint
CREATE INDEX "steers_open" ON "midturn"."steers" USING btree ("session_id") WHERE settled_at is null;--> statement-breakpoint
CREATE INDEX "recall_terms_by_passage" ON "midturn"."recall_terms" USING btree ("passage");--> statement-breakpoint
CREATE INDEX "tokens_by_session" ON "midturn"."tokens" USING btree ("session_id");--> statement-breakpoint
CREATE UNIQUE INDEX "turns_in_order" ON "midturn"."turns" USING btree ("session_id","position");--> statement-breakpoint
CREATE INDEX "turns_open" ON "midturn"."turns" USING btree ("session_id") WHERE ended_at is null;