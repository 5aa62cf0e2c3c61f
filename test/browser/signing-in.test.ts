import { expect, test } from 'vitest';
import { start } from '../support/harness.ts';
import {
  box,
  button,
  holds,
  isGone,
  newTab,
  open,
  overPlainHttp,
  PHONE,
  shows,
  storedWords,
  visit,
} from './browser.ts';

async function withLink() {
  const app = await start({ sandbox: 'off' });
  const session = await app.session({ title: 'Nightly build' });
  const { id, token } = await session.ok('POST', '/tokens', { scopes: ['steer'] }, 201);
  const revoke = () => session.call('DELETE', `/tokens/${id}`);
  return { app, session, revoke, link: `${app.url}/#session=${session.id}&token=${token}` };
}

const heading = (page) => page.getByRole('heading', { level: 1 });

test('a phone whose link has ended is told so, and keeps what it had typed', async () => {
  const { link, revoke } = await withLink();
  const phone = await visit(link, PHONE);
  await box(phone).fill('half a thought');
  await revoke();
  await shows(phone.getByRole('main'), /This link has ended[\s\S]*half a thought/);
  await phone.reload();
  await shows(heading(phone), 'This link has ended');
  await shows(heading(await visit(link, PHONE)), 'This link has ended');
  await button(phone, 'Sign in with a token').tap();
  await shows(heading(phone), 'Sign in');
});

test("a phone's second tab opens its session, until it signs out", async () => {
  const { app, link } = await withLink();
  const phone = await visit(link, PHONE);
  await box(phone).waitFor();
  for (const url of [phone.url(), app.url]) await shows(heading(await newTab(phone, url)), 'Nightly build');
  await button(phone, 'Sign out').press('Enter');
  await button(phone, 'Forget link').press('Enter');
  await shows(heading(phone), 'Sign in');
  await shows(heading(await newTab(phone, app.url)), 'Sign in');
});

test('a phone with two links shows the session that its address names', async () => {
  const { app, link } = await withLink();
  const other = await app.session({ title: 'Release' });
  const { token } = await other.ok('POST', '/tokens', { scopes: ['read'] }, 201);
  const phone = await visit(link, PHONE);
  await shows(heading(phone), 'Nightly build');
  await phone.goto(`${app.url}/#session=${other.id}&token=${token}`);
  await shows(heading(phone), 'Release');
  await phone.goBack();
  await shows(heading(phone), 'Nightly build');
});

test('a phone that loads during an outage waits, and opens its session by itself', async () => {
  const { link } = await withLink();
  const phone = await visit(link, PHONE);
  await box(phone).waitFor();
  await phone.route(/\/(whoami|messages)/, (route) => route.fulfill({ status: 502, body: 'Bad gateway' }));
  await phone.reload();
  await shows(phone.getByRole('main'), /Connecting[\s\S]*HTTP 502/);
  await phone.route('**/whoami', (route) => route.continue());
  await shows(phone.getByRole('main'), 'Reconnecting');
  await phone.unrouteAll();
  await shows(heading(phone), 'Nightly build');
  await isGone(phone.locator('.banner'));
});

test("a link opened in the operator's tab has a way back, whether or not it still works", async () => {
  const { app, session, link, revoke } = await withLink();
  const page = await open(app, session);
  await box(page).fill('half a thought');
  for (const next of [revoke, () => undefined]) {
    await page.goto(link);
    await button(page, 'Leave link').click();
    await button(page, 'Hand off').waitFor();
    await holds(page, 'half a thought');
    await next();
  }
});

test('a forgotten link is gone from every tab, with its draft, and no reload brings it back', async () => {
  const { link } = await withLink();
  const phone = await visit(overPlainHttp(link), PHONE);
  await box(phone).fill('half a thought');
  const other = await newTab(phone, overPlainHttp(link));
  await holds(other, 'half a thought');
  await button(phone, 'Sign out').press('Enter');
  await button(phone, 'Forget link').press('Enter');
  await shows(heading(other), 'Sign in');
  await expect.poll(() => storedWords(phone)).toBe('[]');
  for (const tab of [other, phone]) {
    await tab.reload();
    await shows(heading(tab), 'Sign in');
  }
});

test("a link opened in the operator's browser is for its own tab alone", async () => {
  const { app, session, link } = await withLink();
  const page = await open(app, session);
  const linked = await newTab(page, link);
  await button(linked, 'Leave link').waitFor();
  expect(await page.evaluate(() => localStorage.length)).toBe(0);
  await page.reload();
  for (const tab of [page, await newTab(page, app.url)]) await tab.getByRole('link', { name: 'New session' }).waitFor();
  await linked.reload();
  await button(linked, 'Leave link').click();
  await button(linked, 'Hand off').waitFor();
});

test('Ctrl-click opens a session under the sign-in of its tab, which is on no disk', async () => {
  const { app } = await withLink();
  const { token } = await app.ok('POST', '/tokens', {}, 201);
  const watcher = await visit(`${app.url}/#token=${token}`);
  await watcher.getByRole('searchbox').click();
  const page = await newTab(watcher, `${app.url}/#token=${app.token}`);
  const opening = page.context().waitForEvent('page');
  await page.getByRole('link', { name: 'Nightly build' }).click({ modifiers: ['ControlOrMeta'] });
  await button(await opening, 'Hand off').waitFor();
  expect(await page.evaluate(() => localStorage.length)).toBe(0);
});

test('signing out leaves no draft, token or title behind, in any tab', async () => {
  const { app, session } = await withLink();
  const page = await open(app, session);
  await box(page).fill('half a thought');
  await expect.poll(() => page.title()).toBe('Nightly build');
  const other = await newTab(page, page.url());
  await holds(other, 'half a thought');
  await button(page, 'Sign out').click();
  for (const tab of [page, other]) {
    await shows(heading(tab), 'Sign in');
    await expect.poll(() => tab.title()).toBe('Midturn');
    expect(await tab.evaluate(() => [sessionStorage.length, localStorage.length])).toEqual([0, 0]);
  }
  expect(page.url()).not.toContain(session.id);
  await expect.poll(() => storedWords(page)).toBe('[]');
});

test("an owner's token lists, makes, renames and deletes that owner's sessions alone", async () => {
  const app = await start({ sandbox: 'off' });
  await app.session({ title: 'Private' });
  const grant = { owner: 'customer-1', scopes: ['sessions', 'turns', 'steer'], session: { max_steps: 7 } };
  const page = await visit(`${app.url}/#token=${(await app.ok('POST', '/tokens', grant, 201)).token}`);
  await shows(page.getByRole('navigation'), 'No sessions yet');
  await page.getByLabel('First prompt').fill('tidy up');
  await button(page, 'Start').click();
  await shows(page.locator('.transcript .end'), 'Completed');
  expect((await app.list('/sessions'))[0]).toMatchObject({
    title: 'tidy up',
    owner: 'customer-1',
    max_steps: 7,
    questions: false,
  });

  await button(page, 'Settings').click();
  expect(await page.locator('body').innerText()).not.toMatch(/Private|Hand off|Compact|Token budget/);
  await page.getByLabel('Title', { exact: true }).fill('Tidied');
  await button(page, 'Save').click();
  await shows(page.getByRole('navigation'), 'Tidied');
  await button(page, 'Settings').click();
  await button(page, 'Delete session').click();
  await button(page, 'Delete for good').click();
  await shows(page.getByRole('navigation'), 'No sessions yet');
});
