import { expect, test } from 'vitest';
import { start } from '../support/harness.ts';
import { box, button, open, overflows, PHONE, shows } from './browser.ts';

test('a moved call shows its live output and is not called done, and Redirect kills it', async () => {
  const app = await start();
  const session = await app.session({ steer_max_wait_ms: 0 });
  const page = await open(app, session, PHONE);
  const steer = async (text: string) => {
    await box(page).fill(text);
    await button(page, 'Steer').click();
  };
  const { run } = await session.busy();
  await shows(page.locator('.phase'), 'Running');
  await steer('the changelog too');
  await shows(page.locator('.phase'), 'In the background');
  await shows(page.locator('.stop.ahead'), 'Waiting for a call in the background');
  run.context.output('still going');
  await shows(page.locator('.output'), 'still going');
  await page.getByText('Redirect', { exact: true }).click();
  expect(await overflows(page)).toBe(false);
  await steer('wrong branch');
  await shows(page.locator('.phase'), 'Interrupted');
  expect(run.context.signal.aborted).toBe(true);
});
