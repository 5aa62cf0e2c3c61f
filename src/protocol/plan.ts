import * as z from 'zod';

export const PlanStep = z
  .object({ text: z.string().min(1).max(300), status: z.enum(['pending', 'in_progress', 'completed']) })
  .meta({ id: 'PlanStep' });
export type PlanStep = z.infer<typeof PlanStep>;

export const Plan = z.array(PlanStep).max(50);
