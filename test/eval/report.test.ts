import { expect, test } from 'vitest';
import { planFor } from '../../src/eval/plan.ts';
import { announce, reportOn } from '../../src/eval/report.ts';
import { differenceOf, rateOf } from '../../src/eval/statistics.ts';
import { TASKS } from '../../src/eval/tasks.ts';
import { reportText } from '../../src/eval/text.ts';
import { NO_USAGE } from '../../src/protocol/usage.ts';

const trials = (count, of) => Array.from({ length: of }, (_, index) => index < count);
const near = (low, high) => ({ low: expect.closeTo(low, 3), high: expect.closeTo(high, 3) });

test.for([
  [0, 20, 0, 0.1611],
  [15, 148, 0.0624, 0.1605],
  [81, 263, 0.2553, 0.3662],
  [29, 29, 0.883, 1],
])('%i of %i has the Wilson interval %f to %f', ([count, of, low, high]) => {
  expect(rateOf(trials(count, of))).toMatchObject(near(low, high));
});

test("a difference has Newcombe's interval", () => {
  expect(differenceOf(rateOf(trials(56, 70)), rateOf(trials(48, 80)))).toMatchObject(near(0.0524, 0.3339));
});

test.for([
  [[9, 10], [2, 10], 'Better placement: after_tool_results, by 70 points (95% interval 27 to 87).'],
  [[2, 10], [9, 10], 'Better placement: in_tool_result, by 70 points'],
  [[6, 10], [8, 10], 'these runs cannot tell. in_tool_result leads by 20 points (95% interval -19 to 52)'],
  [[1, 2], [5, 10], 'Better placement: neither.'],
  [[0, 0], [5, 10], 'Better placement: unknown.'],
])('with %j obeyed after the results and %j inside, the report says: %s', ([after, inside, words]) => {
  const run = { task: 'add', repeat: 1, status: 'graded', finished: true, steps: 3, usage: NO_USAGE };
  const runs = (condition, [count, of]) => trials(count, of).map((obeyed) => ({ ...run, condition, obeyed }));
  const results = [...runs('after_tool_results', after), ...runs('in_tool_result', inside)];
  const announcement = announce({ provider: 'anthropic', model: 'scripted' }, planFor(TASKS, 1));
  expect(reportText(reportOn(announcement, { results, stopped: null }))).toContain(words);
});
