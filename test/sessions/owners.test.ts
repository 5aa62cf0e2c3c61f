import fs from 'node:fs';
import { describe, expect, test, vi } from 'vitest';
import { Checkpoints } from '../../src/checkpoints/checkpoints.ts';
import { NOTHING_REWOUND } from '../../src/checkpoints/messages.ts';
import { Midturn } from '../../src/client/client.ts';
import { Refusal } from '../../src/protocol/errors.ts';
import { delegate } from '../support/delegate.ts';
import { gate } from '../support/gate.ts';
import { expectProblem, start } from '../support/harness.ts';
import { StoreSpy } from '../support/store.ts';
import { canary } from '../support/tools.ts';
import { folder } from '../tools/fixtures/host.ts';

const acme = { owner: 'acme' };
const NO_LIMITS = { token_budget: null, max_sessions: null, max_running_turns: null };
const limit = (app, limits) => app.ok('PUT', '/owners/acme', limits);
const statusesOf = (answers) => answers.map(({ status }) => status).sort();

test("a PUT replaces an owner's limits, which otherwise follow the server's, and leaves its usage", async () => {
  const app = await start({ ownerMaxSessions: 5 });
  const client = new Midturn({ url: app.url, token: app.token });
  const name = 'a/b ü%2F\0';
  const { usage } = await (await app.session({ owner: name })).run();
  expect(await client.getOwner(name)).toEqual({ owner: name, ...NO_LIMITS, max_sessions: 5, usage, cost: null });
  expect(await client.setOwner(name, { max_sessions: 1 })).toMatchObject({ max_sessions: 1, usage });
  await expect(client.createSession({ owner: name })).rejects.toMatchObject({ code: 'owner_limit' });
  expect(await client.setOwner(name, { token_budget: 9 })).toMatchObject({ token_budget: 9, max_sessions: 5, usage });
  await client.eraseOwner(name);
  expect(await client.getOwner(name)).toMatchObject({ token_budget: null, usage: { output_tokens: 0 } });
  expectProblem(await app.call('PUT', '/owners/acme', { max_sessions: -1 }), 400, 'invalid_request');
  expectProblem(await app.call('GET', `/owners/${'x'.repeat(257)}`), 400, 'invalid_request');
});

describe('max_sessions', () => {
  test('holds for requests that come together, and for forks, and a refusal leaves no folder', async () => {
    const app = await start();
    await limit(app, { max_sessions: 3 });
    const first = await app.session(acme);
    const requests = [1, 2, 3].flatMap(() => [app.call('POST', '/sessions', acme), first.post('/fork')]);
    expect(statusesOf(await Promise.all(requests))).toEqual([201, 201, 429, 429, 429, 429]);
    expect(fs.readdirSync(`${app.dataDir}/workspaces`)).toHaveLength(3);
    await app.session({ owner: 'other' });
    await first.ok('DELETE', '', undefined, 204);
    await app.session(acme);
  });

  test('lets a repeated request have its answer', async () => {
    const app = await start({ ownerMaxSessions: 1 });
    const create = () => app.call('POST', '/sessions', acme, { headers: { 'idempotency-key': 'k' } });
    expect(statusesOf([await create(), await create()])).toEqual([201, 201]);
  });
});

describe('max_running_turns', () => {
  test('holds for requests that come together, however a turn is made', async () => {
    const app = await start({ ownerMaxRunningTurns: 2 });
    app.model.fallback = { before: gate() };
    const sessions = await Promise.all([1, 2, 3, 4, 5].map(() => app.session(acme)));
    const answers = await Promise.all(
      sessions.map((session, i) => session.post(i % 2 ? '/steer' : '/turns', { text: 'go' })),
    );
    expect(statusesOf(answers)).toEqual([202, 202, 429, 429, 429]);
    const [busy, idle] = [202, 429].map((wanted) => sessions[answers.findIndex(({ status }) => status === wanted)]);
    expectProblem(await idle.post('/compact'), 429, 'owner_limit');
    expectProblem(await idle.post('/steer', { text: 'x', intent: 'stop' }), 409, 'no_active_turn');

    await limit(app, { max_running_turns: 1 });
    await busy.steer('a running turn can always be steered');
    await busy.start('and queueing adds none');
    await limit(app, {});
    await busy.interrupt({ clear_queue: true });
    await idle.start();
  });

  test('counts a turn that waits for a rewind, since nothing is checked when it starts', async () => {
    const app = await start({ ownerMaxRunningTurns: 1, checkpoints: 'on' });
    const [rewinding, other, held] = [await app.session(acme), await app.session(acme), gate()];
    const turn = await rewinding.run();
    const rewind = vi.spyOn(Checkpoints.prototype, 'rewind').mockImplementation(async () => {
      await held;
      return NOTHING_REWOUND;
    });
    const rewound = rewinding.post('/rewinds', { turn_id: turn.id });
    await vi.waitUntil(() => rewind.mock.calls.length > 0, 30_000);
    expect((await rewinding.start()).status).toBe('queued');
    const refused = await other.post('/turns', { text: 'go' });
    held.open();
    await rewound;
    expectProblem(refused, 429, 'owner_limit');
  });

  test("a session's slow commit holds up none of the owner's other sessions", async () => {
    const store = new StoreSpy();
    const app = await start({ ownerMaxRunningTurns: 2, wrapStore: store.wrap });
    const [slow, other, held] = [await app.session(acme), await app.session(acme), gate()];
    await slow.busy();
    await slow.list('/steers');
    const isSlows = (changes) => changes.some(({ row }) => row?.session_id === slow.id);
    const reached = gate();
    store.beforeCommit = (changes) => isSlows(changes) && Promise.all([reached.open(), held]);
    const renamed = slow.ok('PATCH', '', { title: 'Slow' });
    await reached;
    const admitted = gate();
    store.beforeRead = (name) => name === 'owner' && admitted.open();
    const started = slow.start();
    await admitted;
    expect((await other.run()).reason).toBe('answered');
    held.open();
    await Promise.all([renamed, started]);
  });

  test('counts no child, and nor does max_sessions', async () => {
    const app = await start({ ownerMaxRunningTurns: 2, ownerMaxSessions: 2 });
    const root = await app.session(acme);
    delegate(app, { one: { before: gate() }, two: { before: gate() } });
    await root.start();
    await root.event('task.started', 2);
    expect((await (await app.session(acme)).run()).reason).toBe('answered');
  });
});

describe('token_budget', () => {
  test('stops a running turn between steps, once another session has spent it', async () => {
    const app = await start();
    const [slow, quick] = [await app.session(acme), await app.session(acme)];
    await limit(app, { token_budget: 500_000 });
    const { finish } = await slow.busy();
    const steer = await slow.note('too late');
    app.model.script({ text: 'ok', usage: { input_tokens: 500_000, output_tokens: 1 } });
    expect((await quick.run()).reason).toBe('answered');
    expect(await finish()).toMatchObject({ reason: 'token_budget', steps: 1 });
    expect(await slow.settled(steer)).toMatchObject({ status: 'dropped', reason: 'token_budget' });

    await quick.ok('DELETE', '', undefined, 204);
    await app.restart();
    for (const route of ['/turns', '/steer'])
      expectProblem(await slow.post(route, { text: 'x' }), 409, 'budget_exhausted');
    await limit(app, {});
    expect((await slow.run()).reason).toBe('answered');
  });

  test('stops a turn that spends it alone, and one that was queued', async () => {
    const app = await start({ ownerTokenBudget: 10 });
    const [session, held] = [await app.session(acme), gate()];
    app.model.script({ before: held, tools: [app.hold.returns('x')] });
    await session.start();
    await session.start();
    held.open();
    expect((await session.idle()).map(({ reason }) => reason)).toEqual(['token_budget', 'token_budget']);
    expect(app.model.requests).toHaveLength(1);
  });

  test('stops children too', async () => {
    const app = await start();
    const session = await app.session(acme);
    delegate(app, { it: { tools: [app.hold.call()] } });
    const turn = await session.start();
    const run = await app.hold.started(1);
    await limit(app, { token_budget: 1 });
    run.finish();
    expect((await session.ended(turn)).reason).toBe('token_budget');
    expect(app.model.requests).toHaveLength(2);
  });
});

describe('erasing', () => {
  test("takes all that is the owner's, even at work, and leaves a caller's folder and other owners", async () => {
    const app = await start({ checkpoints: 'on', sandbox: 'off', plugins: ['recall'] });
    const [owner, words, workdir] = [canary('owner'), canary(), folder({ 'mine.txt': 'mine' })];
    const fields = { owner, metadata: { memory_scope: 'shared' } };
    const [made, given, other] = [
      await app.session(fields),
      await app.session({ ...fields, workdir }),
      await app.session(acme),
    ];
    app.model.script({ tools: [{ name: 'write', input: { file_path: 'a', content: words } }] });
    await made.run(words);
    const { run } = await given.busy({ prompt: words });
    const tokens = [
      await app.ok('POST', '/tokens', { owner }, 201),
      await made.ok('POST', '/tokens', { scopes: [] }, 201),
    ];
    const feed = await app.stream('GET', '/events', undefined, tokens[0]);

    const twice = await Promise.all([1, 2].map(() => app.call('DELETE', `/owners/${owner}`)));
    expect(statusesOf(twice)).toEqual([204, 204]);
    await feed.ended;
    expect(run.context.signal.aborted).toBe(true);
    for (const token of tokens) expectProblem(await app.call('GET', '/whoami', undefined, token), 401, 'unauthorized');
    expect((await app.list('/sessions')).map(({ id }) => id)).toEqual([other.id]);
    expect([fs.existsSync(made.workdir), fs.readdirSync(workdir)]).toEqual([false, ['mine.txt']]);
    app.assertNotWritten(words, owner);
    expect((await (await app.session({ owner })).run()).reason).toBe('answered');
  });

  test('waits for a delete that is under way, and the server answers meanwhile', async () => {
    const store = new StoreSpy();
    const app = await start({ wrapStore: store.wrap });
    const [session, deleting, found, held] = [await app.session(acme), gate(), gate(), gate()];
    store.beforeCommit = (changes) =>
      changes.some(({ type }) => type === 'delete_session') && Promise.all([deleting.open(), held]);
    const deleted = session.call('DELETE', '');
    await deleting;
    let looks = 0;
    store.beforeRead = (name) => {
      if (name !== 'sessionsToErase') return;
      found.open();
      // A loop that never waited would otherwise hang this process too.
      if (++looks > 10) throw new Refusal('unavailable', 'Too many looks.');
    };
    const erased = app.call('DELETE', '/owners/acme');
    await found;
    await app.ok('GET', '/health');
    held.open();
    expect(statusesOf([await deleted, await erased])).toEqual([204, 204]);
  });

  test('that fails for one session answers only when the deletes beside it have ended', async () => {
    const store = new StoreSpy();
    const app = await start({ wrapStore: store.wrap });
    for (let n = 0; n < 8; n++) await app.session(acme);
    let deletes = 0;
    store.beforeCommit = (changes) => {
      if (changes.some(({ type }) => type === 'delete_session') && ++deletes === 1)
        throw new Refusal('unavailable', 'No.');
    };
    expectProblem(await app.call('DELETE', '/owners/acme'), 503, 'unavailable');
    expect(await app.list('/sessions')).toHaveLength(1);
  });

  test('is finished after a crash in its middle, and until then the owner can start nothing', async () => {
    const store = new StoreSpy();
    const app = await start({ wrapStore: store.wrap });
    const sessions = [await app.session(acme), await app.session(acme), await app.session(acme)];
    let deletes = 0;
    store.beforeCommit = (changes) => {
      if (changes.some(({ type }) => type === 'delete_session') && ++deletes > 1)
        throw new Refusal('unavailable', 'No.');
    };
    expectProblem(await app.call('DELETE', '/owners/acme'), 503, 'unavailable');
    const [left] = await app.list('/sessions');
    expectProblem(await app.wrap(left).post('/turns', { text: 'go' }), 503, 'unavailable');
    expectProblem(await app.call('POST', '/sessions', acme), 503, 'unavailable');
    await app.kill();
    store.beforeCommit = undefined;
    await app.restart();
    await expect.poll(async () => (await app.call('PUT', '/owners/acme', {})).status, { timeout: 30_000 }).toBe(200);
    expect(await app.list('/sessions')).toEqual([]);
    await expect.poll(() => sessions.some(({ workdir }) => fs.existsSync(workdir)), { timeout: 30_000 }).toBe(false);
  });
});
