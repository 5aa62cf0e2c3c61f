import { expect, test } from 'vitest';
import { start } from '../support/harness.ts';
import { bash } from '../support/tools.ts';
import { button, hasPhases, isGone, open, PHONE, shows } from './browser.ts';

test('each call reads as it stands, while its neighbours wait, after a reload and in a fork', async () => {
  const app = await start();
  const session = await app.session({ approval: ['bash'] });
  const page = await open(app, session);
  app.model.script({ tools: [bash('echo one'), bash('rm -rf two'), app.hold.call(), bash('echo four')] });
  await session.start();
  await hasPhases(page, 'Needs approval', 'Not started', 'Not started', 'Not started');
  await button(page, 'Approve').click();
  await hasPhases(page, 'Done', 'Needs approval', 'Not started', 'Not started');
  await shows(page.locator('.output'), 'one');
  await button(page, 'Deny').click();
  await hasPhases(page, 'Done', 'Denied', 'Running', 'Not started');
  (await app.hold.started(1)).context.output('so far');

  await page.reload();
  await hasPhases(page, 'Done', 'Denied', 'Running', 'Not started');
  await shows(page.locator('.output'), /^so far$/);
  await page.locator('.tool > button').first().click();
  await shows(page.locator('.output').first(), 'one');

  await session.interrupt();
  await hasPhases(page, 'Done', 'Denied', 'Interrupted', 'Skipped');
  await page.reload();
  await hasPhases(page, 'Done', 'Denied', 'Interrupted', 'Skipped');
  await button(page, 'Fork').click();
  await isGone(page.locator('.stop.end'));
  await hasPhases(page, 'Done', 'Denied', 'Interrupted', 'Skipped');
});

test('a call that is approved during a pause says so, and runs when the turn is resumed', async () => {
  const app = await start();
  const session = await app.session({ approval: ['bash'] });
  app.model.script({ tools: [bash('touch made')] });
  await session.run();
  const page = await open(app, session, PHONE);
  await button(page, 'Pause').click();
  await button(page, 'Resume').waitFor();
  await button(page, 'Approve').click();
  await hasPhases(page, 'Approved, not started');
  await isGone(button(page, 'Approve'));
  await page.reload();
  await hasPhases(page, 'Approved, not started');
  expect(session.has('made')).toBe(false);
  await button(page, 'Resume').click();
  await hasPhases(page, 'Done');
});

test("a plugin's reason for asking shows with the call, as text", async () => {
  const hooks = { pre_tool_call: () => ({ ask: 'It touches <b>production</b>' }) };
  const app = await start({ plugins: [{ name: 'careful', hooks }] });
  const session = await app.session();
  app.model.script({ tools: [bash('true')] });
  await session.run();
  await shows((await open(app, session)).locator('.reason'), 'It touches <b>production</b>');
});
