import { describe, expect, test } from 'vitest';
import { evicted } from '../../prompt/work.ts';
import { expectProblem } from '../../support/harness.ts';
import { markersOf } from '../../support/prompt.ts';
import { LONG_WAIT } from '../../support/session.ts';
import { canary } from '../../support/tools.ts';
import { endOf, markerTexts, resultTexts, startFamily, statuses, task } from './family.ts';

const relaysOf = async ({ root }, { id }) => statuses((await root.get(`/steers/${id}`)).relays);

describe('a steer to the root', () => {
  test.for(['instruction', 'note', 'constraint', 'correction', 'stop'])(
    'reaches every child as a marker with its intent, and is stored in none (%s)',
    async (intent) => {
      const family = await startFamily();
      const { root, app } = family;
      const { finish } = await family.busy(['A', 'B']);
      const text = canary();
      const steer = await root.steer(text, { intent, persist: false, max_wait_ms: LONG_WAIT, sender_id: 'ann' });
      const inState = (status) => [1, 2].map((n) => ({ session_id: family.child(n).id, status }));
      expect(steer.relays).toEqual(inState('pending'));
      expect((await finish()).reason).toBe(intent === 'stop' ? 'stopped' : 'answered');
      for (const name of ['A', 'B', 'go']) expect(markersOf(family.last(name))).toEqual([{ intent, text }]);
      expect(resultTexts(family.last('go'))).toEqual(['A is done', 'B is done']);
      expect((await root.list('/steers'))[0].relays).toEqual(inState('delivered'));
      expect(await family.child(2).list('/steers')).toMatchObject([
        { relay_of: steer.id, sender_id: 'ann', text: null },
      ]);
      expect((await root.event('relay.updated', 4)).relay.status).toBe('delivered');
      app.assertNotWritten(text);
    },
  );

  test("cuts a child's reply and moves a child's call, while the root moves the tasks", async () => {
    const family = await startFamily();
    family.script('go', { tools: [task('A'), task('B')] });
    family.script('A', { tools: [family.app.hold.call()] });
    family.holdReply('B');
    await family.root.start();
    await family.app.hold.started(1);
    await family.child(2).event('text.delta');
    await family.root.steer('not that');
    const requests = await Promise.all(['go', 'A', 'B'].map((name) => family.request(name, 2)));
    expect(requests.flatMap(markerTexts)).toEqual(Array(3).fill('not that'));
    expect(requests.flatMap(resultTexts)).toEqual(Array(3).fill(expect.stringMatching(/moved to the background/)));
  });

  test('that redirects kills the children, moved or not, and is dropped there and never promoted', async () => {
    const family = await startFamily();
    const { root, app } = family;
    const { turn } = await family.busy();
    family.script('go', { tools: [task('B')] });
    family.script('B', { tools: [app.hold.call()] });
    await family.move();
    await app.hold.started(2);
    const steer = await root.steer('other way', { intent: 'redirect' });
    expect([statuses(steer.relays), app.hold.runs.map(({ context }) => context.signal.aborted)]).toEqual([
      ['dropped', 'dropped'],
      [true, true],
    ]);
    await root.ended(turn);
    expect(await family.child(1).list('/steers')).toMatchObject([{ reason: 'turn_ended' }]);
    expect((await family.child(1).list('/turns')).map(endOf)).toEqual(['interrupted user']);
  });

  test('that stops ends a moved task with the turn', async () => {
    const family = await startFamily();
    const { turn, runs } = await family.busy();
    await family.move();
    const steer = await family.root.steer('enough', { intent: 'stop' });
    expect(endOf(await family.root.ended(turn))).toBe('completed stopped');
    expect([await relaysOf(family, steer), runs[0].context.signal.aborted]).toEqual([['dropped'], true]);
  });

  test.for([{ tools: ['task'] }, { tools: ['task', 'hold'] }])(
    'is a marker even after the last reply of a child whose root has the tools $tools',
    async ({ tools }) => {
      const family = await startFamily({ tools, client_tools: [] });
      family.script('go', { tools: [task('A')] });
      const endReply = family.holdReply('A');
      const turn = await family.root.start();
      await family.request('A', 1);
      const text = canary();
      await family.root.note(text);
      endReply();
      await family.root.ended(turn);
      expect(markersOf(family.last('A'))).toEqual([{ intent: 'note', text }]);
      family.app.assertNotWritten(text);
    },
  );

  test('is edited and retracted in the children that have yet to read it', async () => {
    const family = await startFamily();
    const { root } = family;
    const { runs, finish } = await family.busy(['A', 'B']);
    const [edited, retracted] = [await root.note('first'), await root.note('second')];
    runs[0].finish();
    await root.event('tool.finished');
    await root.ok('PATCH', `/steers/${edited.id}`, { text: 'edited' });
    expect(statuses((await root.ok('DELETE', `/steers/${retracted.id}`)).relays)).toEqual(['delivered', 'retracted']);
    await finish();
    expect(['A', 'B', 'go'].map(family.last).map(markerTexts)).toEqual([['first', 'second'], ['edited'], ['edited']]);
  });

  test('that is forgotten once it has settled is taken back from the children that have yet to read it', async () => {
    const family = await startFamily();
    const { root, app } = family;
    const { finish } = await family.busy();
    const [settled, pending] = [canary(), canary()];
    const steers = [await root.note(settled, { persist: true })];
    family.script('go', { text: 'Half' });
    await family.move();
    await root.event('message.completed', ({ message }) => message.content.at(-1).text === 'Half');
    await root.pause();
    steers.push(await root.note(pending, { persist: true }));
    for (const { id } of steers) await root.ok('POST', `/steers/${id}/forget`);
    await root.resume();
    await finish();
    expect([markerTexts(family.last('A')), await relaysOf(family, steers[0])]).toEqual([[pending], ['retracted']]);
    expect(app.whereWritten(settled)).toEqual([]);
  });
});

describe('a child that starts later', () => {
  test('gets the steers of the turn, but none that was retracted or kept to the root', async () => {
    const family = await startFamily({}, { maxTasks: 1 });
    const { root, app } = family;
    family.script('go', { tools: [app.hold.call()] }, { tools: [task('A'), task('B')] });
    const turn = await root.start();
    const run = await app.hold.started(1);
    const steer = await root.note('for all');
    await root.note('private', { relay: false });
    await root.ok('DELETE', `/steers/${(await root.note('retracted')).id}`);
    run.finish();
    await root.ended(turn);
    expect(['A', 'B'].map(family.last).map(markerTexts)).toEqual([['for all'], ['for all']]);
    expect([steer.relays, await relaysOf(family, steer)]).toEqual([[], ['delivered', 'delivered']]);
  });

  const BREAKS = {
    'no break': () => undefined,
    'an eviction': evicted,
    'a crash': (app) => app.crash(),
  };

  test.for(Object.keys(BREAKS))(
    "gets the root's persisted steers, but no stop and none forgotten, after %s",
    async (name) => {
      const options = { onRestart: 'resume', ...(name === 'an eviction' && { idleEvictMs: 1 }) };
      const family = await startFamily({ approval: ['task'] }, options);
      const { root, app } = family;
      family.script('go', { tools: [app.hold.call()] });
      const first = await root.start();
      const run = await app.hold.started(1);
      const rule = await root.steer('rule', { intent: 'constraint', max_wait_ms: LONG_WAIT });
      const forgotten = await root.note('forgotten', { persist: true });
      await root.note('private', { persist: true, relay: false });
      await root.note('of that turn');
      await root.steer('stop', { intent: 'stop', persist: true });
      run.finish();
      await root.ended(first);
      family.script('go', { tools: [task('A')] });
      const turn = await root.run();
      await BREAKS[name](app);
      await root.ok('POST', `/steers/${forgotten.id}/forget`);
      await family.answer(turn.waiting_for[0]);
      await root.ended(turn);
      expect(markersOf(family.last('A'))).toEqual([{ intent: 'constraint', text: 'rule' }]);
      expect(await relaysOf(family, rule)).toEqual(['delivered']);
    },
  );

  test('gets a steer that became a message of the root, even after a crash', async () => {
    const family = await startFamily({ approval: ['task'], on_restart: 'resume' });
    const { root, app } = family;
    const endReply = family.holdReply('go');
    family.script('go', { tools: [task('A')] });
    const turn = await root.start();
    await root.event('text.delta');
    const steer = await root.note('and this');
    endReply();
    const { waiting_for } = await root.wait(turn);
    await app.crash();
    await family.answer(waiting_for[0]);
    await root.ended(turn);
    expect([(await root.settled(steer)).via, markerTexts(family.last('A'))]).toEqual(['message', ['and this']]);
  });
});

describe('a steer to one child', () => {
  test("reaches no other, and the root's model is told without its words", async () => {
    const family = await startFamily();
    const { finish } = await family.busy(['A', 'B']);
    const text = canary();
    await family.child(1).note(text);
    await finish();
    expect(['A', 'B', 'go'].map(family.last).map(markerTexts)).toEqual([[text], [], []]);
    expect(resultTexts(family.last('go'))).toEqual([
      expect.stringMatching(/steered this task.*A is done/s),
      'B is done',
    ]);
    family.app.assertNotWritten(text);
  });

  test('keeps to the limits of a slot, even as an edit of a relay', async () => {
    const family = await startFamily({}, { maxPendingSteerBytes: 2000 });
    await family.busy();
    await family.root.note('short');
    const [{ id }] = await family.child(1).list('/steers');
    expectProblem(
      await family.child(1).call('PATCH', `/steers/${id}`, { text: 'x'.repeat(3000) }),
      429,
      'too_many_pending',
    );
  });
});
