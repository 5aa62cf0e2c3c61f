import { expect, test } from 'vitest';
import { delegate } from '../support/delegate.ts';
import { gate } from '../support/gate.ts';
import { start, startProcess } from '../support/harness.ts';
import { runSkipped, skippedIdsIn } from '../support/jobs.ts';
import { bash } from '../support/tools.ts';
import { hasBubblewrap } from '../tools/fixtures/host.ts';
import { box, button, hasPhases, isGone, open, overflows, PHONE, shows } from './browser.ts';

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
  await isGone(page.locator('.row.end'));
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

test('a skipped call that is run by its id is approved as itself, and a session with no sandbox can be allowed', async () => {
  const app = await startProcess({ PATH: '/nowhere' });
  const session = await app.session();
  const again = (request) => ({ tools: [runSkipped(skippedIdsIn(request)[0])] });
  app.model.script({ tools: [bash(': > first')] }, again, { tools: [bash(': > second')] });
  await session.run();
  const page = await open(app, session, PHONE);
  await box(page).fill('which file?');
  await button(page, 'Steer').tap();
  await hasPhases(page, 'Skipped', 'Needs approval');
  await page.reload();
  await shows(page.locator('.tool').last(), /^bash\s+: > first.*no working sandbox/s);
  expect(await overflows(page)).toBe(false);
  await button(page, 'Allow for this session').tap();
  await hasPhases(page, 'Skipped', 'Done', 'Done');
  expect([session.has('first'), session.has('second')]).toEqual([true, true]);
});

test("a child's approval shows while it waits, in the background and after a reload, and a rewind has a notice", async () => {
  const app = await start();
  const session = await app.session({ approval: ['bash'], checkpoints: true });
  const page = await open(app, session, PHONE);
  delegate(app, { One: { tools: [bash('touch one')] }, Two: { tools: [bash('touch two')] } });
  const turn = await session.start();
  await hasPhases(page, 'Running', 'Running', 'Needs approval', 'Needs approval');
  await session.settled(await session.steer('meanwhile', { max_wait_ms: 0, relay: false }));
  await page.reload();
  await hasPhases(page, 'In the background', 'In the background', 'Needs approval', 'Needs approval');
  await shows(page.locator('.tool').first(), /^task\s+One\s/);
  await shows(page.locator('.row.upcoming'), 'Waiting for an approval');
  const card = page.locator('[data-phase=approval]', { hasText: 'touch one' });
  await shows(card, 'A sub-agent made this call.');
  expect(await overflows(page)).toBe(false);
  await button(card, 'Approve').tap();
  await hasPhases(page, 'Done', 'In the background', 'Needs approval');
  await session.steer('leave it');
  await hasPhases(page, 'Done', 'Done');
  await session.ended(turn);
  await session.post('/rewinds', { turn_id: turn.id });
  await shows(page.locator('.row.notice').last(), 'Put back: one.');
});

test('a call that never ran reads as skipped, and a denial keeps its reason, before its neighbours end too', async () => {
  const app = await start();
  const session = await app.session({ approval: ['bash'] });
  app.model.script({ tools: [bash('rm -rf one'), bash('rm -rf two')] });
  await session.run();
  const page = await open(app, session);
  await page.getByLabel('Reason for denying').fill('not <b>that</b> folder');
  await page.keyboard.press('Enter');
  await hasPhases(page, 'Denied', 'Needs approval');
  await box(page).and(page.locator(':focus')).waitFor();
  await page.reload();
  await shows(page.locator('.tool').first(), 'not <b>that</b> folder');
  await session.interrupt();
  await hasPhases(page, 'Denied', 'Skipped');
  await page.reload();
  await hasPhases(page, 'Denied', 'Skipped');
  await shows(page.locator('.tool').first(), 'not <b>that</b> folder');
});

test('a reply that was cut off and output that was shortened both say so, after a reload too', async () => {
  const app = await start();
  const session = await app.session();
  const page = await open(app, session);
  const job = { name: 'bash', input: { command: 'seq 9000; sleep 600', background: true } };
  app.model.script({ text: 'Whole', tools: [job] }, { text: ['Half a sent', gate()] }, { text: 'Whole again' });
  await session.start();
  await shows(page.locator('.reply').last(), 'Half a sent');
  await session.steer('shorter');
  await shows(page.locator('.row.end'), 'Completed');
  for (const _ of ['live', 'reloaded']) {
    const replies = ['Whole', 'Half a sent\n\nCut off here', 'Whole again'];
    await expect.poll(() => page.locator('.reply').allInnerTexts()).toEqual(replies);
    await shows(page.locator('.output'), /^\[Earlier output is not shown\]\n[\d\n]+\n9000$/);
    await page.reload();
  }
});

test.skipIf(!hasBubblewrap)('a request for hosts says what approving it allows', async () => {
  const app = await start();
  const session = await app.session();
  app.model.script({ tools: [{ name: 'bash', input: { command: 'true', hosts: ['packages.example'] } }] });
  await session.run();
  const page = await open(app, session, PHONE);
  await shows(page.locator('.reason'), 'Approving lets this session reach packages.example from now on.');
  await button(page, 'Approve').tap();
  await hasPhases(page, 'Done');
  await button(page, 'Settings').tap();
  await shows(page.locator('.facts'), /Allowed hosts\s+packages.example/);
});
