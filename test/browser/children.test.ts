import { expect, test } from 'vitest';
import { delegate } from '../support/delegate.ts';
import { start } from '../support/harness.ts';
import { box, hasPhases, open, overflows, PHONE, say, shows, steers } from './browser.ts';

const card = (page, title: string) => page.locator('.tool', { has: page.getByRole('button', { name: title }) });

async function setUp() {
  // With no room for a job, a steer stays pending in a child until its tool has finished.
  const app = await start({ maxJobs: 0 });
  const session = await app.session();
  const working = (text: string) => ({ text, tools: [app.hold.call()] });
  delegate(app, { One: working('Reading <b>the docs'), Two: working('Running the tests') });
  return { app, session };
}

test('children show under their calls as they work, each with its own receipt for a steer', async () => {
  const { app, session } = await setUp();
  const page = await open(app, session);
  await session.start();
  await shows(card(page, 'One'), /Reading <b>the docs\s+hold/);
  await shows(card(page, 'Two'), 'Running the tests');
  await app.hold.started(2);
  await say(page, 'use pnpm');
  const receipts = async () => (await page.locator('.relay').allInnerTexts()).sort();
  await expect.poll(receipts).toEqual(['Pending use pnpm', 'Pending use pnpm']);
  (await app.hold.started(1)).finish();
  await expect.poll(receipts).toEqual(['Delivered use pnpm', 'Pending use pnpm']);
  await page.reload();
  await expect.poll(receipts).toEqual(['Delivered use pnpm', 'Pending use pnpm']);
  await shows(steers(page), 'reached 1 of 2 sub-agents');
});

test.each(['the operator', 'a link'])('%s can open a child, steer it alone, and go back', async (who) => {
  const { app, session } = await setUp();
  await session.start();
  const held = await Promise.all([app.hold.started(1), app.hold.started(2)]);
  const link = await session.ok('POST', '/tokens', { scopes: ['steer'] }, 201);
  const page = await open(app, session, { ...PHONE, token: who === 'a link' ? link.token : app.token });
  await shows(card(page, 'Two'), 'Running the tests');
  expect(await overflows(page)).toBe(false);
  await card(page, 'Two').getByRole('link', { name: 'Open and steer' }).tap();
  await shows(page.locator('.prompt'), 'Do Two.');
  await page.reload();
  await hasPhases(page, 'Running');
  expect(await page.getByText('made this call').count()).toBe(0);
  await box(page).fill('only the fast ones');
  await page.locator('.composer [type=submit]').tap();
  await shows(steers(page), 'Pending');
  for (const { finish } of held) finish();
  await shows(steers(page), 'Delivered');
  await shows(page.locator('.composer'), 'This sub-agent has ended');
  await page.getByRole('link', { name: 'Main session', exact: true }).tap();
  await hasPhases(page, 'Done', 'Done');
  expect(await session.list('/steers')).toEqual([]);
});
