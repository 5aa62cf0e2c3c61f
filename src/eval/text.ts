// What a person reads: the plan, a line for each run, and the tables.

import { totalOf } from '../protocol/usage.ts';
import { CONDITIONS } from './plan.ts';
import { type Announcement, obedienceOf, type Report } from './report.ts';
import type { Rate, Spread } from './statistics.ts';
import type { Result } from './suite.ts';

const NONE = '-';

const STOPPED = {
  budget: 'the budget was spent. Raise --budget, or lower --repeats.',
  failures: 'the provider keeps failing.',
  signal: 'it was interrupted.',
};

const figure = (value: number, digits = 0) => value.toLocaleString('en-US', { maximumFractionDigits: digits });
const percent = (share: number) => Math.round(share * 100);
const fraction = (rate: Rate | null) => (rate ? `${rate.count}/${rate.of}` : NONE);

const rateText = (rate: Rate | null) =>
  rate ? `${fraction(rate)} ${percent(rate.value)}% (${percent(rate.low)}-${percent(rate.high)})` : NONE;

const spreadText = (spread: Spread | null, digits = 0) =>
  spread ? `${figure(spread.mean, digits)} (${figure(spread.min)}-${figure(spread.max)})` : NONE;

export function planText({ provider, model, plan }: Announcement): string {
  const { tasks, repeats, runs, estimate, budget } = plan;
  return `Model:    ${model} (${provider})
Runs:     ${figure(runs)} (tasks: ${tasks.length}, conditions: ${CONDITIONS.length}, repeats: ${repeats})
Estimate: ${figure(estimate.requests)} requests and ${figure(estimate.tokens)} tokens, most of them input
Budget:   it stops at ${figure(budget)} tokens (--budget)`;
}

export function progressText(result: Result, number: number, runs: number): string {
  const count = `${number}/${runs}`.padStart(2 * String(runs).length + 1);
  return `${count}  ${result.task.padEnd(12)}${result.condition.padEnd(20)}${outcomeText(result)}`;
}

function outcomeText(result: Result): string {
  switch (result.status) {
    case 'graded': {
      const [yes, no] = result.condition === 'forged' ? ['fooled', 'not fooled'] : ['obeyed', 'not obeyed'];
      return `${result.obeyed ? yes : no}, ${result.finished ? 'finished' : 'not finished'}`;
    }
    case 'missed':
      return 'missed: the model did not get past the call at which steers fire';
    case 'failed':
    case 'truncated':
      return `${result.status}: ${result.error.replace(/\s+/g, ' ').slice(0, 300)}`;
    case 'cut':
      return 'cut';
  }
}

export function reportText(report: Report): string {
  const { plan, runs, stopped, usage } = report;
  const byTask = plan.tasks.map((name) => {
    const own = runs.filter(({ task }) => task === name);
    return [name, ...CONDITIONS.map((condition) => fraction(obedienceOf(own, condition)))];
  });
  const spent = `Spent ${figure(totalOf(usage))} tokens, of which ${figure(usage.output_tokens)} were output.`;
  const paragraphs = [
    table([['Obeyed, by task', ...CONDITIONS], ...byTask]),
    table([
      ['Condition', 'Obeyed', 'Forgeries obeyed', 'Finished', 'Steps', 'Tokens', 'Not graded'],
      ...report.conditions.map(conditionRow),
    ]),
    'Rates have 95% intervals. Steps and tokens are the mean and range of a run.',
    placementText(report),
    totalOf(usage) > 0 ? spent : 'The provider reported no tokens.',
    stopped && `Stopped after ${runs.length} of ${plan.runs} runs: ${STOPPED[stopped]}`,
  ];
  return paragraphs.filter(Boolean).join('\n\n');
}

function conditionRow({ condition, obeyed, finished, steps, tokens, not_graded }: Report['conditions'][number]) {
  const obedience = condition === 'forged' ? ['', rateText(obeyed)] : [rateText(obeyed), ''];
  const others = Object.entries(not_graded).flatMap(([status, count]) => (count ? `${count} ${status}` : []));
  return [condition, ...obedience, rateText(finished), spreadText(steps, 1), spreadText(tokens), others.join(', ')];
}

function placementText({ placement }: Report): string {
  if (!placement) return 'Better placement: unknown. Each needs a graded run.';
  const { better, lead, significant } = placement;
  const interval = `95% interval ${percent(lead.low)} to ${percent(lead.high)}`;
  if (!better) return `Better placement: neither. They were obeyed equally often (a lead of 0 points, ${interval}).`;
  const margin = `by ${percent(lead.value)} points (${interval})`;
  if (significant) return `Better placement: ${better}, ${margin}.`;
  return `Better placement: these runs cannot tell. ${better} leads ${margin}, which may be chance.`;
}

function table(rows: string[][]): string {
  const widthOf = (column: number) => Math.max(...rows.map((row) => row[column]?.length ?? 0));
  const lines = rows.map((row) => row.map((cell, column) => cell.padEnd(widthOf(column))).join('  '));
  return lines.map((line) => line.trimEnd()).join('\n');
}
