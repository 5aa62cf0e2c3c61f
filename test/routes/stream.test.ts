import { once } from 'node:events';
import http from 'node:http';
import { describe, expect, onTestFinished, test } from 'vitest';
import { expectProblem, start } from '../support/harness.ts';
import { SHARED_POSTGRES } from '../support/postgres.ts';
import { shownText } from '../support/stream.ts';

const openStreams = (app) => app.gauge('open_streams');

const eventually = (probe) => expect.poll(probe, { timeout: 30_000, interval: 10 });

/** A viewer that reads nothing until it is told to. */
async function stalledViewer(app, session): Promise<http.IncomingMessage> {
  const headers = { authorization: `Bearer ${app.token}` };
  const request = http.get(`${app.url}${session.path}/events`, { headers, agent: false });
  onTestFinished(() => void request.destroy());
  const [response] = await once(request, 'response');
  return response.setEncoding('utf8');
}

/** Lets a stalled viewer read up to the message "the last", and gives its events. */
async function catchUp(viewer: http.IncomingMessage) {
  let raw = '';
  for await (const text of viewer) {
    raw += text;
    if (/the last.*\n\n/.test(text)) break;
  }
  return [...raw.matchAll(/^data: (.*)\n/gm)].map(([, data]) => JSON.parse(data));
}

/** A turn with far more events than the buffers of two sockets hold. */
async function flood(app, session) {
  app.model.script({ text: Array(80).fill('x'.repeat(100_000)) });
  expect(await session.run()).toMatchObject({ status: 'completed' });
}

describe('an event stream', () => {
  test('has headers that keep proxies from holding it back, and frames of one data line', async () => {
    const app = await start();
    const session = await app.session();
    app.model.script({ thinking: 'hm', text: 'one\n\nevent: forged\rdata: {}\u2028' });
    const stream = await app.stream('POST', `${session.path}/turns`, { text: 'go' });
    expect(await stream.ended).toBe('closed');
    expect(Object.fromEntries(stream.headers)).toMatchObject({
      'content-type': 'text/event-stream; charset=utf-8',
      'cache-control': 'no-store, no-transform',
      'x-accel-buffering': 'no',
    });
    expect(stream.raw).toMatch(/^((id: \S+\n)?event: [a-z.]+\ndata: [^\r\n]+\n\n)+$/);
    expect(shownText(stream.events)).toBe('one\n\nevent: forged\rdata: {}\u2028');
    for (const event of stream.events) {
      expect(event).toMatchObject({ $event: event.type, session_id: session.id, turn_id: stream.events[0].turn.id });
      expect('created_at' in event).toBe(!event.type.endsWith('.delta'));
    }
  });

  test('gives thinking and tool output no id, and no replay holds them', async () => {
    const app = await start();
    const session = await app.session();
    const live = await session.events();
    app.model.fallback = { thinking: 'Let me see', text: 'ok' };
    const { run, finish } = await session.busy();
    run.context.output('50%');
    await finish();
    const replay = await session.events();
    await Promise.all([live.next('turn.ended'), replay.next('turn.ended')]);
    const liveOnly = live.events.filter(({ $id }) => !$id).map(({ type }) => type);
    expect(new Set(liveOnly)).toEqual(new Set(['session.updated', 'tool.output', 'thinking.delta']));
    expect(replay.events.filter(({ $id }) => !$id)).toEqual([]);
  });

  test.for(['/events', '/sessions/ID/events'])('sends comments on %s while nothing happens', async (route) => {
    const app = await start({ heartbeatMs: 5 });
    const stream = await app.stream('GET', route.replace('ID', (await app.session()).id));
    await stream.until('three heartbeats', () => stream.raw.split('\n\n').length > 3);
    expect(stream.raw).toMatch(/^(: heartbeat\n\n)+$/);
  });

  test("goes on to live events when its first frames overfill the socket's buffer", async () => {
    const session = await (await start()).session();
    await session.run('word '.repeat(20_000));
    const events = await session.events();
    const next = await session.run();
    expect((await events.next('turn.ended', 2)).turn.id).toBe(next.id);
  });

  test('ends when its session is deleted', async () => {
    const session = await (await start()).session();
    const stream = await session.events();
    await session.busy();
    await session.ok('DELETE', '', undefined, 204);
    expect(await stream.ended).toBe('closed');
    expect(stream.types.filter((type) => type !== 'session.updated').slice(-2)).toEqual([
      'turn.ended',
      'session.deleted',
    ]);
  });

  test('is released when its viewer leaves, and HEAD opens none', async () => {
    const app = await start();
    const session = await app.session();
    for (const route of ['/events', `${session.path}/events`]) {
      const head = await app.call('HEAD', route);
      expect([head.status, head.headers.get('content-type')]).toEqual([200, 'text/event-stream; charset=utf-8']);
    }
    expect(await openStreams(app)).toBe(0);
    const streams = [await session.events(), await app.stream('GET', '/events')];
    expect(await openStreams(app)).toBe(2);
    for (const stream of streams) stream.close();
    await eventually(() => openStreams(app)).toBe(0);
  });
});

describe('?format=ndjson', () => {
  test('gives one object a line, with the id to resume from', async () => {
    const app = await start();
    const session = await app.session();
    app.model.script({ text: 'two\nlines' });
    const { text, headers } = await session.post('/turns?format=ndjson', { text: 'go' });
    expect(headers.get('content-type')).toBe('application/x-ndjson');
    const lines = text.trimEnd().split('\n');
    const replay = await session.events();
    await replay.next('turn.ended');
    expect(lines.map((line) => JSON.parse(line))).toEqual(
      replay.events.map(({ $id, $event: _, ...event }) => ({ ...event, id: $id })),
    );
  });

  test.for(['/events', '/sessions/ID/events'])('keeps %s alive with blank lines, which jq skips', async (route) => {
    const app = await start({ heartbeatMs: 5 });
    const session = await app.session();
    const stream = await app.stream('GET', `${route.replace('ID', session.id)}?format=ndjson`);
    await stream.until('a heartbeat', () => stream.raw);
    await session.run();
    await stream.until('the end', () => /turn\.ended.*\n/.test(stream.raw));
    expect(stream.raw).toMatch(/^\n+(\{.*\}\n+)+$/);
  });

  test('is the only other format', async () => {
    const problem = expectProblem(await (await start()).call('GET', '/events?format=xml'), 400, 'invalid_request');
    expect(problem.detail).toMatch(/format.*ndjson/);
  });
});

describe('a viewer that reads nothing', () => {
  test('holds up no turn, and misses nothing when it reads again', async () => {
    const app = await start();
    const session = await app.session();
    const viewer = await stalledViewer(app, session);
    await flood(app, session);
    await session.post('/messages', { text: 'the last' });
    const events = await catchUp(viewer);
    expect(shownText(events).length).toBe(8_000_000);
    expect(events.filter(({ type }) => type === 'turn.ended')).toHaveLength(1);
  });

  // On PostgreSQL, the last message is followed by one more, which says that the session has given up its node.
  test.skipIf(SHARED_POSTGRES)('is kept only the latest `session.updated` when each is large', async () => {
    const app = await start();
    const session = await app.session({ metadata: { notes: 'x'.repeat(1_000_000) } });
    const viewer = await stalledViewer(app, session);
    await flood(app, session);
    await session.ok('PATCH', '', { title: 'stalled' });
    for (let turns = 0; turns < 5; turns++) await session.run();
    await session.post('/messages', { text: 'the last' });
    const updates = (await catchUp(viewer)).filter(({ session }) => session?.title === 'stalled');
    expect(updates.map(({ type, session }) => [type, session.status])).toEqual([['session.updated', 'idle']]);
  });

  test('is cut off in the end, while one that merely has nothing to read is kept', async () => {
    const app = await start({ heartbeatMs: 10, stallTimeoutMs: 50 });
    const session = await app.session();
    const other = await app.session();
    const quiet = await other.events();
    const viewer = await stalledViewer(app, session);
    await flood(app, session);
    await eventually(() => openStreams(app)).toBe(1);
    expect(await once(viewer.resume(), 'error')).toMatchObject([{ code: 'ECONNRESET' }]);
    await other.run();
    await quiet.next('turn.ended');
  });
});
