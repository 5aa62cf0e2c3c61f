import { Session } from '../protocol/sessions.ts';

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
