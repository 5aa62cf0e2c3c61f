import { expect, test } from 'vitest';
import { gate } from '../support/gate.ts';
import { start } from '../support/harness.ts';
import { box, button, holds, isGone, open, PHONE, say, shows, steers, unsent, visit, watchBusy } from './browser.ts';

async function send(page, text: string) {
  await box(page).fill(text);
  await page.locator('.composer [type=submit]').press('Enter');
  await holds(page, '');
}

const textsOf = async (session) => (await session.list('/steers')).map(({ text }) => text);

test('steers sent with the network cut wait, through a reload too, and go in order when it returns', async () => {
  const { session, page } = await watchBusy({ screen: PHONE });
  await page.route('**/steer', (route) => route.abort());
  await send(page, 'first');
  await send(page, 'second');
  await shows(unsent(page).first(), /Waiting to send. The server cannot be reached[\s\S]*first/);
  await page.route('**/steer', (route) => route.fulfill({ contentType: 'text/html', body: 'Log in to the Wi-Fi' }));
  await Promise.all([page.waitForResponse('**/steer'), page.reload()]);
  await shows(unsent(page).last(), /Waiting to send[\s\S]*second/);
  await page.unroute('**/steer');
  await isGone(unsent(page));
  expect(await textsOf(session)).toEqual(['first', 'second']);
});

test('a steer whose answer is lost is never called unsent, and a reload does not say it twice', async () => {
  const { session, page } = await watchBusy();
  // Without the stream, nothing but the answer can tell the page that the steer arrived.
  await page.route('**/events?*', (route) => route.abort());
  await page.reload();
  await page.route('**/steer', (route) => route.fetch().then(() => route.abort()));
  await send(page, 'use pnpm');
  await shows(unsent(page), 'Waiting to send. The server cannot be reached');
  await page.unrouteAll({ behavior: 'ignoreErrors' });
  await page.reload();
  await shows(steers(page), /Pending[\s\S]*use pnpm/);
  await isGone(unsent(page));
  await say(page, 'and test it');
  expect(await textsOf(session)).toEqual(['use pnpm', 'and test it']);
});

test('a steer that is slow to arrive does not land in the next turn, and its words can be used again', async () => {
  const { session, page, finish } = await watchBusy();
  const network = gate();
  await page.route('**/steer', (route) => network.then(() => route.continue()));
  await send(page, 'about the first turn');
  await finish();
  await session.busy();
  network.open();
  await shows(unsent(page), 'Not sent. That turn has ended');
  await button(page, 'Reuse').click();
  await holds(page, 'about the first turn');
  await isGone(page.getByRole('alert'));
  expect(await textsOf(session)).toEqual([]);
});

test('a waiting prompt is sent from any page of the dashboard, unless it was taken back', async () => {
  const app = await start();
  const session = await app.session();
  const page = await open(app, session);
  await page.context().setOffline(true);
  await send(page, 'deploy');
  await button(page, 'Stop trying').click();
  await button(page, 'Discard').click();
  await send(page, 'only build');
  await page.getByRole('link', { name: 'New session' }).click();
  await page.context().setOffline(false);
  await session.event('turn.ended');
  expect(await session.list('/messages')).toMatchObject([{ content: [{ text: 'only build' }] }, { role: 'assistant' }]);
});

test('a first turn that ends before its page has loaded is shown as ended', async () => {
  const app = await start();
  const page = await visit(`${app.url}/#token=${app.token}`);
  const [opening, ended] = [gate(), gate()];
  await page.route('**/turns', (route) => opening.then(() => route.continue()));
  await page.route('**/messages?*', (route) => {
    opening.open();
    return ended.then(() => route.continue());
  });
  const answered = page.waitForResponse('**/turns');
  await button(page, 'Try a turn you can steer').click();
  await answered;
  await app.wrap((await app.list('/sessions'))[0]).idle();
  ended.open();
  await shows(page.locator('.transcript .end'), 'Completed');
});

test('words typed while an edit is being saved stay in the box', async () => {
  const { page } = await watchBusy();
  await say(page, 'use yarn');
  const network = gate();
  await page.route('**/steers/*', (route) => network.then(() => route.continue()));
  await button(page, 'Edit').click();
  await holds(page, 'use yarn');
  await box(page).fill('use pnpm');
  await box(page).press('Enter');
  await box(page).pressSequentially('and test it');
  network.open();
  await shows(steers(page), 'use pnpm');
  await holds(page, 'and test it');
});

test('an edit whose answer is lost is not called unsaved once its steer has been delivered', async () => {
  const { page, finish } = await watchBusy();
  await say(page, 'use yarn');
  await page.route('**/steers/*', (route) => route.fetch().then(() => route.abort()));
  await button(page, 'Edit').click();
  await holds(page, 'use yarn');
  await box(page).fill('use pnpm');
  await box(page).press('Enter');
  await shows(page.getByRole('alert'), 'Cannot reach');
  await finish();
  await shows(steers(page), /Delivered[\s\S]*use pnpm/);
  await holds(page, '');
  await isGone(page.getByRole('alert'));
});

test('a failed Pause is readable on a phone, and its error goes when the network returns', async () => {
  const { page } = await watchBusy({ screen: PHONE });
  await page.context().setOffline(true);
  await button(page, 'Pause').tap();
  await shows(page.getByRole('alert'), 'Cannot reach');
  expect((await page.getByRole('alert').boundingBox()).width).toBeGreaterThan(PHONE.viewport.width * 0.9);
  await page.context().setOffline(false);
  await isGone(page.getByRole('alert'));
});
