CREATE TABLE "midturn"."removals" (
	"session_id" text collate "C" PRIMARY KEY NOT NULL,
	"status" text collate "C" NOT NULL,
	"node" text collate "C"
);
