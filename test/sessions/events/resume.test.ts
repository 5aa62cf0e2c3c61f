import { once } from 'node:events';
import { EventSource } from 'eventsource';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Event } from '../../../src/protocol/events.ts';
import { FlakyProxy } from '../../client/proxy.ts';
import { gate, Watch } from '../../support/gate.ts';
import { expectProblem, start } from '../../support/harness.ts';
import { seeded } from '../../support/random.ts';
import { shownText } from '../../support/stream.ts';
import { resumed, story } from './story.ts';

/** Pieces of a reply, each of which waits until `viewer` has it, so that each gets an id of its own. */
const oneByOne = (viewer, ...pieces: string[]) =>
  pieces.flatMap((piece) => [piece, () => viewer.next('text.delta', ({ text }) => text.endsWith(piece))]);

/** Two turns with stored events in mid-sentence, a discarded reply, a reply cut by a correction, and a tool. */
async function eventfulSession() {
  const app = await start();
  const session = await app.session();
  const live = await session.events();
  const say = (...pieces: string[]) => oneByOne(live, ...pieces);
  app.model.script(
    { text: [...say('Lost ', 'words'), () => session.note('first'), ...say(' and more')], cut: 'reset' },
    {
      text: [...say('Héllo ', '😀 '), () => session.start('second turn'), ...say('日本語\n\n', 'id: 9\r\n')],
      tools: [app.hold.returns('done')],
    },
    {
      text: [...say('Wrong '), session.pause, session.resume, ...say('way'), () => correct(), gate()],
    },
    { text: say('Right ', 'road.') },
    { text: say('The ', 'end.') },
  );
  const correct = () => session.steer('no', { intent: 'correction' });
  await session.start();
  await live.next('turn.ended', 2);
  return { app, session, events: live.events.filter(({ $id }) => $id) };
}

/** A reply that is held open after four deltas, with a stored event among them. */
async function inMidReply() {
  const app = await start();
  const session = await app.session();
  const live = await session.events();
  const say = (...pieces: string[]) => oneByOne(live, ...pieces);
  app.model.script({ text: [...say('One ', 'two '), () => session.note('hm'), ...say('three ', 'four'), gate()] });
  await session.start();
  return { app, session, live, last: await live.next('text.delta', 4) };
}

/** Resuming from each id in turn must complete the story that was told up to it. */
async function expectEveryIdToResume(session, events) {
  const last = events.at(-1).$id;
  expect(story(await resumed(session, '0', last))).toEqual(story(events));
  for (const [index, { $id }] of events.slice(0, -1).entries()) {
    const whole = [...events.slice(0, index + 1), ...(await resumed(session, $id, last))];
    expect(story(whole), `resumed from ${$id}`).toEqual(story(events));
  }
}

describe('resuming', () => {
  test('gives the rest exactly once from every id, before and after a restart', async () => {
    const { app, session, events } = await eventfulSession();
    expect(shownText(events)).toBe('Héllo 😀 日本語\n\nid: 9\r\nWrong wayRight road.The end.');
    expect(events.filter(({ type }) => type === 'text.delta')).toHaveLength(13);
    expect(new Set(events.map(({ $id }) => $id)).size).toBe(events.length);
    await expectEveryIdToResume(session, events);
    await app.restart();
    await expectEveryIdToResume(session, events);
  });

  test('works from every id of a reply that is still being written', async () => {
    const { session, live } = await inMidReply();
    await expectEveryIdToResume(
      session,
      live.events.filter(({ $id }) => $id),
    );
  });

  test('after a crash takes the ids of text that was never stored, discards it, and reuses no id', async () => {
    const { app, session, live, last } = await inMidReply();
    const { $id, message_id } = last;
    await app.crash();
    await session.run();
    const rest = await resumed(session, $id, (await session.get()).last_event_id);
    expect(rest[0]).toMatchObject({ type: 'message.discarded', message_id });
    const events = [...live.events, ...rest].filter((event) => event.$id);
    expect(new Set(events.map((event) => event.$id)).size).toBe(events.length);
    expect(shownText(events)).toBe('ok');
    await expectEveryIdToResume(session, events);
  });

  test('follows Last-Event-ID rather than ?after', async () => {
    const session = await (await start()).session();
    await session.run();
    const byQuery = await session.events('?after=1');
    const byHeader = await session.events('?after=1', { headers: { 'last-event-id': '2' } });
    await Promise.all([byQuery.next('turn.ended'), byHeader.next('turn.ended')]);
    expect(byQuery.events[0].$id).toBe('2');
    expect(byHeader.events).toEqual(byQuery.events.slice(1));
  });

  test('refuses an id that the session cannot have issued', async () => {
    const session = await (await start()).session();
    await session.run();
    for (const id of ['99', '-1', '01', '1.1', '2.3', '2.0', '4.1', '1e0', 'NOW', '9'.repeat(400), '<b>']) {
      const problem = expectProblem(await session.call('GET', `/events?after=${id}`), 400, 'invalid_request');
      expect(problem.detail).toContain(id.slice(0, 100));
    }
  });
});

describe('?after=now', () => {
  test('skips the past, the first half of a sentence included', async () => {
    const app = await start();
    const session = await app.session();
    const rest = gate();
    app.model.script({ text: ['Before ', rest, 'after'] });
    await session.start();
    await session.event('text.delta');
    const late = await session.events('?after=now');
    rest.open();
    await late.next('turn.ended');
    expect(late.types.slice(0, 3)).toEqual(['text.delta', 'message.completed', 'turn.ended']);
    expect(shownText(late.events)).toBe('after');
  });
});

describe('a page of messages', () => {
  test('says where to follow on from, before a reply that is being written', async () => {
    const app = await start();
    const session = await app.session();
    await session.run('earlier');
    const rest = gate();
    app.model.script({ text: ['Half ', rest, 'whole'] });
    await session.start();
    await session.event('text.delta', ({ text }) => text === 'Half ');
    await session.start('a stored event in mid-sentence');
    const page = await session.get('/messages');
    const stream = await session.events(`?after=${page.last_event_id}`);
    rest.open();
    await stream.next('turn.ended', 2);
    expect(shownText(stream.events)).toBe('Half wholeok');
    const followed = stream.of('message.completed').map(({ message }) => message);
    expect([...page.data, ...followed]).toEqual(await session.list('/messages'));
  });
});

describe('the eventsource package', () => {
  test.for([11, 222, 3333])(
    'gets everything once through a proxy that cuts at random bytes (seed %i)',
    async (seed) => {
      const app = await start();
      const session = await app.session();
      const random = seeded(seed);
      const proxy = await FlakyProxy.start(app);
      proxy.budgets.push(...Array.from({ length: 10_000 }, () => random(1800)));
      const { token } = await session.ok('POST', '/tokens', { scopes: ['read'] }, 201);
      const source = new EventSource(`${proxy.url}${session.path}/events?token=${token}`, { fetch: withQuickRetry });
      onTestFinished(() => source.close());
      const received = [];
      const watch = new Watch();
      for (const { shape } of Event.options) {
        source.addEventListener(shape.type.value, ({ data, lastEventId }) => {
          if (!shape.type.value.startsWith('session.')) received.push({ ...JSON.parse(data), $id: lastEventId });
          watch.changed();
        });
      }
      await once(source, 'open');

      const words = Array.from({ length: 60 }, (_, n) => `«${n}»😀 `);
      const arrived = (word) => () => watch.until(word, () => received.some(({ text }) => text?.endsWith(word)));
      const text = words.flatMap((word, n) => [word, n % 20 === 10 ? () => session.note('hm') : arrived(word)]);
      app.model.script({ text: 'Discarded', cut: 'eof' }, { text, tools: [app.hold.returns('done')] });
      await session.start();
      await watch.until('the end', () => received.some(({ type }) => type === 'turn.ended'));

      expect(shownText(received)).toBe(`${words.join('')}ok`);
      expect(story(received)).toEqual(story(await resumed(session, '0', received.at(-1).$id)));
      expect(proxy.cuts).toBeGreaterThan(10);
    },
  );
});

/** Spares the test the three seconds that an EventSource waits before it reconnects. */
async function withQuickRetry(url, init) {
  let body: AsyncIterable<Uint8Array> | Uint8Array[] = [];
  try {
    const response = await fetch(url, init);
    if (!response.ok) return response;
    body = response.body;
  } catch (error) {
    if (init.signal.aborted) throw error;
  }
  async function* chunks() {
    yield Buffer.from('retry: 1\n\n');
    yield* body;
  }
  return new Response(chunks(), { headers: { 'content-type': 'text/event-stream' } });
}
