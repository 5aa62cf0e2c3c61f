import { once } from 'node:events';
import http from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { FlakyProxy } from '../client/proxy.ts';
import { gate } from '../support/gate.ts';
import { start, startProcess } from '../support/harness.ts';
import { box, button, hasPhases, hasRows, holds, isGone, open, say, shows, steers, unsent, visit } from './browser.ts';

const topOf = async (locator) => Math.round((await locator.boundingBox()).y);

test('a session of 5,000 messages opens at its end from one page, and earlier ones come without a jump', async () => {
  const app = await start();
  const session = await app.session();
  for (let batch = 0; batch < 100; batch++) {
    const texts = Array.from({ length: 50 }, (_, n) => `message ${batch * 50 + n}`);
    await Promise.all(texts.map((text) => session.ok('POST', '/messages', { text }, 201)));
  }
  app.model.script({ text: 'The very end.' });
  await session.run();

  const page = await open(app, session);
  const transcript = page.getByRole('region', { name: 'Transcript' });
  const distanceToEnd = () => transcript.evaluate((e) => e.scrollHeight - e.scrollTop - e.clientHeight);
  await shows(page.locator('.reply'), 'The very end.');
  await expect.poll(distanceToEnd).toBeLessThan(2);
  expect(await page.locator('.prompt').count()).toBe(59);

  await button(page, 'Show earlier messages').scrollIntoViewIfNeeded();
  const oldest = page.getByText(await page.locator('.words').first().innerText(), { exact: true });
  const before = await topOf(oldest);
  await button(page, 'Show earlier messages').click();
  await expect.poll(() => page.locator('.prompt').count()).toBe(119);
  expect(Math.abs((await topOf(oldest)) - before)).toBeLessThan(2);

  await session.run('more');
  await expect.poll(() => page.locator('.reply').count()).toBe(2);
  expect(Math.abs((await topOf(oldest)) - before)).toBeLessThan(2);
  await button(page, 'Latest').click();
  await expect.poll(distanceToEnd).toBeLessThan(2);
});

test('it rides out a crash: the turn and its steer are accounted for, and typed words are still there', async () => {
  const app = await startProcess({ MIDTURN_STEER_INTENT: 'note' });
  const session = await app.session();
  const page = await open(app, session);
  app.model.script({ text: ['Half a sent', gate()] }, { text: 'Back again.' });
  await say(page, 'go');
  await shows(page.locator('.reply'), 'Half a sent');
  await say(page, 'use pnpm');

  await app.kill();
  await shows(page.locator('.banner'), 'Reconnecting');
  await box(page).fill('carry on');
  await box(page).press('Enter');
  await shows(unsent(page), 'The server cannot be reached');

  await app.restart({ MIDTURN_PORT: new URL(app.url).port });
  await shows(page.locator('.row.end'), 'Interrupted by a server restart');
  await shows(steers(page), /the server restarted[\s\S]*use pnpm/);
  await shows(page.locator('.session-header'), 'Idle');
  await shows(page.getByRole('navigation'), 'Idle');
  await shows(page.locator('.notice'), 'The unfinished reply was discarded: the server stopped');
  await shows(unsent(page), 'That turn has ended');
  await button(unsent(page), 'Reuse').click();
  await say(page, await box(page).inputValue());
  await shows(page.locator('.prompt').last(), 'carry on');
  await hasRows(page, 'prompt', 'notice', 'steer', 'end', 'prompt', 'reply', 'end');
  expect(await page.locator('.banner').count()).toBe(0);
});

test('a reload in mid-sentence shows the reply once and whole, and keeps what was being typed', async () => {
  const app = await start();
  const page = await open(app, await app.session());
  const rest = gate();
  app.model.script({ text: ['The first half', rest, ' and the second.'] });
  await say(page, 'go');
  await shows(page.locator('.reply'), 'The first half');
  await box(page).fill('half a thought');
  await page.reload();
  await shows(page.locator('.reply'), /^The first half$/);
  rest.open();
  await shows(page.locator('.reply'), /^The first half and the second\.$/);
  await holds(page, 'half a thought');
});

test("a reply that breaks off is replaced by its retry, and a failed turn gives the provider's words", async () => {
  const app = await start();
  const page = await open(app, await app.session());
  app.model.script({ text: 'Doomed', cut: 'error' }, { text: 'Whole' }, { status: 401, message: 'bad key' });
  await say(page, 'one');
  await hasRows(page, 'prompt', 'notice', 'notice', 'reply', 'end');
  await shows(page.locator('.reply'), /^Whole$/);
  await page.reload();
  await hasRows(page, 'prompt', 'notice', 'notice', 'reply', 'end');
  await say(page, 'two');
  await shows(page.locator('.row.end').last(), /Failed[\s\S]*bad key/);
});

test("both pages work under a proxy's path prefix", async () => {
  const app = await start();
  const strays: string[] = [];
  const proxy = http.createServer((request, response) => {
    const { method, headers, url = '' } = request;
    if (!url.startsWith('/agents/')) strays.push(url);
    const upstream = http.request(app.url + url.slice('/agents'.length), { method, headers }, (answer) => {
      answer.pipe(response.writeHead(answer.statusCode, answer.headers));
    });
    request.pipe(upstream.on('error', () => response.destroy()));
    response.on('close', () => upstream.destroy());
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => proxy.close().closeAllConnections());
  const root = `http://127.0.0.1:${proxy.address().port}/agents/`;

  const page = await visit(`${root}#token=${app.token}`);
  await button(page, 'Try a turn you can steer').click();
  await shows(page.locator('.transcript .end'), 'Completed');
  await page.getByRole('link', { name: 'API' }).click();
  await shows(page.locator('#post-sessions pre'), `${root}sessions`);
  expect(strays).toEqual([]);
});

test("earlier messages come with their steers and their turns' ends, however far back those are listed", async () => {
  const app = await start();
  const session = await app.session();
  const { finish } = await session.busy();
  await session.note('the oldest rule', { persist: true });
  await finish();
  for (let n = 0; n < 105; n++) await session.wait((await session.note(`idle steer ${n}`)).promoted_turn_id);

  const page = await open(app, session);
  for (const shown of [30, 60, 90]) {
    await expect.poll(() => page.locator('.row.end').count()).toBe(shown);
    await button(page, 'Show earlier messages').click();
  }
  await shows(steers(page), /Delivered at step 2[\s\S]*the oldest rule/);
  expect(await page.locator('.row.end').count()).toBe(106);
  expect(await page.getByText('a steer that no turn could take').count()).toBe(105);
});

test('a turn that comes back paused says which steers it lost, until it is resumed', async () => {
  const app = await startProcess();
  const session = await app.session({ on_restart: 'resume', steer_intent: 'note' });
  const page = await open(app, session);
  const first = gate();
  const refusal = { stop: 'refusal', explanation: 'Not <b>that</b>.' };
  const read = { name: 'glob', input: { pattern: '*' } };
  app.model.script({ text: ['One', first], tools: [read] }, { text: ['Half a sent', gate()] });
  await say(page, 'go');
  await shows(page.locator('.reply'), 'One');
  await say(page, 'do not deploy');
  first.open();
  await shows(page.locator('.reply').last(), 'Half a sent');
  await say(page, 'use pnpm');
  await app.crash({ MIDTURN_PORT: new URL(app.url).port });
  const receipts = () => steers(page).getByRole('status').allInnerTexts();
  const lost = ['Lost: the server restarted, so the model no longer has it', 'Not delivered: the server restarted'];
  await shows(page.locator('.row.upcoming'), 'Paused. A restart lost 2 steers of this turn');
  expect(await receipts()).toEqual(lost);
  await page.reload();
  await shows(page.locator('.row.upcoming'), 'Paused. A restart lost 2 steers of this turn');

  const last = gate();
  app.model.script({ text: ['Going on', last], tools: [read] }, refusal);
  await button(page, 'Resume').click();
  await shows(page.locator('.reply').last(), 'Going on');
  await button(page, 'Pause').click();
  await shows(page.locator('.row.upcoming'), 'Paused. What is in flight');
  expect(await page.getByText('A restart lost').count()).toBe(0);
  await button(page, 'Resume').click();
  last.open();
  await shows(page.locator('.row.end'), /Refused by the model.*\s+Not <b>that<\/b>/);
  await page.reload();
  await expect.poll(receipts).toEqual(lost);
});

test('a network that goes silent is noticed without waiting for a heartbeat, and what was missed comes after it', async () => {
  const app = await start();
  const session = await app.session();
  const proxy = await FlakyProxy.start(app);
  const page = await open({ url: proxy.url, token: app.token }, session);
  const { finish } = await session.busy();
  await hasPhases(page, 'Running');
  const unanswered = page.waitForEvent('requestfailed', (request) => request.url().endsWith('/health'));
  proxy.silent = true;
  await finish();
  await unanswered;
  await shows(page.locator('.banner'), 'Reconnecting');
  proxy.silent = false;
  await shows(page.locator('.row.end'), 'Completed');
  await isGone(page.locator('.banner'));

  await page.context().setOffline(true);
  await shows(page.locator('.banner'), 'Reconnecting');
  await page.context().setOffline(false);
  await isGone(page.locator('.banner'));
});

test('a page that watches a long turn keeps only its end, and the rest is one press away', async () => {
  const app = await start();
  const session = await app.session();
  const page = await open(app, session);
  app.model.script(...Array.from({ length: 70 }, (_, n) => ({ text: `Reply ${n}`, tools: [app.hold.returns('')] })));
  await session.run();
  await shows(page.locator('.row.end'), '71 steps');
  await isGone(page.locator('.prompt'));
  const shown = await page.locator('.reply').count();
  await button(page, 'Show earlier messages').click();
  await expect.poll(() => page.locator('.reply').count()).toBe(Math.min(shown + 30, 71));
});
