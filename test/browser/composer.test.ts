import { expect, test } from 'vitest';
import { gate } from '../support/gate.ts';
import { start } from '../support/harness.ts';
import { bash } from '../support/tools.ts';
import {
  box,
  button,
  holds,
  isGone,
  kindOfSteer,
  open,
  overflows,
  PHONE,
  say,
  shows,
  steers,
  storedWords,
  unsent,
  visit,
  watchBusy,
} from './browser.ts';

const hasFocus = (locator) => expect.poll(() => locator.evaluate((part) => part === document.activeElement)).toBe(true);

test('text typed during a turn is a steer that names no intent, as is the next after one that did', async () => {
  const { page } = await watchBusy();
  const sent: { intent?: string }[] = [];
  page.on('request', (request) => request.url().endsWith('/steer') && sent.push(request.postDataJSON()));
  await say(page, 'use pnpm');
  await kindOfSteer(page).selectOption({ label: 'Note: no hurry' });
  await say(page, 'the docs are in /docs');
  await say(page, 'and test it');
  await expect.poll(() => sent.map(({ intent }) => intent)).toEqual([undefined, 'note', undefined]);
});

test('a session that is started here can ask a question, which typing answers', async () => {
  const app = await start();
  const page = await visit(`${app.url}/#token=${app.token}`, PHONE);
  app.model.script({ tools: [{ name: 'ask_user', input: { question: 'Which branch?' } }] });
  await page.getByLabel('First prompt').fill('release it');
  await button(page, 'Start').tap();
  await page.getByPlaceholder('Answer its question').fill('the main one');
  await button(page.locator('.composer'), 'Answer').press('Enter');
  await shows(page.locator('.transcript .end'), 'Completed');
  expect(app.model.last.last).toMatchObject([{ type: 'tool_result' }]);
  expect(JSON.stringify(app.model.last.last)).toContain('the main one');
  await expect.poll(() => storedWords(page)).toBe('[]');
});

test('every kind of steer fits a narrow phone', async () => {
  const { page } = await watchBusy({ screen: { ...PHONE, viewport: { width: 320, height: 568 } } });
  for (const intent of ['note', 'constraint', 'correction', 'redirect', 'stop']) {
    await kindOfSteer(page).selectOption(intent);
    const { x, width } = await kindOfSteer(page).boundingBox();
    expect([x + width < 320, await overflows(page)], intent).toEqual([true, false]);
  }
});

test('a Stop whose turn ends first starts no turn and steers no other, until its words are kept on purpose', async () => {
  const { session, page, finish } = await watchBusy();
  await kindOfSteer(page).selectOption('stop');
  await box(page).fill('enough');
  await page.reload();
  await holds(page, 'enough');
  expect(await kindOfSteer(page).inputValue()).toBe('stop');

  await finish();
  await shows(page.getByRole('alert'), 'The turn that this Stop was for has ended');
  await box(page).press('Enter');
  await session.busy();
  await expect.poll(() => page.locator('.phase').allInnerTexts()).toEqual(['Done', 'Running']);
  await box(page).press('Enter');
  await button(page, 'Keep the words').click();
  await holds(page, 'enough');
  await say(page, 'also the docs');
  expect(await session.list('/steers')).toMatchObject([{ intent: 'instruction', text: 'also the docs' }]);
  expect(await session.list('/turns')).toHaveLength(2);
});

test('Reuse brings back the intent and "keep" of a steer that was not sent', async () => {
  const { session, page, finish } = await watchBusy();
  const network = gate();
  await page.route('**/steer', (route) => network.then(() => route.continue()));
  await kindOfSteer(page).selectOption('correction');
  await page.getByLabel('Keep for later turns').check();
  await box(page).fill('no, Rust');
  await box(page).press('Enter');
  await finish();
  await session.busy();
  network.open();
  await button(unsent(page), 'Reuse').click();
  await button(page, 'Steer').click();
  await shows(steers(page), 'Pending');
  expect(await session.list('/steers')).toMatchObject([{ intent: 'correction', persist: true, text: 'no, Rust' }]);
});

test('"Send now" is not offered while a steer waits for a reply', async () => {
  const app = await start();
  const session = await app.session();
  const page = await open(app, session);
  app.model.script({ text: ['Half a sent', gate()] });
  await say(page, 'go');
  await shows(page.locator('.reply'), 'Half a sent');
  await session.note('later');
  await expect.poll(() => steers(page).getByRole('button').allInnerTexts()).toEqual(['Edit', 'Retract']);
});

test('when an action removes the focused control, the focus goes to the box or back to what opened a dialog', async () => {
  const app = await start({ maxJobs: 0 });
  const session = await app.session({ approval: ['bash'] });
  app.model.script({ tools: [bash('true')] }, { text: ['Half a sent', gate()] });
  await session.run();
  await session.note('careful');
  const page = await open(app, session);
  for (const name of ['Retract', 'Approve', 'Interrupt']) {
    await button(page, name).press('Enter');
    await isGone(button(page, name));
    await hasFocus(box(page));
  }
  await button(page, 'Settings').press('Enter');
  await button(page, 'Save').press('Enter');
  await hasFocus(button(page, 'Settings'));
});

test('the transcript stays at its end when a row goes and a taller one comes in the next moment', async () => {
  const app = await start();
  const session = await app.session();
  app.model.script({ text: 'A line.\n\n'.repeat(100) });
  await session.run();
  const transcript = (await open(app, session)).getByRole('region', { name: 'Transcript' });
  await transcript.evaluate(async (section) => {
    const row = section.firstElementChild.appendChild(document.createElement('div'));
    for (const height of ['200px', '200px', '100px', '400px', '400px']) {
      row.style.height = height;
      // A task posted in a frame runs after that frame's layout, and before the next one's scroll events.
      await new Promise((resolve) =>
        requestAnimationFrame(() => scheduler.postTask(resolve, { priority: 'user-blocking' })),
      );
    }
  });
  await expect.poll(() => transcript.evaluate((e) => e.scrollHeight - e.scrollTop - e.clientHeight)).toBeLessThan(2);
});
