// Where an integration test starts. What these functions make is cleaned up when the test ends,
// and the test fails if the fake model refused a request.
//
//   const app = await start({ plugins: [mine] });     // app.ts: HTTP, restarts, crashes, the disk
//   const session = await app.session();              // session.ts: turns, steers, events
//   const { finish } = await session.busy();          // a turn, held in its first tool (tools.ts)
//   app.model.script({ text: 'Noted.' });             // model.ts, reply.ts: what the model does next
//   await session.note('use pnpm');
//   await finish();
//   expect(markersOf(app.model.last)).toEqual([{ intent: 'note', text: 'use pnpm' }]);   // prompt.ts
import { expect, onTestFinished } from 'vitest';
import { App } from './app.ts';

/** An app whose server has not started, for a test that must first write files in `dir` or script the model. */
export async function prepare(): Promise<App> {
  const app = await App.create();
  onTestFinished(async () => {
    await app.dispose();
    expect(app.model.refusals, 'requests that the model API would refuse').toEqual([]);
  });
  return app;
}

/** The server in this process, with these options of `createServer`. */
export const start = async (options = {}) => (await prepare()).listen(options);

/** The server as a child process with a clean environment and these variables: for signals, `kill -9` and logs. */
export const startProcess = async (variables = {}) => (await prepare()).spawn(variables);

/** Checks that an answer from `call` or `post` is this problem, and gives its body. */
export function expectProblem(answer, status: number, code: string) {
  expect({ status: answer.status, code: answer.body?.code }, answer.text.slice(0, 500)).toEqual({ status, code });
  expect(answer.headers.get('content-type')).toContain('application/problem+json');
  return answer.body;
}
