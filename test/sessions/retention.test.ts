import fs from 'node:fs';
import { expect, onTestFinished, test, vi } from 'vitest';
import { delegate } from '../support/delegate.ts';
import { expectProblem, start } from '../support/harness.ts';
import { canary } from '../support/tools.ts';
import { folder } from '../tools/fixtures/host.ts';

const DAY_MS = 86_400_000;

/** Each start begins with a sweep. */
async function sweepAfter(app, days: number, options = {}) {
  vi.setSystemTime(Date.now() + days * DAY_MS);
  onTestFinished(() => void vi.useRealTimers());
  await app.restart(options);
}

const idsOf = async (app) => (await app.list('/sessions')).map(({ id }) => id).sort();
const expectLeft = (app, ...sessions) =>
  expect.poll(() => idsOf(app), { timeout: 30_000 }).toEqual(sessions.map(({ id }) => id).sort());

test("a session goes with its children and its workspace once it has been idle so long, and a caller's folder stays", async () => {
  const app = await start();
  const [words, workdir] = [canary(), folder({ 'mine.txt': 'mine' })];
  const [kept, longer, made] = [
    await app.session(),
    await app.session({ retention_days: 3 }),
    await app.session({ retention_days: 1.5 }),
  ];
  await app.session({ retention_days: 1, workdir });
  delegate(app, { it: { text: words } });
  await made.run();
  expect((await kept.get()).retention_days).toBeNull();
  await sweepAfter(app, 2);
  await expectLeft(app, kept, longer);
  await app.stop();
  expect([fs.existsSync(made.workdir), fs.readdirSync(workdir)]).toEqual([false, ['mine.txt']]);
  await app.restart();
  expectProblem(await app.call('GET', `${made.path}.1`), 404, 'not_found');
  await expect.poll(() => app.whereWritten(words), { timeout: 30_000 }).toEqual([]);
});

test("the server's setting covers stored sessions, but none that has its own, was used since or waits", async () => {
  const app = await start({ onRestart: 'resume' });
  const [own, used] = [await app.session({ retention_days: 30 }), await app.session()];
  const waiting = await app.session({ questions: true, wait_timeout_seconds: 2_000_000 });
  app.model.script({ tools: [{ name: 'ask_user', input: { question: 'Which?' } }] });
  await waiting.run();
  const cleared = await app.session({ retention_days: 30 });
  await cleared.ok('PATCH', '', { retention_days: null });
  await sweepAfter(app, 5);
  await used.run();
  await sweepAfter(app, 5, { retentionDays: 7 });
  await expectLeft(app, own, used, waiting);
  expect((await used.get()).retention_days).toBe(7);
});

test('a running server deletes a session that expires, and tells its viewers', async () => {
  const app = await start({ leaseMs: 1000 });
  const session = await app.session();
  const events = await session.events();
  await session.ok('PATCH', '', { retention_days: 1e-6 });
  expect((await events.next('session.deleted')).session.id).toBe(session.id);
  expectProblem(await app.call('POST', '/sessions', { retention_days: 0 }), 400, 'invalid_request');
});
