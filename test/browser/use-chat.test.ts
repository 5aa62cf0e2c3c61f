import fs from 'node:fs';
import path from 'node:path';
import type { Page } from 'playwright-core';
import { createServer } from 'vite';
import { expect, onTestFinished, test, vi } from 'vitest';
import { delegate } from '../support/delegate.ts';
import { gate } from '../support/gate.ts';
import { start, startProcess } from '../support/harness.ts';
import { markersOf } from '../support/prompt.ts';
import { bash } from '../support/tools.ts';
import { button, isGone, newTab, overflows, PHONE, shows, visit } from './browser.ts';

async function openExample(app, { chat = 'example', screen = {} } = {}): Promise<Page> {
  vi.stubEnv('MIDTURN_URL', app.url);
  const root = path.resolve(import.meta.dirname, '../../examples/use-chat');
  const server = { host: '127.0.0.1', port: 0, hmr: false };
  const vite = await (await createServer({ root, cacheDir: app.dir, logLevel: 'silent', server })).listen();
  onTestFinished(async () => {
    vi.unstubAllEnvs();
    await vite.close();
  });
  return visit(`${vite.resolvedUrls.local[0]}?chat=${chat}#${app.token}`, screen);
}

async function say(page: Page, text: string, within = page.locator('main > .composer')) {
  await within.getByLabel('Message').fill(text);
  await page.keyboard.press('Enter');
}

const reads = (page: Page, ...messages: RegExp[]) =>
  expect
    .poll(() => page.locator('main > article').allInnerTexts())
    .toEqual(messages.map((each) => expect.stringMatching(each)));

test('the React example steers, approves and stops, through reloads and in a second tab', async () => {
  const asks = { name: 'asks', hooks: { pre_tool_call: ({ input }) => (input.risky ? { ask: 'Sure?' } : null) } };
  const app = await start({ plugins: [asks], maxJobs: 0 });
  const page = await openExample(app);
  const risky = () => ({ tools: [app.hold.call({ risky: true })] });
  app.model.script({ text: '<b>Working.</b>', tools: [app.hold.call()] }, { text: 'Noted.', ...risky() }, risky());
  await say(page, 'Build it');
  const first = await app.hold.started(1);
  first.context.output('50%');
  await reads(page, /^Build it$/, /^<b>Working.*50%/s);
  const other = await newTab(page, page.url());
  await reads(other, /^Build it$/, /^<b>Working/);
  await say(page, 'Use pnpm');
  await reads(page, /Build/, /Working/, /^Use pnpm$/, /is pending/);
  await page.reload();
  await reads(page, /Build/, /Working/, /^Use pnpm$/, /is pending/);
  first.finish('All done');
  const before = [/^Build it$/, /^<b>Working.*All done/s];
  for (const tab of [page, other]) await reads(tab, ...before, /^Use pnpm$/, /is delivered.*Noted.*Sure\?/s);
  await button(page, 'Approve').click();
  (await app.hold.started(2)).finish('Second');
  expect(markersOf(app.model.last)).toEqual([{ intent: 'instruction', text: 'Use pnpm' }]);

  await reads(page, ...before, /pnpm/, /Second.*Approve/s);
  await button(page, 'Stop').click();
  await reads(page, ...before, /^Use pnpm$/, /Noted.*Stopped\./s);
  await isGone(page.getByRole('button', { name: /^(Approve|Stop)$/ }));
  await other.evaluate(() => dispatchEvent(new Event('focus')));
  await reads(other, ...before, /^Use pnpm$/, /Stopped\./);
  await page.reload();
  await reads(page, ...before, /words were not kept/, /Stopped\./);
  expect(await page.getByRole('alert').count()).toBe(0);
});

test('on a phone it attaches files, and shows the plan, a question and a child that can be steered', async () => {
  const app = await start();
  const session = await app.session({ tools: ['plan', 'task', 'hold'], questions: true, steer_intent: 'note' });
  const page = await openExample(app, { chat: session.id, screen: PHONE });
  const steps = [{ text: 'Read the invoices', status: 'in_progress' }];
  const question = { question: 'Which currency?', options: ['EUR', 'USD'] };
  app.model.script({ tools: [{ name: 'plan', input: { steps } }] }, { tools: [{ name: 'ask_user', input: question }] });
  delegate(app, { One: { text: 'Looking.', tools: [app.hold.call()] } });
  await page.getByLabel('Files').setInputFiles({ name: 'due.csv', mimeType: 'text/csv', buffer: Buffer.from('a,12') });
  await say(page, 'Total these');
  await page.getByLabel('USD').check();
  expect(app.model.last.raw).toContain('a,12');
  await button(page, 'Answer').click();
  const run = await app.hold.started(1);
  await say(page, 'Round them');
  await shows(page.locator('summary'), 'steer pending');
  await page.locator('summary').click();
  await say(page, 'Only March', page.locator('details .composer'));
  await shows(page.locator('details'), /Looking.*Only March.*pending/s);
  expect(await overflows(page)).toBe(false);
  run.finish();
  await shows(page.locator('summary'), 'steer delivered');
  await button(page, 'Undo from here').waitFor();
  await page.reload();
  const asked = [/due\.csv\s+Total these/, /◐ Read the invoices\s+Which currency\?$/, /^USD$/];
  await reads(page, ...asked, /Did One.*steer delivered/s, /not kept/, /is done/);
});

test('it retries a lost message, outlives a killed server, and undoes a turn', async () => {
  const app = await startProcess({ MIDTURN_SANDBOX: 'off', MIDTURN_CHECKPOINTS: 'on' });
  const session = await app.session({ on_restart: 'resume' });
  const page = await openExample(app, { chat: session.id });
  const made = path.join((await session.get()).workdir, 'made');
  app.model.script({ tools: [bash('touch made')] }, { text: ['Half', gate()] }, { text: 'Whole.' });
  await page.getByLabel('Message').waitFor();
  await page.context().setOffline(true);
  await say(page, 'Make it');
  await button(page, 'Retry').waitFor();
  await page.context().setOffline(false);
  await button(page, 'Retry').click();
  await reads(page, /^Make it$/, /Half/);
  await app.crash({ MIDTURN_PORT: new URL(app.url).port });
  await reads(page, /^Make it$/, /touch made.*Whole\..*is done/s);
  await isGone(page.getByRole('alert'));

  page.once('dialog', (dialog) => dialog.accept());
  await button(page, 'Undo from here').click();
  await reads(page, /^Make it$/, /Put back made/);
  expect(fs.existsSync(made)).toBe(false);
  await button(page, 'Redo').click();
  await button(page, 'Undo from here').waitFor();
  expect(fs.existsSync(made)).toBe(true);

  app.model.script({ tools: [bash('touch wrong')] }, { text: ['Next', gate()] }, { text: 'Taken back.' });
  await say(page, 'Go on');
  await shows(page.locator('article').last(), 'Next');
  await page.getByLabel('First undo').check();
  await say(page, 'Not that');
  await shows(page.locator('article').last(), 'Taken back.');
  expect(fs.readdirSync(path.dirname(made))).toEqual(['made']);
});

test('a steer that a crash has lost stays on the page, and Retry sends it again', async () => {
  const app = await startProcess({ MIDTURN_STEER_INTENT: 'note' });
  const session = await app.session({ on_restart: 'resume' });
  const page = await openExample(app, { chat: session.id });
  app.model.script({ text: ['Half', gate()] }, { text: 'I will not.' });
  await say(page, 'Ship it');
  await reads(page, /Ship/, /Half/);
  await say(page, 'Do not deploy');
  await reads(page, /Ship/, /Half/, /deploy/, /pending/);
  await app.crash({ MIDTURN_PORT: new URL(app.url).port });
  await shows(page.getByRole('alert'), 'A restart lost a message');
  await button(page, 'Retry').click();
  await reads(page, /Ship/, /^/, /^Do not deploy$/, /I will not\./);
  expect(app.model.last.raw).toContain('Do not deploy');
});
