import { describe, expect, onTestFinished, test } from 'vitest';
import { Midturn, MidturnError } from '../../src/client/client.ts';
import { gate } from '../support/gate.ts';
import { start } from '../support/harness.ts';
import { SHARED_POSTGRES } from '../support/postgres.ts';
import { FlakyProxy } from './proxy.ts';

async function connect() {
  const app = await start();
  const session = await app.session();
  const proxy = await FlakyProxy.start(app);
  return { app, session, id: session.id, proxy, midturn: new Midturn({ url: proxy.url, token: app.token }) };
}

/** Reads up to an event of this type, or to the end, and leaves the stream open. */
async function through(events, type?: string) {
  const seen = [];
  for (let next = await events.next(); !next.done; next = await events.next()) {
    seen.push(next.value);
    if (next.value.type === type) break;
  }
  return seen;
}

const textIn = (events) => events.map((event) => (event.type === 'text.delta' ? event.text : '')).join('');
/** Deltas may be merged in any way, so they are compared by `textIn`. */
const idsIn = (events) => events.filter(({ id, type }) => id && type !== 'text.delta').map(({ id }) => id);

/** A stream's `onState`, and a promise for its first `open`. */
function whenOpen() {
  const opened = gate();
  return { opened, onState: (state) => state === 'open' && opened.open() };
}

describe('routes', () => {
  test('sessions are searched, and tokens and calls are listed', async () => {
    const { midturn, session, id } = await connect();
    const metadata = { 'plan & seats': 5, signal: true };
    const made = await midturn.createSession({ owner: 'acme', title: 'R&D', metadata });
    expect((await midturn.listSessions({ owner: 'acme', q: 'r&d', metadata, sort: 'updated_at' })).data).toEqual([
      made,
    ]);
    expect((await midturn.listSessions({ metadata: { signal: false } })).data).toEqual([]);
    await midturn.createServerToken({ owner: 'acme', label: 'App' });
    await midturn.createSessionToken(id, { scopes: [], label: 'Phone' });
    const tokens = [await midturn.listServerTokens({ owner: 'acme' }), await midturn.listSessionTokens(id)];
    expect(tokens).toMatchObject([{ data: [{ label: 'App' }] }, { data: [{ label: 'Phone' }] }]);
    const { turn, run } = await session.busy();
    run.context.output('so far');
    const [call] = (await midturn.listToolCalls(id, { turn_id: turn.id })).data;
    expect(await midturn.getToolCall(id, call.call_id)).toEqual({ ...call, state: 'running', output: 'so far' });
  });

  test('the wait of a steer is cut short, and the job that it makes is listed, read and killed', async () => {
    const { midturn, session, id } = await connect();
    const { run } = await session.busy();
    run.context.output('so far');
    const steer = await midturn.steer(id, { text: 'now', intent: 'note' });
    expect(await midturn.editSteer(id, steer.id, { max_wait_ms: 0 })).toMatchObject({ text: 'now', max_wait_ms: 0 });
    const [job] = (await midturn.listJobs(id)).data;
    expect(await midturn.getJob(id, job.id)).toEqual({ ...job, status: 'running', output: 'so far' });
    expect((await midturn.killJob(id, job.id)).status).toBe('killed');
    await expect(midturn.killJob(id, job.id)).rejects.toMatchObject({ code: 'job_not_running' });
  });

  test('a session is made, changed, listed, forked, compacted and deleted', async () => {
    const { midturn } = await connect();
    const { id } = await midturn.createSession({ title: 'first' });
    expect(await midturn.updateSession(id, { title: 'second' })).toMatchObject({ id, title: 'second' });
    const newest = await midturn.listSessions({ limit: 1, status: 'idle' });
    expect(newest.data).toEqual([await midturn.getSession(id)]);
    expect((await midturn.listSessions({ cursor: newest.next_cursor })).data).toHaveLength(1);

    const message = await midturn.appendMessage(id, { text: 'background' });
    expect((await midturn.listMessages(id)).data).toEqual([message]);
    const turn = await midturn.startTurn(id, { text: 'go' });
    expect(await midturn.waitForTurn(id, turn.id)).toMatchObject({ status: 'completed', output: 'ok' });
    const fork = await midturn.forkSession(id, { turn_id: turn.id });
    expect((await midturn.listMessages(fork.id, { order: 'desc' })).data[0].role).toBe('assistant');
    expect(await midturn.compact(id)).toMatchObject({ kind: 'compaction' });
    expect(await midturn.deleteSession(fork.id)).toBeUndefined();
    await expect(midturn.getSession(fork.id)).rejects.toMatchObject({ status: 404, code: 'not_found' });
  });

  test('a turn is paused, resumed, queued behind and interrupted', async () => {
    const { midturn, session, id } = await connect();
    const { turn } = await session.busy();
    expect((await midturn.pause(id, { expected_turn_id: turn.id })).status).toBe('paused');
    expect((await midturn.resume(id)).status).toBe('running');
    const queued = await midturn.startTurn(id, { text: 'next' });
    expect((await midturn.cancelTurn(id, queued.id)).status).toBe('cancelled');
    expect(await midturn.interrupt(id)).toEqual(await midturn.getTurn(id, turn.id));
    expect((await midturn.listTurns(id)).data.map(({ status }) => status)).toEqual(['interrupted', 'cancelled']);
  });

  test('a steer is sent, edited, retracted, waited for and forgotten', async () => {
    const { midturn, session, id } = await connect();
    const { finish } = await session.busy();
    const kept = await midturn.steer(id, { text: 'use npm', intent: 'note', persist: true });
    const gone = await midturn.steer(id, { text: 'never mind', intent: 'note' });
    expect((await midturn.editSteer(id, kept.id, { text: 'use pnpm' })).text).toBe('use pnpm');
    expect(await midturn.retractSteer(id, gone.id)).toEqual(await midturn.getSteer(id, gone.id));
    const [settled] = await Promise.all([midturn.waitForSteer(id, kept.id), finish()]);
    expect(settled).toMatchObject({ status: 'delivered', text: 'use pnpm' });
    expect((await midturn.forgetSteer(id, kept.id)).text).toBeNull();
    expect((await midturn.listSteers(id)).data.map(({ status }) => status)).toEqual(['delivered', 'retracted']);
  });

  test('an approval and a client tool are answered', async () => {
    const { app, midturn } = await connect();
    const client_tools = [{ name: 'ask', input_schema: { type: 'object' } }];
    const { id } = await midturn.createSession({ approval: ['hold'], client_tools });
    app.model.script({ tools: [app.hold.returns('ran')] }, { tools: [{ name: 'ask' }] });
    const events = midturn.streamTurn(id, { text: 'go' });
    await midturn.sendApproval(id, (await through(events, 'tool.waiting')).at(-1).call_id, { approved: true });
    await midturn.sendResult(id, (await through(events, 'tool.waiting')).at(-1).call_id, { text: 'answer' });
    expect((await through(events)).at(-1).turn.status).toBe('completed');
    expect(app.model.last.raw).toMatch(/"ran".*"answer"/);
  });

  test('a server-wide token reads the metrics until it is revoked', async () => {
    const { midturn, proxy } = await connect();
    const { id, token } = await midturn.createServerToken();
    const reader = new Midturn({ url: proxy.url, token });
    expect(await reader.whoami()).toMatchObject({ kind: 'server', scopes: ['read'] });
    expect(await reader.metrics()).toContain('# TYPE');
    await midturn.revokeServerToken(id);
    await expect(reader.metrics()).rejects.toMatchObject({ status: 401 });
    await expect(reader.health()).resolves.toBeUndefined();
    expect(await reader.node()).toEqual(SHARED_POSTGRES ? expect.stringMatching(/^node_/) : null);
  });

  test("a refusal is a MidturnError with the server's code, words and extras", async () => {
    const { midturn, session, id } = await connect();
    const { turn } = await session.busy();
    const error = await midturn.steer(id, { text: 'late', expected_turn_id: 'turn_old' }).catch((error) => error);
    expect(error).toBeInstanceOf(MidturnError);
    expect(error).toMatchObject({ status: 409, code: 'turn_mismatch', problem: { active_turn_id: turn.id } });
    expect(error.message).toBe(error.problem.detail);
  });
});

describe('on a network that cuts connections', () => {
  const words = Array.from({ length: 300 }, (_, i) => `wörd${i}🙂 `);

  test('a POST whose answers are lost takes effect once', async () => {
    const { midturn, session, id, proxy } = await connect();
    await session.busy();
    proxy.budgets.push(0, 400);
    const steer = await midturn.steer(id, { text: 'once' });
    expect(proxy.cuts).toBe(2);
    expect((await session.list('/steers')).map(({ id }) => id)).toEqual([steer.id]);
  });

  test('a DELETE whose answer is lost succeeds', async () => {
    const { app, session, id } = await connect();
    await session.busy();
    const [steer, queued] = [await session.note('never mind'), await session.start()];
    const token = await session.ok('POST', '/tokens', { scopes: ['read'] }, 201);
    const losing = async () => {
      const proxy = await FlakyProxy.start(app);
      proxy.budgets.push(0);
      onTestFinished(() => expect(proxy.cuts).toBe(1));
      return new Midturn({ url: proxy.url, token: app.token });
    };
    expect(await (await losing()).retractSteer(id, steer.id)).toMatchObject({ id: steer.id, status: 'retracted' });
    expect(await (await losing()).cancelTurn(id, queued.id)).toMatchObject({ id: queued.id, status: 'cancelled' });
    expect(await (await losing()).revokeSessionToken(id, token.id)).toBeUndefined();
    expect(await (await losing()).deleteSession(id)).toBeUndefined();
  });

  test("a session's events come exactly once, wherever the cuts fall", async () => {
    const { app, midturn, session, id, proxy } = await connect();
    const rest = gate();
    app.model.script({ text: [...words.slice(0, 150), rest, ...words.slice(150)] });
    proxy.budgets.push(100, 700, 1300, 2500, 1000);
    const events = midturn.events(id);
    await session.start();
    const seen = await through(events, 'text.delta');
    rest.open();
    seen.push(...(await through(events, 'turn.ended')));
    expect(proxy.cuts).toBe(5);
    expect(textIn(seen)).toBe(words.join(''));
    expect(idsIn(seen)).toEqual(idsIn(await through(midturn.events(id), 'turn.ended')));
    expect((await midturn.events(id, { after: seen.at(-2).id }).next()).value).toEqual(seen.at(-1));
  });

  test('a stream from now skips the past, and misses nothing if it is cut before its first event', async () => {
    const { midturn, session, id, proxy } = await connect();
    await session.run('past');
    const { opened, onState } = whenOpen();
    const seen = through(midturn.events(id, { after: 'now', onState }), 'turn.ended');
    await opened;
    proxy.down = true;
    proxy.cut();
    const turn = await session.run('while away');
    proxy.down = false;
    expect((await seen).filter((event) => event.turn).map((event) => [event.type, event.turn.id])).toEqual([
      ['turn.started', turn.id],
      ['turn.ended', turn.id],
    ]);
  });

  test("a streamed turn starts once, holds no other turn's events, and closes at its end", async () => {
    const { app, midturn, session, id, proxy } = await connect();
    const { release } = await session.busy();
    app.model.script({ text: 'The turn before.' }, { text: words });
    proxy.budgets.push(0);
    const events = midturn.streamTurn(id, { text: 'mine' });
    const [queued] = await through(events, 'turn.queued');
    proxy.cut();
    release();
    const seen = await through(events);
    expect(textIn(seen)).toBe(words.join(''));
    expect(seen.at(-1)).toMatchObject({ type: 'turn.ended', turn: { id: queued.turn.id } });
    expect(await session.list('/turns')).toHaveLength(2);
  });
});

describe('across a restart', () => {
  test('a stream goes on through a crash in mid-sentence, and so do a wait and a POST', async () => {
    const { app, midturn, id, proxy } = await connect();
    app.model.script({ text: ['Half a sen', gate()] }, { text: 'Whole.' });
    const turn = await midturn.startTurn(id, { text: 'go' });
    const events = midturn.events(id);
    const seen = await through(events, 'text.delta');
    const waited = midturn.waitForTurn(id, turn.id);
    proxy.down = true;
    proxy.cut();
    const again = midturn.startTurn(id, { text: 'again' });
    await app.crash();
    proxy.down = false;
    await again;
    seen.push(...(await through(events, 'turn.ended')), ...(await through(events, 'turn.ended')));
    expect(await waited).toMatchObject({ status: 'interrupted', reason: 'server_restart' });
    expect(textIn(seen)).toBe('Half a senWhole.');
    const discarded = seen.filter(({ type }) => type === 'message.discarded');
    expect(discarded).toMatchObject([{ message_id: seen.find(({ type }) => type === 'text.delta').message_id }]);
    expect(new Set(idsIn(seen)).size).toBe(idsIn(seen).length);
  });

  test('the feed opens again, and says so', async () => {
    const { app, midturn } = await connect();
    const opens = [gate(), gate()];
    const toOpen = [...opens];
    const seen = through(
      midturn.feed({ onState: (state) => state === 'open' && toOpen.shift().open() }),
      'session.created',
    );
    await opens[0];
    await app.restart();
    await opens[1];
    const { id } = await app.session();
    expect((await seen).at(-1).session.id).toBe(id);
  });
});

describe('a stream stops with a typed error', () => {
  test('401 when its token is revoked, and 403 beyond its reach', async () => {
    const { midturn, id, proxy } = await connect();
    const grant = await midturn.createSessionToken(id, { scopes: ['read'] });
    const guest = new Midturn({ url: proxy.url, token: grant.token });
    await expect(guest.feed().next()).rejects.toMatchObject({ status: 403, code: 'forbidden' });
    const { opened, onState } = whenOpen();
    const ending = through(guest.events(id, { onState })).catch((error) => error);
    await opened;
    await midturn.revokeSessionToken(id, grant.id);
    expect(await ending).toMatchObject({ name: 'MidturnError', status: 401, code: 'unauthorized' });
  });

  test('404 when its session is deleted, and 400 for an id that was never issued', async () => {
    const { midturn, id } = await connect();
    await expect(midturn.events(id, { after: 'nonsense' }).next()).rejects.toMatchObject({ status: 400 });
    const { opened, onState } = whenOpen();
    const ending = through(midturn.events(id, { onState })).catch((error) => error);
    await opened;
    await midturn.deleteSession(id);
    expect(await ending).toMatchObject({ status: 404, code: 'not_found' });
  });
});
