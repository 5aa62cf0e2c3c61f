import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { start } from '../support/harness.ts';
import { bash } from '../support/tools.ts';
import { button, hasPhases, isGone, open, PHONE, say, setHidden, shows, unsent, visit } from './browser.ts';

const titlesOn = (page) => page.locator('nav li strong');

test('a new session keeps all its options through a reload, and is made once though an answer is lost', async () => {
  const app = await start();
  const workdir = path.join(app.dir, 'project');
  fs.mkdirSync(workdir);
  const page = await visit(`${app.url}/#token=${app.token}`, PHONE);
  await page.getByLabel('First prompt').fill('tidy up');
  await page.getByText('Folder, approvals and model').click();
  await page.getByLabel('Folder to work in').fill(workdir);
  await page.getByLabel('Ask before running').check();
  await page.getByLabel('Instructions').fill('Be brief.');
  await page.getByLabel('Model').fill('claude-other');
  await page.getByLabel('Token budget').fill('50,000');
  await page.reload();
  await page.getByLabel('Ask before running').waitFor();

  await page.route('**/sessions', (route) => route.fetch().then(() => route.abort()));
  await button(page, 'Start').click();
  await shows(page.getByRole('alert'), 'Cannot reach');
  await page.unrouteAll();
  await page.reload();
  app.model.script({ tools: [bash('touch made')] });
  await button(page, 'Start').click();
  await hasPhases(page, 'Needs approval');
  expect(await app.list('/sessions')).toMatchObject([
    {
      workdir,
      instructions: 'Be brief.',
      model: 'claude-other',
      token_budget: 50_000,
    },
  ]);
});

test('Settings saves only what was changed in it', async () => {
  const app = await start();
  const session = await app.session();
  const page = await open(app, session);
  await button(page, 'Settings').click();
  await page.getByLabel('Title', { exact: true }).fill('Renamed');
  await session.ok('PATCH', '', { approval: ['bash'], model: 'claude-other' });
  await button(page, 'Save').click();
  await isGone(page.getByRole('dialog'));
  expect(await session.get()).toMatchObject({ title: 'Renamed', approval: ['bash'], model: 'claude-other' });

  await button(page, 'Settings').click();
  await page.getByLabel('write').check();
  await session.ok('PATCH', '', { approval: ['bash', 'edit'] });
  await button(page, 'Save').click();
  await isGone(page.getByRole('dialog'));
  expect((await session.get()).approval).toEqual(['bash', 'edit', 'write']);
});

test('a budget that runs out ends the turn and refuses the next, until it is raised', async () => {
  const app = await start();
  const page = await open(app, await app.session({ token_budget: 10 }));
  app.model.script({ tools: [app.hold.returns('done')] });
  await say(page, 'go');
  await shows(page.locator('.row.end'), 'Ran out of its token budget');
  await shows(page.locator('.budget'), /^0 tokens left/);
  await page.keyboard.type('go on\n');
  await shows(unsent(page), /Not sent.*budget/);

  await button(page, 'Settings').click();
  await page.getByLabel('Token budget').fill('');
  await button(page, 'Save').click();
  await button(page, 'Reuse').click();
  await button(page, 'Send').click();
  await shows(page.locator('.row.end').last(), 'Completed');
});

test('a session can be compacted, and forked where any turn ended', async () => {
  const app = await start();
  const session = await app.session();
  await session.run('one');
  await session.run('two');
  const page = await open(app, session);
  await button(page, 'Settings').click();
  await button(page, 'Compact').click();
  await shows(page.locator('.row.end').last(), /Completed\s+compaction/);

  await button(page, 'Fork').first().click();
  await expect.poll(() => page.locator('.transcript .prompt .words').allInnerTexts()).toEqual(['one']);
  await button(page, 'Settings').click();
  await shows(page.locator('.facts'), new RegExp(`Forked from\\s+${session.id}`));
});

test('the list puts those that wait for a person first, finds any by title, and keeps its place', async () => {
  const app = await start();
  const waiting = await app.session({ title: 'Old Deploy', approval: ['bash'] });
  app.model.script({ tools: [bash('true')] });
  await waiting.run();
  const oldest = await app.session({ title: 'old docs' });
  for (let n = 0; n < 70; n++) await app.session({ title: `Build ${n}` });
  const page = await visit(`${app.url}/#token=${app.token}`, PHONE);
  await shows(titlesOn(page).first(), 'Old Deploy');
  await button(page, 'Show older sessions').click();
  await shows(titlesOn(page).last(), 'old docs');

  await titlesOn(page).last().scrollIntoViewIfNeeded();
  const place = await titlesOn(page).last().boundingBox();
  await titlesOn(page).last().click();
  await setHidden(page, true);
  await expect.poll(() => app.gauge('open_streams')).toBe(0);
  await oldest.ok('PATCH', '', { title: 'old manual' });
  await setHidden(page, false);
  await page.getByRole('link', { name: 'All sessions' }).click();
  await shows(titlesOn(page).last(), 'old manual');
  expect(await titlesOn(page).last().boundingBox()).toEqual(place);

  await page.getByRole('searchbox').fill('OLD');
  await expect.poll(() => titlesOn(page).allInnerTexts()).toEqual(['Old Deploy', 'old manual']);
});

test('search finds a session by its id, and by its title however that is spelt in capitals', async () => {
  const app = await start();
  const [, untitled] = [await app.session({ title: 'Straße' }), await app.session()];
  const page = await visit(`${app.url}/#token=${app.token}`);
  const searches = {
    strasse: ['Straße'],
    [untitled.id]: [untitled.id],
    se: ['Straße'],
    [untitled.id.slice(-8)]: [untitled.id],
  };
  for (const [search, titles] of Object.entries(searches)) {
    await page.getByRole('searchbox').fill(search);
    await expect.poll(() => titlesOn(page).allInnerTexts()).toEqual(titles);
  }
});

test.for([
  ['its own copy of the files', 'Fork', false],
  ['shares this folder', 'Fork, same files', true],
])('Fork says "%s" when that is so, and the list tells the fork from its source', async ([effect, tag, isShared]) => {
  const app = await start();
  const workdir = path.join(app.dir, 'project');
  fs.mkdirSync(workdir);
  const session = await app.session({ title: 'Release', ...(isShared && { workdir }) });
  await session.run();
  const page = await open(app, session);
  await button(page, 'Settings').click();
  await shows(page.getByRole('dialog'), effect);
  await button(page.getByRole('dialog'), 'Fork').click();
  await expect.poll(() => page.locator('.session-header .fork').allInnerTexts()).toEqual([tag]);
  await expect.poll(() => page.locator('nav .fork').allInnerTexts()).toEqual([tag]);
  expect((await app.list('/sessions')).map((one) => one.workdir === session.workdir)).toEqual([isShared, true]);
});

test("a refused setting is explained in a person's words", async () => {
  const app = await start();
  const page = await open(app, await app.session());
  await button(page, 'Settings').click();
  await page.getByLabel('Title', { exact: true }).fill('long '.repeat(300));
  await page.getByLabel('Token budget').fill('9'.repeat(20));
  await button(page, 'Save').click();
  const words = 'Check the title: use at most 1000 characters. Check the token budget: that number is too large.';
  await expect.poll(() => page.getByRole('alert').allInnerTexts()).toEqual([words]);
});

test('the list does not grow with every session that is made while it is open', async () => {
  const app = await start();
  const page = await visit(`${app.url}/#token=${app.token}`);
  const titles = titlesOn(page);
  await shows(page.getByRole('navigation'), 'No sessions yet');
  await Promise.all(Array.from({ length: 55 }, () => app.session()));
  await app.session({ title: 'Newest' });
  await page.getByRole('link', { name: 'Newest' }).waitFor();
  expect(await titles.count()).toBe(50);
  await button(page, 'Show older sessions').click();
  await expect.poll(() => titles.count()).toBe(56);
});
