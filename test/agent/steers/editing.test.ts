import { describe, expect, test } from 'vitest';
import { gate } from '../../support/gate.ts';
import { expectProblem, start } from '../../support/harness.ts';
import { markersOf, textOf } from '../../support/prompt.ts';
import { LONG_WAIT } from '../../support/session.ts';
import { canary, IMAGE } from '../../support/tools.ts';

describe('editing a pending steer', () => {
  test('changes its words, and keeps its place and intent', async () => {
    const app = await start();
    const session = await app.session();
    const events = await session.events();
    const { finish } = await session.busy();
    const [draft, final] = [canary('draft'), canary('final')];
    const steer = await session.steer(draft, { intent: 'constraint', persist: false, max_wait_ms: LONG_WAIT });
    await session.note('second');
    const edited = await session.ok('PATCH', `/steers/${steer.id}`, { text: ` ${final}\n` });
    expect(edited).toMatchObject({ id: steer.id, status: 'pending', intent: 'constraint', text: final });
    expect((await events.next('steer.edited')).steer).toEqual(edited);
    await finish();
    expect(markersOf(app.model.last)).toEqual([
      { intent: 'constraint', text: final },
      { intent: 'note', text: 'second' },
    ]);
    app.assertNotWritten(draft, final);
  });

  test('can add an image', async () => {
    const app = await start();
    const session = await app.session();
    const { finish } = await session.busy();
    const steer = await session.note('like this');
    await session.ok('PATCH', `/steers/${steer.id}`, { content: [...steer.content, IMAGE] });
    await finish();
    expect(app.model.last.last.at(-1)).toMatchObject(IMAGE);
  });

  test('lasts through a crash if the steer is persisted', async () => {
    const app = await start();
    const session = await app.session();
    await session.busy();
    const steer = await session.note('<draft>', { persist: true });
    await session.ok('PATCH', `/steers/${steer.id}`, { text: '<final>' });
    await app.crash();
    await session.idle();
    expect(app.model.last.raw.match(/<(draft|final)>/g)).toEqual(['<final>']);
  });

  test.each([{}, { text: ' ' }, { text: 'a', intent: 'stop' }])(
    'is refused with %j, and changes nothing',
    async (body) => {
      const session = await (await start()).session();
      await session.busy();
      const steer = await session.note('the words');
      expectProblem(await session.call('PATCH', `/steers/${steer.id}`, body), 400, 'invalid_request');
      expect(await session.list('/steers')).toEqual([steer]);
    },
  );

  test('cannot take the slot past its limit of bytes', async () => {
    const session = await (await start({ maxPendingSteerBytes: 1500 })).session();
    await session.busy();
    const { id } = await session.note('x'.repeat(1000));
    await session.ok('PATCH', `/steers/${id}`, { text: 'y'.repeat(1000) });
    expectProblem(await session.call('PATCH', `/steers/${id}`, { text: 'z'.repeat(2000) }), 429, 'too_many_pending');
  });
});

describe('retracting a pending steer', () => {
  async function inFinalAnswer() {
    const app = await start();
    const session = await app.session();
    const rest = gate();
    app.model.script({ text: ['Done.', rest] });
    const turn = await session.start();
    await app.model.request(1);
    return { session, turn, rest };
  }

  test('settles it, answers whoever waits for it, and keeps it from the model', async () => {
    const app = await start();
    const session = await app.session();
    const { finish } = await session.busy();
    const steer = await session.note('a slip');
    await session.note('meant');
    const waiting = session.settled(steer);
    const retracted = await session.ok('DELETE', `/steers/${steer.id}`);
    expect(retracted).toMatchObject({ status: 'retracted', settled_at: expect.any(String) });
    expect((await waiting).status).toBe('retracted');
    await finish();
    expect(markersOf(app.model.last)).toEqual([{ intent: 'note', text: 'meant' }]);
    expect((await session.event('steer.retracted')).steer.id).toBe(steer.id);
  });

  test.each([{ maxPendingSteers: 2 }, { maxPendingSteerBytes: 10 }])(
    'again and again keeps only the newest words in memory (%j)',
    async (limit) => {
      const session = await (await start(limit)).session();
      await session.busy();
      for (const text of ['one..', 'two..', 'three', 'four.']) {
        const steer = await session.note(text);
        expect(await session.ok('DELETE', `/steers/${steer.id}`)).toMatchObject({ status: 'retracted', text });
      }
      const { data } = await session.ok('GET', '/steers');
      expect(data.map(({ text }) => text)).toEqual([null, null, 'three', 'four.']);
    },
  );

  test.each(['instruction', 'constraint', 'correction', 'stop'])(
    'lets the calls run that a %s would have skipped',
    async (intent) => {
      const app = await start();
      const session = await app.session();
      const { finish } = await session.busy({ others: [app.hold.returns('second')] });
      await session.ok('DELETE', `/steers/${(await session.steer('a slip', { intent, max_wait_ms: LONG_WAIT })).id}`);
      expect((await finish()).reason).toBe('answered');
      expect(textOf(app.model.last.last)).toBe('held output\nsecond');
      expect(app.model.last.mayCallTools).toBe(true);
    },
  );

  test('during the final answer lets the turn end there', async () => {
    const { session, turn, rest } = await inFinalAnswer();
    await session.ok('DELETE', `/steers/${(await session.note('a slip')).id}`);
    rest.open();
    expect(await session.wait(turn)).toMatchObject({ steps: 1, output: 'Done.' });
  });

  test('that alone kept a paused turn open leaves nothing more to ask the model', async () => {
    const { session, turn, rest } = await inFinalAnswer();
    await session.pause();
    const steer = await session.note('a slip');
    rest.open();
    await session.event('message.completed', 2);
    await session.ok('DELETE', `/steers/${steer.id}`);
    await session.post('/resume');
    expect(await session.wait(turn)).toMatchObject({ reason: 'answered', steps: 1, output: 'Done.' });
  });

  test('lasts through a crash, so that a persisted one is not promoted', async () => {
    const app = await start();
    const session = await app.session();
    await session.busy();
    await session.ok('DELETE', `/steers/${(await session.note('a slip', { persist: true })).id}`);
    await app.crash();
    expect(await session.idle()).toHaveLength(1);
    await session.run();
    expect(app.model.last.raw).not.toContain('a slip');
  });
});

describe.each([
  ['PATCH', { text: 'too late' }],
  ['DELETE', undefined],
])('%s of a steer', (method, body) => {
  test('is refused, with the steer as it stands, in every status but pending', async () => {
    const app = await start();
    const session = await app.session();
    const statusOnRefusal = async ({ id }) =>
      expectProblem(await session.call(method, `/steers/${id}`, body), 409, 'steer_not_pending').steer.status;
    const { release } = await session.busy();
    const headers = gate();
    app.model.script({ before: headers, text: [gate()] });
    const [sent, retracted] = [await session.note('sent'), await session.note('retracted')];
    await session.ok('DELETE', `/steers/${retracted.id}`);
    expect(await statusOnRefusal(retracted)).toBe('retracted');
    release();
    await app.model.request(2);
    expect(await statusOnRefusal(sent)).toBe('sending');
    headers.open();
    await session.settled(sent);
    expect(await statusOnRefusal(sent)).toBe('delivered');
    const dropped = await session.note('dropped');
    await session.interrupt();
    expect(await statusOnRefusal(dropped)).toBe('dropped');
    expect(await statusOnRefusal(await session.note('promoted'))).toBe('promoted');
    expectProblem(await session.call(method, '/steers/steer_none', body), 404, 'not_found');
  });
});
