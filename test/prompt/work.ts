// Turns of a known shape, for the tests of what requests hold and cost.
import type { App } from '../support/app.ts';
import type { ModelRequest } from '../support/model.ts';
import { isThinking } from '../support/prompt.ts';
import type { TestSession } from '../support/session.ts';

export const PLACEMENTS = ['after_tool_results', 'in_tool_result'];

/** A step adds four blocks, so after this many only a breakpoint can find what the cache held before them. */
export const BEYOND_LOOK_BACK = 7;

interface Shape {
  /** Tool calls, one a step, before the answer. */
  calls?: number;
  /** Bodies of the steers to send during a call, by its number from 1. */
  steers?: Record<number, object[]>;
  /** Fields of the turn. */
  fields?: object;
}

/** Runs a turn to its end, and gives it with the requests that it made. */
export async function work(app: App, session: TestSession, { calls = 0, steers = {}, fields = {} }: Shape = {}) {
  const { model, hold } = app;
  const before = model.requests.length;
  const firstRun = hold.runs.length;
  for (let call = 1; call <= calls; call++) model.script({ text: `Step ${call}.`, tools: [hold.call()] });
  const started = await session.start(`task ${before}`, fields);
  for (let call = 1; call <= calls; call++) {
    const run = await hold.started(firstRun + call);
    for (const steer of steers[call] ?? []) await session.note(undefined, steer);
    run.finish(`result ${call} `.repeat(40));
  }
  const turn = await session.wait(started);
  const requests = model.requests.slice(before);
  return { turn, requests, first: requests[0], last: requests.at(-1) };
}

export const fork = async (app: App, session: TestSession, body = {}) =>
  app.wrap(await session.ok('POST', '/fork', body, 201));

export const compact = (session: TestSession) => session.ok('POST', '/compact?wait=true');

export const thinkingIn = (request: ModelRequest) => request.parts.filter(({ block }) => isThinking(block)).length;

export const isSummaryRequest = (request: ModelRequest) => request.raw.includes('<transcript>');

/** Waits until no session is in memory. The server needs a short `idleEvictMs`. */
export async function evicted(app: App): Promise<void> {
  while ((await app.gauge('live_sessions')) !== 0);
}
