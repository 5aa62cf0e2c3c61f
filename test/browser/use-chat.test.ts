import path from 'node:path';
import { createServer } from 'vite';
import { expect, onTestFinished, test, vi } from 'vitest';
import { start } from '../support/harness.ts';
import { markersOf } from '../support/prompt.ts';
import { visit } from './browser.ts';

test('the React example steers, approves, survives a reload and interrupts', async () => {
  const asks = { name: 'asks', hooks: { pre_tool_call: ({ input }) => (input.risky ? { ask: 'Sure?' } : null) } };
  const app = await start({ plugins: [asks], maxJobs: 0 });
  vi.stubEnv('MIDTURN_URL', app.url);
  const root = path.resolve(import.meta.dirname, '../../examples/use-chat');
  const server = { host: '127.0.0.1', port: 0, hmr: false };
  const vite = await (await createServer({ root, cacheDir: app.dir, logLevel: 'error', server })).listen();
  onTestFinished(async () => {
    vi.unstubAllEnvs();
    await vite.close();
  });
  const page = await visit(`${vite.resolvedUrls.local[0]}#${app.token}`);
  const say = async (text: string) => {
    await page.getByLabel('Message').fill(text);
    await page.keyboard.press('Enter');
  };
  const shows = (...messages: RegExp[]) =>
    expect
      .poll(() => page.locator('article').allInnerTexts())
      .toEqual(messages.map((each) => expect.stringMatching(each)));

  app.model.script(
    { text: '<b>Working.</b>', tools: [app.hold.call()] },
    { text: 'Noted.', tools: [app.hold.call({ risky: true })] },
  );
  await say('Build it');
  const first = await app.hold.started(1);
  first.context.output('50%');
  const before = [/^Build it$/, /^<b>Working.*50%/s];
  await shows(...before);
  await say('Use pnpm');
  await shows(...before, /^Use pnpm$/, /is pending/);
  first.finish('50% and done');
  await page.getByRole('button', { name: 'Approve' }).click();
  const second = await app.hold.started(2);
  expect(markersOf(app.model.last)).toEqual([{ intent: 'instruction', text: 'Use pnpm' }]);

  await page.reload();
  await shows(...before, /^Use pnpm$/, /^Your steer is delivered\.\s+Noted\.\s+hold \S+$/);
  await page.getByRole('button', { name: 'Stop' }).click();
  await shows(...before, /^Use pnpm$/, /Noted.*Interrupted/s);
  expect([second.context.signal.aborted, await page.getByRole('alert').count()]).toEqual([true, 0]);
});
