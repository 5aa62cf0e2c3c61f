// What the property test may do to a session. Every action is legal in every state, so any sequence can be shrunk.
import fc from 'fast-check';

/** One of these values, by weight. */
export const weighted = (...choices) =>
  fc.oneof(...choices.map(([weight, value]) => ({ weight, arbitrary: fc.constant(value) })));

export const oneIn = (n: number) => weighted([n - 1, false], [1, true]);

/** Which of the latest steers or turns, counting back. */
const back = fc.nat(2);

const ENDINGS = weighted(
  [10, 'calls'],
  [5, 'answer'],
  [1, 'empty'],
  [1, 'refusal'],
  [1, 'max_tokens'],
  [1, 'overloaded'],
  [1, 'reset'],
  [1, 'eof'],
  [1, 'fatal'],
  [1, 'too_long'],
);

const CALLS = fc.array(
  weighted([4, 'held'], [2, 'quick'], [1, 'bulky'], [1, 'approval'], [1, 'client'], [3, 'skipped']),
  {
    minLength: 1,
    maxLength: 3,
  },
);

/** With `hasty`, the next action does not wait for the server to come to rest, and so races this one's effects. */
const action = (weight: number, does: string, fields = {}) => ({
  weight,
  arbitrary: fc.record({ does: fc.constant(does), ...fields, hasty: oneIn(4) }, { noNullPrototype: true }),
});

const ACTION = fc.oneof(
  action(30, 'proceed', { ending: ENDINGS, calls: CALLS, approved: fc.boolean() }),
  action(8, 'begin', { text: fc.boolean() }),
  action(26, 'steer', {
    intent: weighted([4, 'instruction'], [4, 'note'], [2, 'constraint'], [2, 'correction'], [1, 'stop']),
    persist: oneIn(3),
    pinned: oneIn(6),
    twice: oneIn(10),
  }),
  action(6, 'turn', { context: oneIn(3), system: oneIn(5) }),
  action(4, 'edit', { back }),
  action(4, 'retract', { back }),
  action(2, 'forget', { back }),
  action(4, 'pause'),
  action(2, 'resume'),
  action(3, 'interrupt', { clear_queue: oneIn(3) }),
  action(1, 'cancel', { back }),
  action(1, 'compact'),
  action(2, 'shutdown'),
  action(2, 'crash'),
);

export const SEQUENCES = fc.record(
  {
    tools: weighted([5, true], [1, false]),
    steer_placement: fc.constantFrom('after_tool_results', 'in_tool_result'),
    on_restart: fc.constantFrom('interrupt', 'resume'),
    max_steps: weighted([4, 200], [1, 2]),
    actions: fc.array(ACTION, { maxLength: 24, size: 'max' }),
  },
  { noNullPrototype: true },
);
