import { expect, test } from 'vitest';
import { start } from '../support/harness.ts';

test("what one tool's abort makes another print is dropped, and the next turn runs", async () => {
  const app = await start();
  const session = await app.session();
  app.model.script({ tools: [app.hold.call(), app.hold.call()] });
  await session.start();
  const first = await app.hold.started(1);
  first.finish();
  const second = await app.hold.started(2);
  first.context.signal.addEventListener('abort', () => second.context.output('killed'));
  const events = await session.events();
  const queued = await session.start('next');
  await session.interrupt();
  expect((await session.wait(queued)).status).toBe('completed');
  await events.next('turn.ended', 2);
  expect([first.context.signal.aborted, events.of('tool.output')]).toEqual([true, []]);
});
