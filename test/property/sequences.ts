// What the property test may do to a session. Every action is legal in every state, so any sequence can be shrunk.
import fc from 'fast-check';
import { LONG_WAIT } from '../support/session.ts';

export const record = (fields) => fc.record(fields, { noNullPrototype: true });

/** One of these values, by weight. */
export const weighted = (...choices) =>
  fc.oneof(...choices.map(([weight, value]) => ({ weight, arbitrary: fc.constant(value) })));

export const oneIn = (n: number) => weighted([n - 1, false], [1, true]);

/** Which of the latest steers, turns or jobs, counting back. */
export const back = weighted([4, 0], [1, 1], [1, 2]);

/** How a model call ends. model-call.ts says what each ending is. */
const ENDINGS = weighted(
  [24, 'calls'],
  [8, 'answer'],
  [2, 'overloaded'],
  ...['empty', 'refusal', 'max_tokens', 'reset', 'eof', 'fatal', 'too_long'].map((ending) => [1, ending]),
);

/** tool-calls.ts says what each kind is. */
const KINDS = weighted(
  [8, 'held'],
  [3, 'quick'],
  [2, 'bulky'],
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

export const INTENTS = weighted(
  [7, 'instruction'],
  [9, 'note'],
  [4, 'constraint'],
  [4, 'correction'],
  [2, 'redirect'],
  [2, 'stop'],
);

/** With `races`, the next action does not wait for the server to come to rest. */
export const action = (weight: number, does: string, fields = {}) => ({
  weight,
  arbitrary: record({ does: fc.constant(does), ...fields, races: oneIn(4) }),
});

/** Each is a method of `Play`. */
const ACTION = fc.oneof(
  action(48, 'proceed', { ending: ENDINGS, calls: CALLS, approved: fc.boolean() }),
  action(9, 'begin', { text: fc.boolean() }),
  action(30, 'steer', {
    intent: INTENTS,
    persist: oneIn(3),
    max_wait_ms: weighted([2, undefined], [1, LONG_WAIT], [3, 0]),
    pinned: oneIn(6),
    twice: oneIn(10),
  }),
  action(6, 'turn', { context: oneIn(2), system: oneIn(5) }),
  action(5, 'edit', { back }),
  action(4, 'stopWaiting', { back }),
  action(4, 'retract', { back }),
  action(2, 'forget', { back }),
  action(5, 'finishJob', { back }),
  action(3, 'killJob', { back }),
  action(4, 'pause'),
  action(2, 'resume'),
  action(3, 'interrupt', { clear_queue: oneIn(3), kill_jobs: fc.boolean() }),
  action(1, 'cancel', { back }),
  action(2, 'compact'),
  action(3, 'reconnect'),
  action(2, 'shutdown'),
  action(2, 'crash'),
);

/** A store that delays reads and commits, and fails some commits. A job takes several, so most stores fail few. */
export const UNRELIABLE_STORE = record({
  seed: fc.noShrink(fc.noBias(fc.integer({ min: 1, max: 2 ** 31 - 2 }))),
  failurePercent: weighted([2, 0], [2, 3], [2, 8], [2, 25]),
});

/** What makes the server's next step unpredictable. A sequence with none of these is held to more invariants. */
const CONDITIONS = fc.oneof(
  { weight: 2, arbitrary: fc.constant({}) },
  {
    weight: 3,
    arbitrary: record({
      store: fc.option(UNRELIABLE_STORE, { nil: undefined, freq: 8 }),
      // An action that races does not wait even for its answer, so two requests may share a commit.
      overlaps: weighted([1, false], [7, true]),
      // Without this, every steer waits for running calls and no command starts in the background.
      jobs: weighted([1, false], [11, true]),
    }),
  },
);

export const SEQUENCES = fc.noBias(
  record({
    conditions: CONDITIONS,
    hasTools: weighted([9, true], [1, false]),
    fields: record({
      background_jobs: weighted([2, true], [1, false]),
      on_restart: fc.constantFrom('interrupt', 'resume'),
      steer_placement: fc.constantFrom('after_tool_results', 'in_tool_result'),
      max_steps: weighted([10, 200], [1, 2], [1, 3]),
    }),
    actions: fc.array(ACTION, { maxLength: 50, size: 'max' }),
  }),
);
