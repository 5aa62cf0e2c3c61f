import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { start } from '../support/harness.ts';
import { markersOf } from '../support/prompt.ts';
import { bash } from '../support/tools.ts';
import {
  button,
  diffLines,
  hasPhases,
  hasRows,
  isGone,
  newTab,
  open,
  overflows,
  PHONE,
  shows,
  steers,
} from './browser.ts';

const step = (page, number: number) => page.getByRole('group', { name: `Step ${number}` });
const dialog = (page) => page.getByRole('dialog');
const listed = (page, name: string) => page.getByRole('region', { name }).getByRole('listitem').allInnerTexts();
const files = (page) => async () =>
  (await dialog(page).locator('summary').allInnerTexts()).map((line) => line.replace(/\s+/g, ' ').trim());
const contentOf = ({ workdir }, name: string) => fs.readFileSync(path.join(workdir, name), 'utf8');

async function setUp(...commands: string[]) {
  const app = await start();
  const session = await app.session({ checkpoints: true });
  session.write('list.txt', 'one\n<i>two\nthree\n');
  session.write('notes.txt', 'keep me\n');
  app.model.script(...commands.map((command) => ({ tools: [bash(command)] })));
  return { app, session };
}

test('Changes shows what commands did to a step, a turn and the session, with deletions and moves', async () => {
  const { app, session } = await setUp(
    "sed -i 's/<i>two/<b>2/' list.txt; mkdir node_modules .git; touch node_modules/a .git/b",
    String.raw`mv notes.txt 'old "notes".txt'; rm list.txt; printf '\0\1' > $'a\nb.bin'`,
  );
  await session.run();
  app.model.script({ tools: [bash('echo new > later.txt')] });
  await session.run();
  const page = await open(app, session);
  await button(step(page, 1).first(), 'Changes').click();
  await expect.poll(files(page)).toEqual(['modified list.txt +1 −1']);
  expect(await diffLines(page)).toEqual(['span one', 'del <i>two', 'ins <b>2', 'span three']);
  await page.keyboard.press('Escape');

  const ofTurn = ['added a\\nb.bin', 'deleted list.txt +0 −3', 'moved notes.txt → old "notes".txt'];
  await button(page.locator('.row.end').first(), 'Changes').click();
  await expect.poll(files(page)).toEqual(ofTurn);
  await shows(dialog(page), 'It is not text.');
  expect(await dialog(page).innerText()).not.toMatch(/node_modules|\.git/);
  await page.keyboard.press('Escape');
  await button(page, 'All changes').click();
  await expect.poll(files(page)).toEqual(ofTurn.toSpliced(1, 0, 'added later.txt +1 −0'));
});

test('an undo shows what will go back and what conflicts, starts a turn with its message, and can be undone', async () => {
  const { app, session } = await setUp('echo first > first.txt', 'rm notes.txt; echo four >> list.txt');
  await session.run();
  session.write('list.txt', 'mine\n');
  const page = await open(app, session, PHONE);
  await button(step(page, 2), 'Undo from here').tap();
  await expect.poll(() => listed(page, 'Will go back')).toEqual(['notes.txt']);
  expect(await listed(page, 'Will stay')).toEqual(['list.txt']);
  expect([session.has('notes.txt'), await overflows(page)]).toEqual([false, false]);
  await page.getByLabel('Tell the agent').fill('Keep the notes');
  await button(page, 'Undo').tap();
  await shows(page.locator('.row.notice'), 'Put back: notes.txt. Left in conflict: list.txt.');
  await hasRows(page, 'prompt', 'call', 'call', 'reply', 'end', 'notice', 'prompt', 'reply', 'end');
  await shows(page.locator('.prompt').last(), 'Keep the notes');
  expect(['first.txt', 'notes.txt', 'list.txt'].map((name) => contentOf(session, name))).toEqual([
    'first\n',
    'keep me\n',
    'mine\n',
  ]);

  // A tab that did not see the rewind finds it too.
  const other = await newTab(page, `${app.url}/#session=${session.id}&token=${app.token}`);
  await button(other, 'All changes').tap();
  await expect.poll(files(other)).toEqual(['added first.txt +1 −0', 'modified list.txt +1 −0']);
  await button(dialog(other), 'Undo this').tap();
  await expect.poll(files(other)).toContain('deleted notes.txt +0 −1');
  expect(session.has('notes.txt')).toBe(false);
});

test('during a turn an undo is a steer, which kills the call and takes its changes back too', async () => {
  const { app, session } = await setUp('echo four >> list.txt', 'rm notes.txt; echo removed; sleep 600');
  const page = await open(app, session);
  await session.start();
  await shows(page.locator('.output').last(), 'removed');
  await button(step(page, 2), 'Changes').click();
  await button(dialog(page), 'Undo from here').click();
  await page.getByLabel('Tell the agent').fill('Keep the notes');
  await shows(dialog(page), 'Running calls are stopped');
  await button(page, 'Undo and steer').dblclick();
  await shows(page.locator('.row.end'), 'Completed');
  await hasPhases(page, 'Done', 'Interrupted');
  expect(markersOf(app.model.last)).toMatchObject([{ intent: 'redirect', text: 'Keep the notes' }]);
  expect([contentOf(session, 'notes.txt'), contentOf(session, 'list.txt')]).toEqual([
    'keep me\n',
    'one\n<i>two\nthree\nfour\n',
  ]);
  await isGone(page.locator('.row.notice'));

  await page.reload();
  await shows(steers(page), 'Put back: notes.txt.');
  await button(steers(page), 'Undo this').click();
  await expect.poll(() => session.has('notes.txt')).toBe(false);
});

test('a step keeps its number when the start of its turn is not loaded', async () => {
  const { app, session } = await setUp(...Array.from({ length: 32 }, (_, n) => `touch ${n + 1}`));
  await session.run();
  const page = await open(app, session);
  await button(step(page, 31), 'Undo from here').click();
  await expect.poll(() => listed(page, 'Will go back')).toEqual(['31', '32']);
  expect(
    await step(page, 1)
      .filter({ hasText: /Step 1\D/ })
      .count(),
  ).toBe(0);
});

test("an earlier turn's undo waits for the running turn, and a token without files is offered none", async () => {
  const { app, session } = await setUp('rm notes.txt');
  await session.run();
  const { finish } = await session.busy();
  const { token } = await session.ok('POST', '/tokens', { scopes: ['steer'] }, 201);
  const guest = await open(app, session, { token });
  await hasPhases(guest, 'Done', 'Running');
  expect(await guest.getByRole('button', { name: /changes|undo/i }).count()).toBe(0);

  const page = await open(app, session);
  await button(step(page, 1).first(), 'Undo from here').click();
  await shows(dialog(page), /notes.txt[\s\S]*has to wait/);
  expect(await button(page, 'Undo').isDisabled()).toBe(true);
  await finish();
  await button(page, 'Undo').click();
  await expect.poll(() => session.has('notes.txt')).toBe(true);
  await shows(page.locator(':focus'), 'Undo from here');
});

test('a patch that is too large as a whole is read a file at a time, and a long one in parts', async () => {
  const { app, session } = await setUp('seq 2500 > long.txt; echo short > short.txt');
  await session.run();
  const page = await open(app, session);
  const refusal = { status: 413, json: { code: 'too_large', detail: 'The patch is too large.' } };
  await page.route(/\/diff$/, (route) => route.fulfill(refusal));
  await button(page, 'All changes').click();
  await dialog(page).getByText('long.txt').click();
  await expect.poll(() => page.locator('.diff ins').count()).toBe(2000);
  await button(page, 'Show more lines').click();
  await expect.poll(() => page.locator('.diff ins').count()).toBe(2500);
});
