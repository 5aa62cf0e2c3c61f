import { expect, test } from 'vitest';
import { gate } from '../support/gate.ts';
import { start } from '../support/harness.ts';
import { markersOf } from '../support/prompt.ts';
import { bash } from '../support/tools.ts';
import {
  box,
  button,
  hasRows,
  holds,
  kindOfSteer,
  open,
  PHONE,
  say,
  setHidden,
  shows,
  steers,
  storedWords,
  watchBusy,
} from './browser.ts';

test('a steer waits beside live output, then is drawn where it landed', async () => {
  const { app, page, run, finish } = await watchBusy();
  run.context.output('\x1b[32mfetching\x1b[0m 10%\rfetching 50%\n');
  await shows(page.locator('.output'), /^fetching 50%$/);
  await say(page, 'use pnpm');
  await shows(steers(page), /Pending[\s\S]*use pnpm/);
  await hasRows(page, 'prompt', 'reply', 'call', 'steer', 'upcoming');

  await finish();
  await hasRows(page, 'prompt', 'reply', 'call', 'steer', 'reply', 'end');
  await shows(steers(page), /Delivered at step 2[\s\S]*use pnpm/);
  expect(markersOf(app.model.last)).toEqual([{ intent: 'instruction', text: 'use pnpm' }]);
});

test('after a reload only a kept steer has its words, until it is forgotten', async () => {
  const { page, finish } = await watchBusy();
  await say(page, 'just this once');
  await page.getByLabel('Keep for later turns').check();
  await say(page, 'never touch production');
  await finish();
  await expect.poll(() => storedWords(page)).toBe('[]');
  await page.reload();
  await hasRows(page, 'prompt', 'reply', 'call', 'steer', 'steer', 'reply', 'end');
  await shows(steers(page).first(), 'Its words were not kept');
  await shows(steers(page).last(), /never touch production\s+Kept for later turns/);
  await button(page, 'Forget').click();
  await shows(steers(page).last(), 'Its words were not kept');
});

test('a pending steer can be edited by keyboard or retracted, and the model gets what is left', async () => {
  const { app, page, finish } = await watchBusy();
  await say(page, 'never mind');
  await say(page, 'use yarn');
  await shows(steers(page).nth(1), 'use yarn');
  await box(page).press('ArrowUp');
  await holds(page, 'use yarn');
  await say(page, 'use pnpm');
  await shows(steers(page).last(), 'use pnpm');
  await button(steers(page).first(), 'Retract').click();
  await shows(steers(page).first(), 'Retracted');
  await finish();
  expect(markersOf(app.model.last)).toEqual([{ intent: 'instruction', text: 'use pnpm' }]);
});

test('an edit that is overtaken by delivery stays in the box, with what was there before', async () => {
  const { page, finish } = await watchBusy();
  await say(page, 'use yarn');
  await box(page).fill('half a thought');
  await button(page, 'Edit').click();
  await holds(page, 'use yarn');
  await box(page).fill('use pnpm');
  await finish();
  await shows(page.getByRole('alert'), 'no longer pending');
  await holds(page, 'half a thought\nuse pnpm');
});

test('a constraint skips the calls that have not started', async () => {
  const { app, page, finish } = await watchBusy({ others: [bash('touch late')] });
  await kindOfSteer(page).selectOption('constraint');
  await say(page, 'write nothing');
  await finish();
  await shows(page.locator('.phase').last(), 'Skipped');
  expect(markersOf(app.model.last)).toEqual([{ intent: 'constraint', text: 'write nothing' }]);
});

test('a correction cuts a streaming reply, and is drawn once although it is also a message', async () => {
  const app = await start();
  const page = await open(app, await app.session());
  app.model.script({ text: ['I will use **Python**', gate()] }, { text: 'Rust it is.' });
  await say(page, 'write a parser');
  await shows(page.locator('.reply strong'), 'Python');
  await kindOfSteer(page).selectOption('correction');
  await say(page, 'no, Rust');
  await hasRows(page, 'prompt', 'reply', 'steer', 'reply', 'end');
  await page.reload();
  await hasRows(page, 'prompt', 'reply', 'steer', 'reply', 'end');
  await shows(steers(page), /Delivered[\s\S]*no, Rust/);
});

test('a queued turn waits, and a cancelled one gives its words back, after a reload too', async () => {
  const { session, page, finish } = await watchBusy();
  await say(page, 'then test it', 'Alt+Enter');
  await box(page).fill('then ship it');
  await button(page, 'Queue').click();
  await holds(page, '');
  await hasRows(page, 'prompt', 'reply', 'call', 'upcoming', 'queued', 'queued');
  await page.reload();
  await shows(page.locator('.queued').last(), 'then ship it');
  await button(page.locator('.queued').last(), 'Cancel').click();
  await holds(page, 'then ship it');
  await finish();
  expect((await session.idle()).map((turn) => turn.status)).toEqual(['completed', 'completed', 'cancelled']);
  await hasRows(page, 'prompt', 'reply', 'call', 'reply', 'end', 'prompt', 'reply', 'end');
});

test('a turn can be paused, resumed and interrupted, and a dropped steer can be reused', async () => {
  const { session, page } = await watchBusy();
  await button(page, 'Pause').click();
  await shows(page.locator('.session-header'), 'Paused');
  await button(page, 'Resume').click();
  await shows(page.locator('.session-header'), 'Running');
  await say(page, 'too late');
  await button(page, 'Interrupt').click();
  await shows(page.locator('.row.end'), 'Interrupted');
  await shows(steers(page), 'Not delivered: the turn was interrupted');
  await button(page, 'Reuse').click();
  await holds(page, 'too late');
  expect((await session.get()).status).toBe('idle');
});

test('an approval shows the whole command, hidden characters too, and can be given or refused', async () => {
  const app = await start();
  const session = await app.session({ approval: ['bash'] });
  app.model.script({ tools: [bash('touch yes\n# \u202esecond line')] }, { tools: [bash('touch no')] });
  await session.run();
  const page = await open(app, session);
  await shows(page.locator('.input'), 'touch yes\n# \\u{202e}second line');
  await button(page, 'Approve').click();
  await shows(page.locator('.input'), 'touch no');
  await page.getByLabel('Reason for denying').fill('not today');
  await button(page, 'Deny').click();
  await shows(page.locator('.row.end'), 'Completed');
  expect(await page.locator('.phase').allInnerTexts()).toEqual(['Done', 'Denied']);
  expect([session.has('yes'), session.has('no')]).toEqual([true, false]);
  expect(JSON.stringify(app.model.last.last)).toContain('not today');
});

test('a constraint is kept for later turns unless the box is unticked', async () => {
  const { session, page } = await watchBusy();
  await kindOfSteer(page).selectOption('constraint');
  await say(page, 'never touch production');
  await kindOfSteer(page).selectOption('constraint');
  await page.getByLabel('Keep for later turns').uncheck();
  await say(page, 'no tests for now');
  await say(page, 'a note');
  expect((await session.list('/steers')).map(({ persist }) => persist)).toEqual([true, false, false]);
});

test('a steer that is on its way to the model says so, and can no longer be changed', async () => {
  const { app, session, page, release } = await watchBusy();
  await say(page, 'use pnpm');
  const answer = gate();
  app.model.script({ before: answer, text: 'Noted.' });
  release();
  for (const viewer of [page, await open(app, session, PHONE)]) {
    await shows(steers(viewer), 'Sending');
    expect(await steers(viewer).getByRole('button').count()).toBe(0);
  }
  answer.open();
  await shows(steers(page), 'Delivered');
});

test('a forgotten steer leaves every page, one that was in the background too', async () => {
  const { app, session, page, finish } = await watchBusy();
  await session.note('the password is swordfish', { persist: true });
  await finish();
  const [watching, away] = [await open(app, session), await open(app, session, PHONE)];
  await shows(steers(away), 'swordfish');
  await setHidden(away, true);
  await button(page, 'Forget').click();
  await shows(steers(watching), 'Its words were not kept');
  await setHidden(away, false);
  await shows(steers(away), 'Its words were not kept');
});
