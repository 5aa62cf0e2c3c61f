// What may be done to a session whose store is unreliable. Every action is legal in every state.
import fc from 'fast-check';
import { oneIn, weighted } from '../property/sequences.ts';

/** Which of the latest steers or turns, counting back. */
const back = weighted([4, 0], [1, 1], [1, 2]);

const CALLS = fc.array(weighted([4, 'held'], [2, 'quick'], [2, 'approval'], [1, 'client']), {
  minLength: 1,
  maxLength: 3,
});

/** With `hasty`, the next action does not wait even for this one's answer, so both may share a commit. */
const action = (weight: number, does: string, fields = {}) => ({
  weight,
  arbitrary: fc.record({ does: fc.constant(does), ...fields, hasty: oneIn(3) }, { noNullPrototype: true }),
});

const ACTION = fc.oneof(
  action(36, 'proceed', {
    reply: weighted([10, 'calls'], [3, 'answer'], [1, 'overloaded']),
    calls: CALLS,
    stallsMidway: oneIn(3),
    approved: fc.boolean(),
  }),
  action(22, 'steer', {
    intent: weighted([5, 'note'], [2, 'constraint'], [2, 'correction'], [1, 'stop']),
    persist: oneIn(3),
  }),
  action(6, 'turn', { context: oneIn(2) }),
  action(6, 'edit', { back }),
  action(4, 'retract', { back }),
  action(3, 'pause'),
  action(2, 'resume'),
  action(3, 'interrupt', { clear_queue: oneIn(3) }),
  action(1, 'cancel', { back }),
  action(1, 'compact'),
  action(3, 'reconnect'),
);

export const SEQUENCES = fc.record(
  {
    storeSeed: fc.noShrink(fc.noBias(fc.integer({ min: 1, max: 2 ** 31 - 2 }))),
    failurePercent: weighted([1, 0], [3, 8], [2, 25]),
    actions: fc.array(ACTION, { maxLength: 40, size: 'max' }),
  },
  { noNullPrototype: true },
);
