import { describe, expect, test } from 'vitest';
import { gate } from '../../support/gate.ts';
import { start } from '../../support/harness.ts';
import { assertExtends, markersOf, resultsOf, textOf } from '../../support/prompt.ts';
import { LONG_WAIT } from '../../support/session.ts';
import { shownText } from '../../support/stream.ts';

const INTENTS = [
  { intent: 'instruction', cancels: true, skips: true, reason: 'answered' },
  { intent: 'note', cancels: false, skips: false, reason: 'answered' },
  { intent: 'constraint', cancels: false, skips: true, reason: 'answered' },
  { intent: 'correction', cancels: true, skips: true, reason: 'answered' },
  { intent: 'stop', cancels: true, skips: true, reason: 'stopped' },
];

async function setUp(fields = {}, options = {}) {
  const app = await start(options);
  const session = await app.session({ steer_max_wait_ms: LONG_WAIT, ...fields });
  const events = await session.events();
  const outcomes = async () => {
    await events.next('turn.ended');
    return events.of('tool.finished').map(({ outcome }) => outcome);
  };
  return { app, session, events, outcomes };
}

describe.each(INTENTS)('a patient $intent', ({ intent, cancels, skips, reason }) => {
  const laterCall = skips ? 'skipped' : 'ok';

  /** The turn ends as the intent says, and the model has read the steer in its last request. */
  async function expectHeard({ app, session }, steer, via = 'marker') {
    expect(await session.ended(steer.turn_id)).toMatchObject({ status: 'completed', reason });
    expect(await session.settled(steer)).toMatchObject({ status: 'delivered', intent, via });
    expect(markersOf(app.model.last)).toEqual(via === 'marker' ? [{ intent, text: 'the words' }] : []);
    expect(app.model.last.raw).toContain('the words');
    expect(app.model.last.mayCallTools).toBe(intent !== 'stop');
  }

  test(`${cancels ? 'cancels' : 'waits for'} a model call that has not answered yet`, async () => {
    const { app, session } = await setUp();
    const headers = gate();
    app.model.script({ before: headers, tools: [app.hold.returns('ran')] });
    await session.start();
    const request = await app.model.request(1);
    const steer = await session.steer('the words', { intent });
    if (!cancels) headers.open();
    await expectHeard({ app, session }, steer);
    expect(await request.closed).toBe(cancels ? 'aborted' : 'finished');
    expect(app.hold.runs).toHaveLength(skips ? 0 : 1);
  });

  test(`${cancels ? 'cancels' : 'waits for'} a model call that is thinking`, async () => {
    const { app, session, events } = await setUp();
    const rest = gate();
    app.model.script({ thinking: ['Hmm', rest], tools: [app.hold.returns('ran')] });
    await session.start();
    await events.next('thinking.delta');
    const steer = await session.steer('the words', { intent });
    if (!cancels) rest.open();
    await expectHeard({ app, session }, steer);
    expect(app.model.last.messages).toHaveLength(cancels ? 1 : 3);
  });

  test(`${cancels ? 'cuts' : 'waits for'} a reply in mid-sentence, and its text is kept`, async () => {
    const { app, session, events, outcomes } = await setUp();
    const rest = gate();
    app.model.script({ text: ['I will', rest, ' deploy.'], tools: [app.hold.returns('deployed')] });
    await session.start();
    await events.next('text.delta');
    const steer = await session.steer('the words', { intent });
    if (!cancels) rest.open();
    await expectHeard({ app, session }, steer, cancels && intent !== 'instruction' ? 'message' : 'marker');
    const kept = cancels ? 'I will' : 'I will deploy.';
    expect(textOf(app.model.last.messages[1].content)).toBe(kept);
    expect(await outcomes()).toEqual(cancels ? [] : [laterCall]);
    expect(shownText(events.events)).toBe(`${kept}ok`);
    expect(events.of('model.retrying')).toEqual([]);
  });

  test(`lets a running tool finish, and ${skips ? 'skips' : 'runs'} the calls after it`, async () => {
    const { app, session, events, outcomes } = await setUp();
    const { run, release } = await session.busy({ others: [app.hold.returns('second'), app.hold.returns('third')] });
    const steer = await session.steer('the words', { intent });
    expect(run.context.signal.aborted).toBe(false);
    release();
    await expectHeard({ app, session }, steer);
    expect(await outcomes()).toEqual(['ok', laterCall, laterCall]);
    expect(events.of('tool.started')).toHaveLength(skips ? 1 : 3);
    const [first, second] = resultsOf(app.model.last);
    expect(textOf(first.content)).toBe('held output');
    expect(Boolean(second.is_error)).toBe(skips);
    expect(textOf(second.content)).toMatch(skips ? /skipped/i : /^second$/);
  });

  test(`${skips ? 'skips' : 'leaves waiting'} a call that awaits approval`, async () => {
    const { app, session, outcomes } = await setUp({ approval: ['hold'] });
    app.model.script({ tools: [app.hold.returns('ran')] });
    const [call] = (await session.run()).waiting_for;
    const steer = await session.steer('the words', { intent });
    const answer = await session.post(`/tool_calls/${call.call_id}/approval`, { approved: true });
    expect(answer).toMatchObject(skips ? { status: 409, body: { code: 'tool_call_not_waiting' } } : { status: 200 });
    await expectHeard({ app, session }, steer);
    expect(await outcomes()).toEqual([laterCall]);
    expect(app.hold.runs).toHaveLength(skips ? 0 : 1);
  });

  test("waits for a client's tool, which is already running", async () => {
    const { app, session, outcomes } = await setUp({
      client_tools: [{ name: 'scan', input_schema: { type: 'object' } }],
    });
    app.model.script({ tools: [{ name: 'scan' }, app.hold.returns('ran')] });
    const turn = await session.run();
    const steer = await session.steer('the words', { intent });
    expect(await session.get(`/turns/${turn.id}`)).toMatchObject({ status: 'waiting', waiting_for: turn.waiting_for });
    await session.ok('POST', `/tool_calls/${turn.waiting_for[0].call_id}/result`, { text: 'scanned' });
    await expectHeard({ app, session }, steer);
    expect(await outcomes()).toEqual(['ok', laterCall]);
  });

  test(`${skips ? 'skips' : 'runs'} a call whose pre_tool_call hook is still deciding`, async () => {
    const [asked, verdict] = [gate(), gate()];
    const pre_tool_call = () => {
      asked.open();
      return verdict;
    };
    const plugins = [{ name: 'guard', hooks: { pre_tool_call } }];
    const { app, session, outcomes } = await setUp({}, { plugins, hookTimeoutMs: 600_000 });
    app.model.script({ tools: [app.hold.returns('ran')] });
    await session.start();
    await asked;
    const steer = await session.steer('the words', { intent });
    verdict.open();
    await expectHeard({ app, session }, steer);
    expect(await outcomes()).toEqual([laterCall]);
  });

  test(`${intent === 'stop' ? 'ends' : 'waits in'} a paused turn`, async () => {
    const { app, session, events, outcomes } = await setUp();
    const { release } = await session.busy({ others: [app.hold.returns('second')] });
    await session.pause();
    release();
    await events.next('tool.finished');
    const steer = await session.steer('the words', { intent });
    if (intent !== 'stop') {
      expect((await session.get(`/steers/${steer.id}`)).status).toBe('pending');
      expect(app.model.requests).toHaveLength(1);
      await session.resume();
    }
    await expectHeard({ app, session }, steer);
    expect(await outcomes()).toEqual(['ok', laterCall]);
  });

  test('ends a back-off that the provider asked for', async () => {
    const { app, session, events } = await setUp();
    app.model.script({ status: 429, headers: { 'retry-after': '59' } });
    await session.start();
    await events.next('model.retrying');
    await expectHeard({ app, session }, await session.steer('the words', { intent }));
    expect(app.model.requests).toHaveLength(2);
  });

  test('that comes too late for a call that then fails joins the retry', async () => {
    const { app, session, events } = await setUp();
    const headers = gate();
    app.model.script({ before: headers, status: 529 });
    await session.start();
    await app.model.request(1);
    await session.pause();
    headers.open();
    await events.next('model.retrying');
    const steer = await session.steer('the words', { intent });
    await session.post('/resume');
    await expectHeard({ app, session }, steer);
    expect(app.model.requests).toHaveLength(2);
  });

  test('that has been delivered holds back nothing in later steps or turns', async () => {
    const { app, session, outcomes } = await setUp();
    const { finish } = await session.busy();
    await session.steer('the words', { intent, persist: true });
    app.model.fallback = ({ number }) => (number % 2 ? { text: 'ok' } : { tools: [app.hold.returns('later')] });
    await finish();
    expect(await outcomes()).toEqual(intent === 'stop' ? ['ok'] : ['ok', 'ok']);
    app.model.script({ tools: [app.hold.returns('next turn')] }, { text: 'ok' });
    expect((await session.run()).reason).toBe('answered');
    expect(textOf(app.model.last.last)).toBe('next turn');
  });
});

describe('a correction', () => {
  test('brings the steers that were waiting before it, in order', async () => {
    const { app, session, events } = await setUp();
    app.model.script({ text: ['Rewriting the ORM', gate()] });
    const turn = await session.start();
    await events.next('text.delta');
    await session.note('an aside');
    await session.steer('not the ORM', { intent: 'correction' });
    await session.wait(turn);
    expect(textOf(app.model.last.last)).toMatch(/an aside\s+not the ORM/);
  });

  test('that cancels a call holding another steer delivers both, once', async () => {
    const { app, session, events } = await setUp();
    const { turn, release } = await session.busy();
    await session.note('first');
    app.model.script({ before: gate() });
    release();
    const cancelled = await app.model.request(2);
    await session.steer('second', { intent: 'correction' });
    await session.wait(turn);
    await events.next('turn.ended');
    assertExtends(cancelled, app.model.last);
    expect(markersOf(app.model.last).map(({ text }) => text)).toEqual(['first', 'second']);
    expect(events.of('steer.delivered')).toHaveLength(2);
  });

  test('that cuts a reply of nothing but white space stores no reply', async () => {
    const { app, session, events } = await setUp();
    app.model.script({ thinking: 'Hmm', text: [' \n', gate()] });
    const turn = await session.start();
    await events.next('thinking.delta');
    await session.steer('the words', { intent: 'correction' });
    await session.wait(turn);
    await events.next('turn.ended');
    expect((await session.list('/messages')).map(({ content }) => textOf(content))).toEqual(['go', 'ok']);
    expect(shownText(events.events)).toBe('ok');
  });
});

describe('the last reply after a stop', () => {
  async function inLastReply() {
    const { app, session } = await setUp();
    const { turn, release } = await session.busy();
    const rest = gate();
    app.model.script({ text: ['Summing', rest, ' up.'] });
    const stop = await session.steer('enough', { intent: 'stop' });
    release();
    await session.settled(stop);
    return { app, session, turn, rest };
  }

  test('forbids tools without removing them, through a retry too', async () => {
    const { app, session } = await setUp();
    const { finish } = await session.busy();
    app.model.script({ text: 'Lost', cut: 'reset' }, { text: 'Stopped here.' });
    await session.steer('enough', { intent: 'stop' });
    expect(await finish()).toMatchObject({ reason: 'stopped', steps: 2, output: 'Stopped here.' });
    const [first, ...last] = app.model.requests;
    const forbidden = { body: { tools: first.body.tools, tool_choice: { type: 'none' } } };
    expect(last).toMatchObject([forbidden, forbidden]);
  });

  test.each(['note', 'constraint', 'correction'])('is not cut by a %s, which becomes the next turn', async (intent) => {
    const { app, session, turn, rest } = await inLastReply();
    const steer = await session.steer('one more thing', { intent });
    rest.open();
    expect(await session.wait(turn)).toMatchObject({ reason: 'stopped', output: 'Summing up.' });
    const { status, promoted_turn_id } = await session.settled(steer);
    expect(status).toBe('promoted');
    expect((await session.wait(promoted_turn_id)).reason).toBe('answered');
    expect(textOf(app.model.last.last)).toBe('one more thing');
  });

  test('drops a second stop and a steer pinned to the turn', async () => {
    const { session, turn, rest } = await inLastReply();
    const again = await session.steer('I said enough', { intent: 'stop' });
    const pinned = await session.note('only here', { expected_turn_id: turn.id });
    rest.open();
    expect(await session.wait(turn)).toMatchObject({ reason: 'stopped', output: 'Summing up.' });
    const dropped = { status: 'dropped', reason: 'turn_ended', promoted_turn_id: null };
    expect([await session.settled(again), await session.settled(pinned)]).toMatchObject([dropped, dropped]);
    expect(await session.list('/turns')).toHaveLength(1);
  });

  test('can still be interrupted', async () => {
    const { session } = await inLastReply();
    expect(await session.interrupt()).toMatchObject({ status: 'interrupted', reason: 'user' });
  });
});
