import type { Locator } from 'playwright-core';
import { expect, test } from 'vitest';
import { start } from '../support/harness.ts';
import { bash } from '../support/tools.ts';
import { box, button, hasPhases, hasRows, holds, open, PHONE, say, shows, watchBusy } from './browser.ts';

/**
 * A double click whose first half has taken effect before its second, which lands on the button that `next` gives.
 * A steer is sent after it, so whatever it asked for would have reached the server by the time this returns.
 */
async function doubleClick(first: Locator, next: () => Promise<Locator>) {
  const page = first.page();
  await first.click();
  await (await next()).hover();
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await say(page, 'a note');
}

const statusesOf = async (session) => (await session.list('/turns')).map(({ status }) => status);

test('a double click on Interrupt spares the queued turn', async () => {
  const { app, session, page } = await watchBusy();
  app.model.script({ tools: [app.hold.call()] });
  await session.start('next');
  await doubleClick(button(page, 'Interrupt'), async () => {
    await hasPhases(page, 'Interrupted', 'Running');
    return button(page, 'Interrupt');
  });
  expect(await statusesOf(session)).toEqual(['interrupted', 'running']);
});

test('a double click on Cancel cancels one turn, and on Pause does not resume', async () => {
  const { session, page } = await watchBusy();
  await session.start('second');
  await session.start('third');
  await doubleClick(button(page, 'Cancel').first(), async () => {
    await holds(page, 'second');
    await hasRows(page, 'prompt', 'reply', 'call', 'upcoming', 'queued');
    return button(page, 'Cancel');
  });
  await doubleClick(button(page, 'Pause'), async () => button(page, 'Resume'));
  expect(await statusesOf(session)).toEqual(['paused', 'cancelled', 'queued']);
});

test('a double click on Approve does not approve the next call', async () => {
  const app = await start({ steerIntent: 'note' });
  const session = await app.session({ approval: ['bash'] });
  app.model.script({ tools: [bash('true')] }, { tools: [bash('touch unseen')] });
  await session.run();
  const page = await open(app, session);
  await doubleClick(button(page, 'Approve'), async () => {
    await hasPhases(page, 'Done', 'Needs approval');
    return button(page, 'Approve');
  });
  expect((await session.list('/tool_calls')).map(({ state }) => state)).toEqual(['finished', 'waiting']);
});

test('a double tap on Pause does not resume', async () => {
  const { session, page } = await watchBusy({ screen: PHONE });
  const touch = await page.context().newCDPSession(page);
  const { x, y, width, height } = await button(page, 'Pause').boundingBox();
  const touchPoints = [{ x: x + width / 2, y: y + height / 2 }];
  // The taps carry their own times, so they are a double tap however long the machine takes between them.
  const tap = async (timestamp: number) => {
    await touch.send('Input.dispatchTouchEvent', { type: 'touchStart', touchPoints, timestamp });
    await touch.send('Input.dispatchTouchEvent', { type: 'touchEnd', touchPoints: [], timestamp });
  };
  const now = Date.now() / 1000;
  await tap(now);
  await button(page, 'Resume').waitFor();
  await tap(now + 0.2);
  await box(page).fill('a note');
  await button(page, 'Steer').click();
  await shows(page.locator('.row.steer'), 'Pending');
  expect(await statusesOf(session)).toEqual(['paused']);
});

test('a key that is held down on Pause does not resume', async () => {
  const { session, page } = await watchBusy();
  await button(page, 'Pause').focus();
  await page.keyboard.down('Enter');
  await shows(page.locator('.turn-controls'), 'Resume');
  await page.keyboard.down('Enter');
  await page.keyboard.up('Enter');
  await say(page, 'a note');
  expect(await statusesOf(session)).toEqual(['paused']);
});
