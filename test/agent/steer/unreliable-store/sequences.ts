// What may be done to a session whose store is unreliable. Every action is legal in every state.
import fc from 'fast-check';
import { LONG_WAIT } from '../../../support/session.ts';
import { oneIn, weighted } from '../property/sequences.ts';

const record = (fields) => fc.record(fields, { noNullPrototype: true });

/** Which of the latest steers, turns or jobs, counting back. */
const back = weighted([4, 0], [1, 1], [1, 2]);

/** calls.ts says what each is. */
const KINDS = weighted(
  [8, 'held'],
  [3, 'quick'],
  [1, 'bulky'],
  [3, 'approval'],
  [4, 'client'],
  [4, 'skipped'],
  [2, 'read'],
  [3, 'wait'],
  [1, 'brief_wait'],
  [2, 'kill'],
  [1, 'short_command'],
  [2, 'endless_command'],
);

const CALLS = fc.array(record({ kind: KINDS, back, isWrong: oneIn(8) }), { minLength: 1, maxLength: 3 });

/** With `hasty`, the next action does not wait even for this one's answer, so both may share a commit. */
const action = (weight: number, does: string, fields = {}) => ({
  weight,
  arbitrary: record({ does: fc.constant(does), hasty: oneIn(4), ...fields }),
});

/** Nothing can be sent while the server is down. */
const RESTART = { hasty: fc.constant(false) };

const ACTION = fc.oneof(
  action(48, 'proceed', {
    reply: weighted([20, 'calls'], [6, 'answer'], [1, 'empty'], [2, 'overloaded']),
    calls: CALLS,
    stallsMidway: oneIn(4),
    approved: fc.boolean(),
  }),
  action(28, 'steer', {
    intent: weighted(
      [6, 'instruction'],
      [10, 'note'],
      [4, 'constraint'],
      [4, 'correction'],
      [2, 'redirect'],
      [1, 'stop'],
    ),
    persist: oneIn(3),
    max_wait_ms: weighted([2, undefined], [1, LONG_WAIT], [3, 0]),
  }),
  action(5, 'turn', { context: oneIn(2) }),
  action(5, 'edit', { back }),
  action(4, 'hurry', { back }),
  action(3, 'retract', { back }),
  action(5, 'finishJob', { back }),
  action(3, 'killJob', { back }),
  action(3, 'pause'),
  action(2, 'resume'),
  action(3, 'interrupt', { clear_queue: oneIn(3), kill_jobs: fc.boolean() }),
  action(1, 'cancel', { back }),
  action(2, 'compact'),
  action(3, 'reconnect'),
  action(2, 'shutdown', RESTART),
  action(2, 'crash', RESTART),
);

export const SEQUENCES = record({
  storeSeed: fc.noShrink(fc.noBias(fc.integer({ min: 1, max: 2 ** 31 - 2 }))),
  // A job takes several commits to come about, so few do while many commits fail.
  failurePercent: weighted([3, 0], [2, 3], [2, 8], [2, 25]),
  fields: record({
    background_jobs: weighted([2, true], [1, false]),
    on_restart: fc.constantFrom('interrupt', 'resume'),
    steer_placement: fc.constantFrom('after_tool_results', 'in_tool_result'),
    max_steps: weighted([7, 200], [1, 3]),
  }),
  actions: fc.noBias(fc.array(ACTION, { maxLength: 50, size: 'max' })),
});
