-- Persisted steers get the padding that `erasableJson` in schema.ts explains. The table is emptied on the way, because
-- freeing its pages zeroes the stale copies of words that rebalancing has left in them.
CREATE TABLE `steers_padded` AS SELECT * FROM `steers`;
--> statement-breakpoint
UPDATE `steers_padded` SET `content` = printf('%8192s', '') || `content` WHERE `content` IS NOT NULL;
--> statement-breakpoint
DELETE FROM `steers`;
--> statement-breakpoint
INSERT INTO `steers` SELECT * FROM `steers_padded`;
--> statement-breakpoint
DROP TABLE `steers_padded`;
