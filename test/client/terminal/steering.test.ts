import { describe, expect, test, vi } from 'vitest';
import { delegate } from '../../support/delegate.ts';
import { gate } from '../../support/gate.ts';
import { start } from '../../support/harness.ts';
import { markersOf, resultsOf, textOf } from '../../support/prompt.ts';
import { bash } from '../../support/tools.ts';
import { hasBubblewrap } from '../../tools/fixtures/host.ts';
import { pricedServer, usage } from '../prices.ts';
import { FlakyProxy } from '../proxy.ts';
import { attach, open } from './attach.ts';

describe('a plain line', () => {
  test('steers the turn that runs, and the one that is on its way', async () => {
    const { app, session, terminal } = await open();
    app.model.fallback = ({ raw }) => ({ text: raw.includes('use pnpm') ? 'Switched.' : gate() });
    terminal.type('go\ruse pnpm\r');
    await terminal.shows(/Switched\.\n\nidle/);
    expect(markersOf(app.model.last)).toEqual([{ intent: 'instruction', text: 'use pnpm' }]);
    expect(await session.list('/turns')).toHaveLength(1);
  });

  test('cuts off the reply, which is marked so, also for whoever attaches later', async () => {
    const { app, session, terminal } = await open();
    app.model.script({ text: ['Half', gate()] });
    terminal.type('go\r');
    await terminal.shows('Half');
    terminal.type('wait\r');
    await terminal.shows('idle');
    for (const { text } of [terminal, (await attach(app, session)).terminal])
      expect(text).toContain('Half\n· The reply was cut off');
  });

  test('is queued behind a compaction', async () => {
    const { app, session, terminal } = await open();
    await session.run();
    app.model.script({ text: gate() });
    await session.ok('POST', '/compact', undefined, 202);
    terminal.type('next\r');
    await terminal.shows('queued: next');
  });

  test('that Ctrl-C clears comes back with Ctrl-Y', async () => {
    const { terminal } = await open();
    terminal.type('my draft\x03\x19!');
    await terminal.shows(/> my draft!$/);
  });
});

test.for([
  ['/finish', '/steer'],
  ['/stop', '/interrupt'],
])('%s as its turn ends stops no other turn, and becomes no prompt', async ([command, route]) => {
  const [real, isLate, sending] = [fetch, gate(), gate()];
  vi.stubGlobal('fetch', async (url, init) => {
    if (String(url).endsWith(route)) await Promise.all([sending.open(), isLate]);
    return real(url, init);
  });
  const { session, terminal } = await open();
  const { finish } = await session.busy();
  await terminal.shows('running');
  terminal.type(`${command}\r`);
  await sending;
  await finish();
  await session.busy();
  isLate.open();
  await terminal.shows('The turn had already ended');
  expect((await session.list('/turns')).map(({ status }) => status)).toEqual(['completed', 'running']);
  expect(await session.list('/steers')).toEqual([]);
});

test('after a crash each lost steer is named, and /resend sends those typed here again', async () => {
  const app = await start({ onRestart: undefined });
  const session = await app.session();
  const { terminal } = await attach(app, session, await FlakyProxy.start(app));
  await session.busy();
  app.model.script({ text: ['Read it.', gate()] });
  terminal.type('/correct first\r');
  await terminal.shows('Read it.');
  terminal.type('/note second\r');
  await terminal.shows('pending: second');
  await app.crash();
  await terminal.shows('paused by a restart · /resend · /resume');
  await terminal.shows(/correction lost after it was read.*: first/);
  await terminal.shows(/note dropped.*: second/);
  expect((await attach(app, session)).terminal.text).toMatch(/correction lost.*note dropped.*A restart lost 2 steers/s);
  terminal.type('/resend\r/resume\r');
  await terminal.shows('idle');
  expect(markersOf(app.model.last)).toEqual([
    { intent: 'correction', text: 'first' },
    { intent: 'note', text: 'second' },
  ]);
});

describe('a question', () => {
  const ask = (more = {}) => ({
    tools: [{ name: 'ask_user', input: { question: 'Which?', options: ['npm', 'pnpm', 'yarn'], ...more } }],
  });

  test.for([
    [{}, '2', 'pnpm'],
    [{}, 'bun', 'bun'],
    [{}, '7', '7'],
    [{ multiple: true }, '3, 1', 'yarn\nnpm'],
    [{ options: ['2', '1'] }, '1', '1'],
  ])('with %j takes the line %j as %j', async ([more, line, answer]) => {
    const app = await start();
    const { terminal } = await attach(app);
    app.model.script(ask(more));
    terminal.type('go\r');
    await terminal.shows(/\? Which\?\n {4}1\. \w+\n {4}2\. .*or your own answer/s);
    terminal.type(`${line}\r`);
    await terminal.shows(/ok\n\nidle/);
    expect(textOf(resultsOf(app.model.last)[0].content)).toBe(answer);
  });

  test('is shown to whoever attaches while it waits', async () => {
    const app = await start();
    const session = await app.session({ questions: true });
    app.model.script(ask());
    await session.run();
    await (await attach(app, session)).terminal.shows(/3\. yarn\n\nType a number/);
  });

  test("is not turned on in a session of an owner's token", async () => {
    const app = await start();
    await attach(
      app,
      undefined,
      await app.ok('POST', '/tokens', { owner: 'acme', scopes: ['sessions'], session: { tools: [] } }, 201),
    );
    expect(await app.list('/sessions')).toMatchObject([{ questions: false }]);
  });
});

test('the plan and the cost are shown as they come, and to whoever attaches', async () => {
  const { app, session, terminal } = await open({ model: 'priced' }, pricedServer());
  const steps = ['completed', 'in_progress', 'pending'].map((status, index) => ({ text: `Part ${index}`, status }));
  app.model.script({ tools: [{ name: 'plan', input: { steps } }], usage }, { text: 'Done.', usage });
  terminal.type('go\r');
  const plan = '• Plan\n  [x] Part 0\n  [>] Part 1\n  [ ] Part 2\n';
  await terminal.shows(`» go\n${plan}\nDone.\n· The turn cost 4.00.`);
  const { text } = (await attach(app, session)).terminal;
  for (const words of ['priced · cost 4.00', plan]) expect(text).toContain(words);
});

test.runIf(hasBubblewrap)('a request for hosts comes with its reason, and /preview gives a link', async () => {
  const { app, session, terminal } = await open({}, { sandbox: 'auto' });
  app.model.script({ tools: [{ name: 'bash', input: { command: 'true', hosts: ['registry.example'] } }] });
  terminal.type('go\r');
  await terminal.shows(/lets this session reach registry\.example.*Allow bash/s);
  terminal.type('n\r/preview 3000\r/preview 3000\r');
  await terminal.shows(/\nhttp:.*\nhttp:/s);
  const previews = await session.list('/previews');
  expect(previews).toHaveLength(1);
  expect(terminal.text).toContain(previews[0].url);
});

describe('a sub-agent', () => {
  test('has its calls and its receipt for a steer under its task', async () => {
    const { app, terminal } = await open();
    delegate(app, { One: { tools: [bash('exit 1'), app.hold.call()] } });
    terminal.type('go\r');
    await terminal.shows(
      '• task One (step 1)\n  ├ sub-agent 1 · /open 1\n  ├ bash exit 1\n  ├ bash exit 1: error\n  ├ hold',
    );
    terminal.type('/redirect the other way\r');
    await terminal.shows(/├ ↳ steer (delivered|dropped).*idle/s);
  });

  test('can be opened, approved and steered, and takes no line once it has ended', async () => {
    const app = await start();
    const session = await app.session({ approval: ['hold'] });
    delegate(app, { One: { tools: [app.hold.call()] } });
    await session.run();
    const { terminal } = await attach(app, session);
    terminal.type('/open 1\r');
    await terminal.shows(/» Do One\..*\nsub-agent · Allow .*hold/s);
    terminal.type('y\r');
    await app.hold.started(1);
    terminal.type('/redirect only you\r');
    await terminal.shows(/Did One\.\n\nsub-agent · ended/);
    terminal.type('too late\r/back\r');
    await terminal.shows(/✗ too late\n {2}The turn had already ended.*task One.*Done\.\n\nidle/s);
    expect(app.model.requests.flatMap(markersOf)).toEqual([{ intent: 'redirect', text: 'only you' }]);
    expect(await session.list('/steers')).toEqual([]);
    terminal.type('/open 1\r');
    await terminal.shows(/Done\..*Did One\.\n\nsub-agent · ended/s);
  });
});
