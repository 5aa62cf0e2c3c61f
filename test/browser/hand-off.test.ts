import fs from 'node:fs';
import path from 'node:path';
import { encode } from 'uqr';
import { expect, test } from 'vitest';
import { prepare, start } from '../support/harness.ts';
import { markersOf } from '../support/prompt.ts';
import { bash } from '../support/tools.ts';
import { box, button, isGone, open, overflows, PHONE, shows, steers, visit } from './browser.ts';

async function makeLink(page) {
  await button(page, 'Hand off').click();
  await page.getByLabel('Label').fill('The train');
  await button(page, 'Make link').click();
  return page.locator('.ticket pre');
}

test('a link lets a phone steer that session alone, until it is revoked from any browser', async () => {
  const app = await start({ sandbox: 'off', maxJobs: 0 });
  const [session] = [await app.session({ title: 'Mine' }), await app.session({ title: 'Private' })];
  const { finish } = await session.busy();
  const desk = await open(app, session);
  const link = await (await makeLink(desk)).innerText();
  expect(link).toMatch(`${app.url}/#session=${session.id}&token=`);
  expect(link).not.toContain(app.token);

  const phone = await visit(link, PHONE);
  await box(phone).fill('from the train');
  expect(phone.url()).toBe(`${app.url}/#session=${session.id}`);
  expect(await phone.locator('body').innerText()).not.toMatch(/Private|Queue|Hand off/);
  expect(await overflows(phone)).toBe(false);
  await button(phone, 'Steer').tap();
  await shows(steers(desk), 'from the train');
  await finish();
  expect(markersOf(app.model.last)).toEqual([{ intent: 'instruction', text: 'from the train' }]);
  await box(phone).fill('and then this');
  await button(phone, 'Send').press('Enter');
  await shows(desk.locator('.prompt').last(), 'and then this');

  const elsewhere = await open(app, session);
  await button(elsewhere, 'Hand off').click();
  await shows(elsewhere.getByRole('dialog'), 'start a turn if none is running');
  await shows(elsewhere.getByRole('list', { name: 'Links' }), /The train read, steer until/);
  await button(elsewhere, 'Revoke').click();
  await isGone(button(elsewhere, 'Revoke'));
  await shows(phone.getByRole('alert'), 'revoked');
});

test('it warns that a phone cannot reach loopback, and the code follows the address that is given', async () => {
  const app = await start({ sandbox: 'off' });
  const page = await open(app, await app.session());
  const link = await makeLink(page);
  await shows(page.getByRole('dialog'), 'A phone cannot reach this address');
  await page.getByLabel('as the phone sees it').fill('https://agents.example.com/midturn');
  await shows(link, 'https://agents.example.com/midturn/#session=');
  expect(await page.getByRole('dialog').innerText()).not.toContain('cannot reach');

  const { data } = encode(await link.innerText(), { ecc: 'M', border: 4 });
  const drawn = await page
    .locator('.qr path')
    .evaluate(
      (path, rows) => rows.map((row, y) => row.map((_, x) => path.isPointInFill({ x: x + 0.5, y: y + 0.5 }))),
      data,
    );
  expect(drawn).toEqual(data);
});

test('trying again after a lost answer leaves one link, and the links that were there before', async () => {
  const app = await start({ sandbox: 'off' });
  const session = await app.session();
  const earlier = await session.ok('POST', '/tokens', { scopes: ['read'], label: 'The train' }, 201);
  const page = await open(app, session);
  await page.route('**/tokens', (route) => route.fetch().then(() => route.abort()));
  const link = await makeLink(page);
  await shows(page.getByRole('alert'), 'Cannot reach');
  await page.unrouteAll();
  await button(page, 'Make link').press('Enter');
  await box(await visit(await link.innerText(), PHONE)).waitFor();
  const links = await session.list('/tokens');
  expect(links).toHaveLength(2);
  expect(links.map(({ id }) => id)).toContain(earlier.id);
});

test('without a sandbox it explains the refusal, and still makes a link that watches', async () => {
  const app = await prepare();
  // With nothing on its PATH the server finds no bubblewrap.
  fs.mkdirSync(path.join(app.dir, 'empty'));
  await app.spawn({ PATH: path.join(app.dir, 'empty') });
  const page = await open(app, await app.session());
  const link = await makeLink(page);
  await shows(page.getByRole('alert'), /no sandbox.*MIDTURN_SANDBOX=off/);
  await page.getByLabel('Steer, pause and interrupt').uncheck();
  await button(page, 'Make link').click();
  await shows(link, '&token=');
});

test.for([
  [['read'], []],
  [['approve'], ['Approve', 'Deny']],
  [['turns'], ['Queue']],
  [['steer'], ['Edit', 'Retract', 'Pause', 'Interrupt', 'Steer']],
])('a token with %j is offered only %j', async ([scopes, offered]) => {
  const app = await start({ sandbox: 'off' });
  const session = await app.session({ approval: ['bash'] });
  app.model.script({ tools: [bash('true')] });
  await session.run();
  await session.note('careful');
  const { token } = await session.ok('POST', '/tokens', { scopes }, 201);
  const page = await open(app, session, { token });
  await shows(page.locator('.phase'), 'Needs approval');
  expect(await page.locator('button:not(header.session-header *, .attach, .tool > button)').allInnerTexts()).toEqual(
    offered,
  );
});

test('a server-wide token lists and watches sessions, and is offered no way to change them', async () => {
  const app = await start();
  await app.session({ title: 'Nightly build' });
  const { token } = await app.ok('POST', '/tokens', {}, 201);
  const page = await visit(`${app.url}/#token=${token}`);
  await page.getByRole('link', { name: 'Nightly build' }).click();
  await shows(page.locator('.composer'), 'You can watch, but not steer');
  expect(
    await page
      .getByRole('main')
      .getByRole('button', { name: /^(?!Notify me)/ })
      .count(),
  ).toBe(0);
});
