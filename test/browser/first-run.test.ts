import { expect, test } from 'vitest';
import { start, startProcess } from '../support/harness.ts';
import { box, button, isGone, open, say, shows, steers, storedWords, visit } from './browser.ts';

test('with no key, the printed link leads in one click to a demo turn that can be steered', async () => {
  const noKey = { ANTHROPIC_API_KEY: undefined, ANTHROPIC_BASE_URL: undefined };
  const app = await startProcess({ ...noKey, MIDTURN_DEMO_SECONDS: '8' });
  const page = await visit(`${app.url}/#token=${app.token}`);
  await button(page, 'Try a turn you can steer').click();
  await page.locator('.tool .output').waitFor();
  expect(page.url()).not.toContain(app.token);

  await page.keyboard.type('count in French');
  await page.keyboard.press('Enter');
  await shows(steers(page), 'Delivered');
  await shows(page.locator('.row.reply').last(), 'count in French');
});

test('without a token it asks for one, says when it is wrong, and remembers a good one until sign-out', async () => {
  const app = await start();
  const page = await visit(app.url);
  await shows(page.getByRole('main'), 'midturn token');
  await page.getByLabel('Token').fill('wrong');
  await page.keyboard.press('Enter');
  await shows(page.getByRole('alert'), 'does not accept that token');

  await page.getByLabel('Token').fill(` ${app.token} `);
  await page.keyboard.press('Enter');
  await button(page, 'Sign out').waitFor();
  await page.reload();
  await button(page, 'Sign out').click();
  await page.reload();
  await shows(page.getByRole('heading'), 'Sign in');
});

test('the list follows sessions as they are made, run, renamed and deleted elsewhere', async () => {
  const app = await start();
  const page = await visit(`${app.url}/#token=${app.token}`);
  const list = page.getByRole('navigation').getByRole('list');
  await shows(list, 'No sessions yet');
  const session = await app.session({ title: 'Nightly build' });
  await shows(list, /Nightly build\s+Idle/);
  const { finish } = await session.busy();
  await shows(list, /Nightly build\s+Running/);
  await finish();
  await session.ok('PATCH', '', { title: 'Weekly build' });
  await shows(list, /Weekly build\s+Idle/);
  await session.call('DELETE', '');
  await shows(list, 'No sessions yet');
});

test('a first prompt that is refused stays in its box, and makes one session once it is mended', async () => {
  const app = await start();
  const page = await visit(`${app.url}/#token=${app.token}`);
  await page.getByLabel('First prompt').fill('tidy up');
  await page.getByText('Folder, approvals and model').click();
  await page.getByLabel('Folder to work in').fill('not/absolute');
  await button(page, 'Start').click();
  await shows(page.getByRole('alert'), /^Check the folder: /);
  expect(await page.getByLabel('First prompt').inputValue()).toBe('tidy up');

  await page.getByLabel('Folder to work in').fill('');
  await isGone(page.getByRole('alert'));
  await page.getByLabel('Ask before running').check();
  await button(page, 'Start').click();
  await box(page).waitFor();
  expect(await app.list('/sessions')).toMatchObject([{ title: 'tidy up', approval: ['bash', 'write', 'edit'] }]);
});

test('a session shows its token and cache use, and can be renamed and deleted', async () => {
  const app = await start();
  const session = await app.session({ instructions: 'Be brief. '.repeat(3000) });
  const page = await open(app, session);
  await say(page, 'one');
  await page.getByText('Completed').waitFor();
  await say(page, 'two');
  await shows(page.locator('.usage'), /k in\s+14 out\s+[45]\d% cached/);

  await button(page, 'Settings').click();
  await page.getByLabel('Title', { exact: true }).fill('Renamed');
  await button(page, 'Save').click();
  await shows(page.getByRole('heading', { level: 1 }), 'Renamed');
  await box(page).fill('half a thought');
  await button(page, 'Settings').click();
  await button(page, 'Delete session').click();
  await button(page, 'Delete for good').click();
  await expect.poll(() => storedWords(page)).toBe('[]');
  await shows(page.getByRole('navigation'), 'No sessions yet');
});

test('by keyboard, the theme can be chosen and is remembered, and a slash returns to the box', async () => {
  const app = await start();
  const page = await open(app, await app.session(), { colorScheme: 'dark' });
  const paper = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const dark = await paper();
  await button(page, 'Theme: auto').press('Enter');
  await expect.poll(paper).not.toBe(dark);
  await page.keyboard.type('/a/b');
  expect(await box(page).inputValue()).toBe('a/b');
  await page.reload();
  await button(page, 'Theme: light').waitFor();
  expect(await paper()).not.toBe(dark);
});
