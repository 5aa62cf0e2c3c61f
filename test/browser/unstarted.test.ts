import { expect, test } from 'vitest';
import { gate } from '../support/gate.ts';
import { start } from '../support/harness.ts';
import {
  button,
  hasRows,
  holds,
  isGone,
  open,
  PHONE,
  say,
  shows,
  steers,
  unsent,
  visit,
  watchBusy,
} from './browser.ts';

const checking = (pre_turn) => start({ maxJobs: 0, plugins: [{ name: 'quota', hooks: { pre_turn } }] });

test('a prompt shows while a plugin checks it, and can be used again once it is blocked, after a reload too', async () => {
  const verdict = gate();
  const app = await checking(() => verdict.then(() => ({ block: 'No credit' })));
  const page = await visit(`${app.url}/#token=${app.token}`, PHONE);
  await page.getByLabel('First prompt').fill('a careful prompt');
  await button(page, 'Start').click();
  await shows(page.locator('.transcript .upcoming'), 'Starting');
  await shows(unsent(page), /Sent[\s\S]*a careful prompt/);
  verdict.open();
  await shows(page.locator('.transcript .end'), /Blocked[\s\S]*No credit/);
  await page.reload();
  await shows(unsent(page), /Not delivered: it was blocked[\s\S]*a careful prompt/);
  await button(page, 'Reuse').click();
  await holds(page, 'a careful prompt');
  await isGone(unsent(page));
  expect(await app.wrap((await app.list('/sessions'))[0]).list('/turns')).toHaveLength(1);
});

test("a steer that became a blocked turn can be used again, and the plugin's failure shows with that turn", async () => {
  const app = await checking(({ user_message }) => (user_message === 'go' ? undefined : Promise.reject(new Error())));
  const session = await app.session({ tools: [] });
  await session.run('go');
  const { token } = await session.ok('POST', '/tokens', { scopes: ['steer'] }, 201);
  const page = await open(app, session, { token });
  await say(page, 'and the docs');
  await hasRows(page, 'prompt', 'reply', 'end', 'steer', 'notice', 'end');
  await button(steers(page), 'Reuse').click();
  await holds(page, 'and the docs');
});

test('a queued prompt keeps its words when the answer to Cancel is lost', async () => {
  const { page } = await watchBusy();
  await say(page, 'then deploy', 'Alt+Enter');
  await page.route('**/turns/*', (route) => route.fetch().then(() => route.abort()));
  await button(page, 'Cancel').click();
  await shows(unsent(page), /Not delivered: it was cancelled[\s\S]*then deploy/);
  await button(page, 'Reuse').click();
  await holds(page, 'then deploy');
  await page.unrouteAll({ behavior: 'ignoreErrors' });
});
