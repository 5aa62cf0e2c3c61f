import { expect, test } from 'vitest';
import { start } from '../support/harness.ts';
import { box, isGone, newTab, open, say, setHidden, shows, watchBusy } from './browser.ts';

test('a hidden tab holds no stream, and catches up when it is shown, with what a tool printed meanwhile', async () => {
  const { app, session, page, run } = await watchBusy();
  run.context.output('one\n');
  await shows(page.locator('.output'), 'one');
  await setHidden(page, true);
  await expect.poll(() => app.gauge('open_streams')).toBe(0);
  run.context.output('two\n');
  await session.note('meanwhile');
  await setHidden(page, false);
  await shows(page.locator('.output'), /^one\ntwo$/);
  await shows(page.locator('.sign'), 'meanwhile');
});

test('with six windows on screen, the one in use follows its session and can send', async () => {
  const app = await start();
  const session = await app.session();
  const first = await open(app, session);
  let last = first;
  for (let n = 0; n < 5; n++) {
    last = await newTab(first, `${app.url}/#session=${session.id}&token=${app.token}`);
    await box(last).waitFor();
  }
  await say(last, 'go');
  await shows(last.locator('.row.end'), 'Completed');
  await first.getByText('Click here to follow this one').click();
  await shows(first.locator('.row.end'), 'Completed');
  await isGone(first.locator('.banner'));
});
