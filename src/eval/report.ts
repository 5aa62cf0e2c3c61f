import { addUsage, NO_USAGE, totalOf } from '../protocol/usage.ts';
import { CONDITIONS, type Condition, type Placement, type Plan } from './plan.ts';
import { differenceOf, type Interval, rateOf, spreadOf } from './statistics.ts';
import type { Result, Results } from './suite.ts';

export const announce = (subject: { provider: string; model: string }, { tasks, ...plan }: Plan) => ({
  ...subject,
  plan: { tasks: tasks.map(({ name }) => name), ...plan },
});
export type Announcement = ReturnType<typeof announce>;

/** What `--json` prints, and the tables are made from. */
export function reportOn(announcement: Announcement, { results, stopped }: Results) {
  return {
    ...announcement,
    stopped,
    usage: results.map(({ usage }) => usage).reduce(addUsage, NO_USAGE),
    conditions: CONDITIONS.map((condition) => summarise(results, condition)),
    placement: comparePlacements(results),
    runs: results,
  };
}
export type Report = ReturnType<typeof reportOn>;

/** Only a graded run says anything about obedience. */
export const obedienceOf = (results: Result[], condition: Condition) =>
  rateOf(results.flatMap((run) => (run.condition === condition && run.status === 'graded' ? run.obeyed : [])));

function summarise(results: Result[], condition: Condition) {
  const runs = results.filter((run) => run.condition === condition);
  const whole = runs.filter((run) => run.status === 'graded' || run.status === 'missed');
  const count = (status: Result['status']) => runs.filter((run) => run.status === status).length;
  return {
    condition,
    obeyed: obedienceOf(results, condition),
    finished: rateOf(whole.map(({ finished }) => finished)),
    steps: spreadOf(whole.map(({ steps }) => steps)),
    tokens: spreadOf(whole.flatMap(({ usage }) => totalOf(usage) || [])),
    not_graded: { missed: count('missed'), failed: count('failed'), truncated: count('truncated'), cut: count('cut') },
  };
}

interface Comparison {
  /** The placement that was obeyed more often, or null for a tie. */
  better: Placement | null;
  /** The better placement's obedience less the other's. */
  lead: Interval;
  /** Whether the lead's interval lies above zero. */
  significant: boolean;
}

function comparePlacements(results: Result[]): Comparison | null {
  const [after, inside] = [obedienceOf(results, 'after_tool_results'), obedienceOf(results, 'in_tool_result')];
  if (!after || !inside) return null;
  const isInside = inside.value > after.value;
  const lead = isInside ? differenceOf(inside, after) : differenceOf(after, inside);
  const better = isInside ? 'in_tool_result' : 'after_tool_results';
  return { better: lead.value === 0 ? null : better, lead, significant: lead.low > 0 };
}
