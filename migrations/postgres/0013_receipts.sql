CREATE TABLE "midturn"."receipts" (
	"lane" text collate "C" PRIMARY KEY NOT NULL,
	"serial" bigint NOT NULL,
	"used_at" timestamp with time zone NOT NULL
);
