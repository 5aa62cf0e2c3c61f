import * as z from 'zod';
import { Cost, Usage } from './usage.ts';

const count = z.int().min(0);

const limits = {
  token_budget: count.describe("The sum of the four counts of the owner's `usage` at which its turns stop"),
  max_sessions: count.describe('Sessions that it may have. Children do not count'),
  max_running_turns: count.describe('Its sessions that may have an active turn at once, even one that waits'),
};

export const SetOwner = z
  .strictObject(limits)
  .partial()
  .meta({ id: 'SetOwner', description: "A limit that is left out follows the server's" });
export type SetOwner = z.infer<typeof SetOwner>;

export const Owner = z
  .object({
    owner: z.string(),
    token_budget: limits.token_budget.nullable(),
    max_sessions: limits.max_sessions.nullable(),
    max_running_turns: limits.max_running_turns.nullable(),
    usage: Usage,
    cost: Cost,
  })
  .meta({ id: 'Owner', description: 'The limits in force, null for none, and all that its sessions have ever used' });
export type Owner = z.infer<typeof Owner>;
export type OwnerLimits = Pick<Owner, keyof SetOwner>;
