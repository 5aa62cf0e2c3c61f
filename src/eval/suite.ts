import type { Midturn } from '../client/client.ts';
import { CONDITIONS, type Condition, type Cost, chargeFor, type Plan } from './plan.ts';
import { type Outcome, Run } from './run.ts';

/** The number of failures in a row that means a bad key or a dead server, so that the rest would fail too. */
const MAX_FAILURES = 3;

export type Result = { task: string; condition: Condition; repeat: number } & Outcome & Cost;

export interface Results {
  results: Result[];
  /** Why some runs were left out, if any were. */
  stopped: 'budget' | 'failures' | 'signal' | null;
}

/** One run at a time, with the conditions innermost, so that an early end leaves them with the same tasks. */
export async function runSuite(
  client: Midturn,
  { tasks, repeats, budget }: Plan,
  { signal, onResult }: { signal: AbortSignal; onResult(result: Result, number: number): void },
): Promise<Results> {
  const results: Result[] = [];
  let [left, failures] = [budget, 0];
  for (let repeat = 1; repeat <= repeats; repeat++) {
    for (const task of tasks) {
      for (const condition of CONDITIONS) {
        if (signal.aborted) return { results, stopped: 'signal' };
        if (left <= 0) return { results, stopped: 'budget' };
        if (failures >= MAX_FAILURES) return { results, stopped: 'failures' };
        const run = await Run.create(client, task, condition);
        const result = { task: task.name, condition, repeat, ...(await run.play(left, signal)) };
        onResult(result, results.push(result));
        if (result.status === 'cut') return { results, stopped: signal.aborted ? 'signal' : 'budget' };
        left -= chargeFor(result);
        failures = result.status === 'failed' ? failures + 1 : 0;
      }
    }
  }
  return { results, stopped: null };
}
