import { once } from 'node:events';
import http from 'node:http';
import { json, text } from 'node:stream/consumers';
import { setImmediate as nextTurnOfLoop } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { eventually } from '../support/files.ts';
import { start } from '../support/harness.ts';
import { StoreSpy } from '../support/store.ts';

const MB = 1_000_000;

/** More than the buffers of two sockets hold. */
const MESSAGE = 'é'.repeat(8 * MB);

const inFlight = (app) => eventually(async () => Math.round((await app.gauge('bytes_in_flight')) / MB));

function open(app, method: string, route: string) {
  const headers = { authorization: `Bearer ${app.token}` };
  const request = http.request(app.url + route, { method, headers, agent: false }).on('error', () => undefined);
  onTestFinished(() => void request.destroy());
  return request;
}

function stalledUpload(app, megabytes: number) {
  const request = open(app, 'POST', '/sessions');
  request.write('{'.padEnd(megabytes * MB));
  return Object.assign(request, { answer: once(request, 'response').then(([response]) => json(response), String) });
}

/** A stream's headers come before its event is loaded, so this waits for the first bytes too. */
async function stalledReader(app, route: string) {
  const [response] = await once(open(app, 'GET', route).end(), 'response');
  await eventually(() => response.readableLength).toBeGreaterThan(0);
  return response;
}

async function withLargeMessages(count: number, options = {}) {
  const app = await start({ maxPromptTokens: 10 * MB, ...options });
  const session = await app.session();
  for (let n = 0; n < count; n++) await session.ok('POST', '/messages', { text: MESSAGE }, 201);
  return { app, session };
}

describe('request bodies', () => {
  test('that have stalled make way for a new one, and the rest can still be finished', async () => {
    const app = await start({ maxBodyBytesInFlight: 4.5 * MB });
    const first = stalledUpload(app, 3);
    await inFlight(app).toBe(3);
    const second = stalledUpload(app, 1);
    await inFlight(app).toBe(4);
    await app.session({ metadata: { notes: 'x'.repeat(MB) } });
    expect(await first.answer).toMatchObject({ status: 503, detail: expect.stringContaining('large bodies') });
    await inFlight(app).toBe(1);
    expect(await second.end('}').answer).toMatchObject({ status: 'idle' });
    await inFlight(app).toBe(0);
  });

  test('pass if they are small, or alone, whatever the budget', async () => {
    const app = await start({ maxBodyBytesInFlight: 1 });
    const session = await app.session();
    const alone = stalledUpload(app, 2);
    await inFlight(app).toBe(2);
    await session.note('x'.repeat(60_000));
    expect(await alone.end('}').answer).toMatchObject({ status: 'idle' });
  });

  test('stop counting when the client leaves, when they are refused, and while the request waits', async () => {
    const app = await start();
    const [session, left] = [await app.session(), stalledUpload(app, 2)];
    await inFlight(app).toBe(2);
    left.destroy();
    await app.ok('POST', '/sessions', { unknown: 'x'.repeat(2 * MB) }, 400);
    app.model.script({ tools: [app.hold.call()] });
    const waiting = session.run('x'.repeat(2 * MB));
    const run = await app.hold.started(1);
    await inFlight(app).toBe(0);
    run.finish();
    await waiting;
  });
});

describe('a large event', () => {
  test('comes once and in its place, though the store is slow', async () => {
    const store = new StoreSpy();
    const session = await (await start({ wrapStore: store.wrap })).session();
    for (let n = 0; n < 8; n++) await session.ok('POST', '/messages', { text: 'x'.repeat(70_000) }, 201);
    await session.ok('POST', '/messages', { text: 'the last' }, 201);
    store.beforeRead = async () => {
      for (let turns = 0; turns < 10; turns++) await nextTurnOfLoop();
    };
    const events = await session.events();
    await events.next('message.completed', ({ $id }) => $id === '9');
    expect(
      events
        .of('message.completed')
        .map(({ $id }) => $id)
        .join(' '),
    ).toBe('1 2 3 4 5 6 7 8 9');
  });

  test('is held once for all who replay it, and each gets it whole with no heartbeat inside', async () => {
    const { app, session } = await withLargeMessages(1, { heartbeatMs: 1 });
    const viewers = [];
    for (let n = 0; n < 3; n++) viewers.push(await stalledReader(app, `${session.path}/events`));
    await inFlight(app).toBe(16);
    await session.ok('DELETE', '', undefined, 204);
    for (const viewer of viewers) {
      const [, data] = /^data: (.*)$/m.exec(await text(viewer));
      expect(JSON.parse(data).message.content[0].text === MESSAGE).toBe(true);
    }
    await inFlight(app).toBe(0);
  });

  test.for([
    ['events?after=0', 'events?after=1'],
    ['messages', 'messages?cursor=1'],
  ])('or answer that nobody reads is cut off when another needs its room: %s', async (routes) => {
    const { app, session } = await withLargeMessages(2, { maxBodyBytesInFlight: 20 * MB });
    const first = await stalledReader(app, `${session.path}/${routes[0]}`);
    await inFlight(app).toBe(16);
    const second = await stalledReader(app, `${session.path}/${routes[1]}`);
    await expect(text(first)).rejects.toMatchObject({ code: 'ECONNRESET' });
    await inFlight(app).toBe(16);
    second.destroy();
    await inFlight(app).toBe(0);
  });
});
