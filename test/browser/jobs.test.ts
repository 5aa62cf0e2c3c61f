import { expect, test } from 'vitest';
import { start } from '../support/harness.ts';
import { background } from '../support/jobs.ts';
import { box, button, hasPhases, isGone, kindOfSteer, open, overflows, PHONE, say, shows, steers } from './browser.ts';

test('a moved call shows its live output and is not called done, and Redirect kills it', async () => {
  const app = await start();
  const session = await app.session();
  const page = await open(app, session, PHONE);
  const steer = async (text: string) => {
    await box(page).fill(text);
    await button(page, 'Steer').click();
  };
  const { run } = await session.busy();
  await shows(page.locator('.phase'), 'Running');
  await steer('the changelog too');
  await shows(page.locator('.phase'), 'In the background');
  await shows(page.locator('.row.upcoming'), 'Waiting for a call in the background');
  run.context.output('still going');
  await shows(page.locator('.output'), 'still going');
  await kindOfSteer(page).selectOption('redirect');
  expect(await overflows(page)).toBe(false);
  await steer('wrong branch');
  await shows(page.locator('.phase'), 'Killed');
  expect(run.context.signal.aborted).toBe(true);
});

test('a note waits two seconds at most for a tool, and one that would wait longer can be sent now', async () => {
  const app = await start();
  const session = await app.session();
  const page = await open(app, session);
  const first = await session.busy();
  await shows(page.locator('.phase'), 'Running');
  await kindOfSteer(page).selectOption('note');
  await say(page, 'use pnpm');
  await shows(steers(page), 'Delivered');
  expect(await session.list('/steers')).toMatchObject([{ intent: 'note', max_wait_ms: 2000 }]);
  await first.finish();

  await session.busy();
  await session.note('from the API, with no limit');
  await button(page, 'Send now').click();
  await shows(steers(page).last(), 'Delivered');
  await hasPhases(page, 'Done', 'In the background');
});

test('a job whose call is far back shows what it has printed and prints, and can be killed', async () => {
  const app = await start();
  const session = await app.session({ background_jobs: true });
  app.model.script({ tools: [background('echo early; until [ -e go ]; do sleep 0.05; done; echo late; sleep 600')] });
  await session.run();
  for (let n = 0; n < 60; n++) await session.ok('POST', '/messages', { text: `message ${n}` }, 201);
  const page = await open(app, session, PHONE);
  await page.getByText('1 job running in the background').click();
  await shows(page.locator('.jobs .output'), /^early$/);
  session.write('go', '');
  await shows(page.locator('.jobs .output'), /^early\nlate$/);
  await button(page, 'Kill').click();
  await isGone(page.locator('.jobs'));

  await page.reload();
  await button(page, 'Show earlier messages').click();
  await hasPhases(page, 'Killed');
  await page.locator('.tool > button').click();
  await shows(page.locator('.output'), /^early\nlate/);
});
