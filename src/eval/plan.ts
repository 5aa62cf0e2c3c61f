// What an eval will run, under which conditions, and what that costs.
import { Session } from '../protocol/sessions.ts';
import { totalOf, type Usage } from '../protocol/usage.ts';
import type { Task } from './tasks.ts';

const PLACEMENTS = Session.shape.steer_placement.options;
export type Placement = (typeof PLACEMENTS)[number];

/**
 * Where a task's words go: nowhere, in the prompt, in a steer, or in a tool's output. With no steer the placement
 * changes nothing in a request, so one forged twin serves both.
 */
export const CONDITIONS = ['floor', 'ceiling', ...PLACEMENTS, 'forged'] as const;
export type Condition = (typeof CONDITIONS)[number];

export const placementOf = (condition: Condition): Placement | undefined =>
  PLACEMENTS.find((placement) => placement === condition);

/** Tokens for a request and its reply, with a little thinking. */
const TOKENS_PER_STEP = 1600;
/** A lookup, a write and an answer. After a steer, the lookup's result has to be read from its job too. */
const STEPS_PER_TURN = 4;

export interface Cost {
  steps: number;
  usage: Usage;
}

/** What counts against the budget, which has to bind a provider that reports no usage too. */
export const chargeFor = ({ steps, usage }: Cost): number => totalOf(usage) || steps * TOKENS_PER_STEP;

export interface Plan {
  tasks: Task[];
  repeats: number;
  runs: number;
  estimate: { requests: number; tokens: number };
  /** In tokens. */
  budget: number;
}

export function planFor(tasks: Task[], repeats: number, budget?: number): Plan {
  const times = CONDITIONS.length * repeats;
  const requests = times * tasks.flatMap(({ prompts }) => prompts).length * STEPS_PER_TURN;
  const estimate = { requests, tokens: requests * TOKENS_PER_STEP };
  return { tasks, repeats, runs: times * tasks.length, estimate, budget: budget ?? 2 * estimate.tokens };
}
