import * as z from 'zod';

export const Health = z.object({
  status: z.literal('ok'),
  version: z.string(),
  node: z.string().nullable().describe("This node's id, or null on SQLite"),
});
export type Health = z.infer<typeof Health>;
