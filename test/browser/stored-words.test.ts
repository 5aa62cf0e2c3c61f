import { expect, test } from 'vitest';
import { gate } from '../support/gate.ts';
import { start, startProcess } from '../support/harness.ts';
import {
  box,
  button,
  holdDatabase,
  holds,
  isGone,
  kindOfSteer,
  newTab,
  open,
  overPlainHttp,
  PHONE,
  say,
  shows,
  steers,
  storedWords,
  unsent,
  visit,
  watchBusy,
} from './browser.ts';

test('a draft and the outbox outlive every tab, and over plain HTTP several tabs send each entry once', async () => {
  const app = await start({ sandbox: 'off', maxJobs: 0 });
  const session = await app.session();
  await session.busy();
  const { token } = await session.ok('POST', '/tokens', { scopes: ['steer'] }, 201);
  const root = overPlainHttp(app.url);
  const browser = await visit(`${root}/docs`, PHONE);
  const first = await newTab(browser, `${root}/#session=${session.id}&token=${token}`);
  expect(await first.evaluate(() => isSecureContext)).toBe(false);
  await browser.context().route('**/steer', (route) => route.abort());
  for (const text of ['one', 'two']) {
    await box(first).fill(text);
    await button(first, 'Steer').press('Enter');
    await holds(first, '');
  }
  await box(first).fill('half a thought');
  await expect.poll(() => storedWords(first)).toContain('half a thought');
  await first.close();

  const tabs = [await newTab(browser, root), await newTab(browser, root), await newTab(browser, root)];
  for (const tab of tabs) {
    await holds(tab, 'half a thought');
    await shows(unsent(tab).first(), /The server cannot be reached[\s\S]*one/);
  }
  await browser.context().unroute('**/steer');
  for (const tab of tabs) await isGone(unsent(tab));
  await button(tabs[0], 'Steer').press('Enter');
  for (const tab of tabs) await holds(tab, '');
  await shows(steers(tabs[2]).last(), 'half a thought');
  expect((await session.list('/steers')).map(({ text }) => text)).toEqual(['one', 'two', 'half a thought']);
});

test('words that a slow disk has yet to take outlast a reload', async () => {
  const app = await start();
  const page = await open(app, await app.session());
  const disk = await holdDatabase(page, 'words');
  await box(page).fill('half a thought');
  await page.reload({ waitUntil: 'commit' });
  await disk.release();
  await holds(page, 'half a thought');
});

test('a tab that is signed in as someone else does not send what waits', async () => {
  const app = await start({ sandbox: 'off' });
  const session = await app.session();
  const { token } = await session.ok('POST', '/tokens', { scopes: ['turns'] }, 201);
  const page = await open(app, session);
  await page.route('**/turns', (route) => route.abort());
  await box(page).fill("the operator's");
  await box(page).press('Enter');
  await shows(unsent(page), 'cannot be reached');
  await page.goto(`${app.url}/#session=${session.id}&token=${token}`);
  await button(page, 'Leave link').waitFor();
  await page.unrouteAll();
  await say(page, "the link's");
  await shows(page.locator('.row.end'), 'Completed');
  await button(page, 'Leave link').click();
  await expect.poll(() => page.locator('.prompt .words').allInnerTexts()).toEqual(["the link's", "the operator's"]);
});

test("a steer's words stay while its turn runs, and are erased when it ends, even with its page closed", async () => {
  const { page, finish } = await watchBusy();
  await say(page, 'the password is swordfish');
  await expect.poll(() => storedWords(page)).toMatch(/swordfish.*acceptedAs/);
  await page.getByRole('link', { name: 'New session' }).click();
  await finish();
  await expect.poll(() => storedWords(page)).toBe('[]');
});

test('after a crash and a reload, lost steers have their words as last edited, and Reuse keeps their intent', async () => {
  const app = await startProcess({ MIDTURN_STEER_INTENT: 'note' });
  const session = await app.session({ on_restart: 'resume' });
  const page = await open(app, session);
  app.model.script({ text: ['First try', gate()] }, { text: ['Second try', gate()] });
  await say(page, 'go');
  await shows(page.locator('.reply'), 'First try');
  await kindOfSteer(page).selectOption('instruction');
  await say(page, 'do not deploy');
  await shows(steers(page), 'Delivered');
  await shows(page.locator('.reply').last(), 'Second try');
  await say(page, 'use yarn');
  await button(page, 'Edit').click();
  await holds(page, 'use yarn');
  await say(page, 'use pnpm');

  await page.goto(`${app.url}/docs`);
  await app.crash({ MIDTURN_PORT: new URL(app.url).port });
  await session.ok('POST', '/interrupt', {});
  await page.goto(`${app.url}/#session=${session.id}`);
  await shows(steers(page).first(), /Lost[\s\S]*do not deploy/);
  await shows(steers(page).last(), /the server restarted[\s\S]*use pnpm/);
  app.model.script({ text: ['Third try', gate()] });
  await say(page, 'again');
  await button(steers(page).first(), 'Reuse').click();
  await holds(page, 'do not deploy');
  expect(await kindOfSteer(page).inputValue()).toBe('instruction');
});

test('a steer whose receipt comes back dropped, with no words, can be used again', async () => {
  const { session, page } = await watchBusy();
  await page.route('**/events?*', (route) => route.abort());
  await page.reload();
  await page.route('**/steer', async (route) => {
    await route.fetch();
    await session.ok('POST', '/interrupt', {});
    await route.fulfill({ response: await route.fetch() });
  });
  await say(page, 'use pnpm');
  await shows(steers(page), /Not delivered[\s\S]*use pnpm/);
  await page.unrouteAll({ behavior: 'ignoreErrors' });
  await page.reload();
  await button(steers(page), 'Reuse').click();
  await holds(page, 'use pnpm');
});

test('where the browser refuses storage, the page still sends, and says to keep it open', async () => {
  const app = await start();
  const page = await open(app, await app.session());
  await page.addInitScript(() => Object.defineProperty(window, 'indexedDB', { value: undefined }));
  await page.reload();
  await page.route('**/turns', (route) => route.abort());
  await box(page).fill('go');
  await box(page).press('Enter');
  await shows(unsent(page), 'keep the page open');
  await page.unrouteAll();
  await shows(page.locator('.row.end'), 'Completed');
});
