import { describe, expect, test } from 'vitest';
import { gate } from '../../support/gate.ts';
import { start } from '../../support/harness.ts';
import { markersOf } from '../../support/prompt.ts';
import { shownText } from '../../support/stream.ts';

async function setUp(fields = {}) {
  const app = await start();
  const session = await app.session(fields);
  /** Gives the turn time to start something, which it must not do. */
  const expectStillPaused = async (turn) => {
    expect((await session.get(`/turns/${turn.id}?wait=true&timeout=0.05`)).status).toBe('paused');
    expect((await session.get()).status).toBe('paused');
  };
  return { app, session, events: await session.events(), expectStillPaused };
}

describe('a paused turn', () => {
  test('finishes the running tool, and starts the next only when resumed', async () => {
    const { app, session, events, expectStillPaused } = await setUp();
    const { turn, run, release } = await session.busy({ others: [app.hold.returns('second')] });
    expect(await session.pause()).toMatchObject({ id: turn.id, status: 'paused', reason: null });
    expect(run.context.signal.aborted).toBe(false);
    release();
    expect((await events.next('tool.finished')).outcome).toBe('ok');
    await expectStillPaused(turn);
    expect(app.hold.runs).toHaveLength(1);
    expect((await session.resume()).status).toBe('running');
    expect((await session.wait(turn)).status).toBe('completed');
    expect(app.hold.runs).toHaveLength(2);
  });

  test('finishes the reply in flight, and runs none of its calls', async () => {
    const { app, session, events, expectStillPaused } = await setUp();
    const rest = gate();
    app.model.script({ text: ['Deploying', rest], tools: [app.hold.returns('deployed')] });
    const turn = await session.start();
    const request = await app.model.request(1);
    await session.pause();
    rest.open();
    await events.next('message.completed', 2);
    await expectStillPaused(turn);
    expect([await request.closed, app.hold.runs]).toEqual(['finished', []]);
  });

  test('is still ended by a final reply, and the next turn is not paused', async () => {
    const { app, session } = await setUp();
    const rest = gate();
    app.model.script({ text: ['Done.', rest] });
    const turn = await session.start();
    await app.model.request(1);
    await session.pause();
    const queued = await session.start();
    rest.open();
    expect((await session.wait(turn)).reason).toBe('answered');
    expect((await session.wait(queued)).reason).toBe('answered');
  });

  test('calls the model only when resumed, and its steers can be edited until then', async () => {
    const { app, session, events, expectStillPaused } = await setUp();
    const { turn, release } = await session.busy();
    const steer = await session.note('draft');
    await session.pause();
    release();
    await events.next('message.completed', 3);
    await expectStillPaused(turn);
    await session.ok('PATCH', `/steers/${steer.id}`, { text: 'final' });
    expect(app.model.requests).toHaveLength(1);
    await session.resume();
    await session.wait(turn);
    expect(markersOf(app.model.last)).toEqual([{ intent: 'note', text: 'final' }]);
  });

  test('does not retry a failed model call until it is resumed', async () => {
    const { app, session, events, expectStillPaused } = await setUp();
    const headers = gate();
    app.model.script({ before: headers, status: 529 });
    const turn = await session.start();
    await app.model.request(1);
    await session.pause();
    headers.open();
    await events.next('model.retrying');
    await expectStillPaused(turn);
    expect(app.model.requests).toHaveLength(1);
    await session.resume();
    expect((await session.wait(turn)).output).toBe('ok');
  });

  test('does not retry a failed summary until it is resumed', async () => {
    const { app, session, events, expectStillPaused } = await setUp();
    await session.run();
    const headers = gate();
    app.model.script({ before: headers, status: 529 });
    const turn = await session.ok('POST', '/compact', {}, 202);
    await app.model.request(2);
    await session.pause();
    headers.open();
    await events.next('model.retrying');
    await expectStillPaused(turn);
    expect(app.model.requests).toHaveLength(2);
    await session.resume();
    expect((await session.wait(turn)).status).toBe('completed');
  });

  test('outranks waiting, and an approved call starts only when resumed', async () => {
    const { app, session, expectStillPaused } = await setUp({ approval: ['hold'] });
    app.model.script({ tools: [app.hold.returns('ran')] });
    const turn = await session.run();
    expect(await session.pause()).toMatchObject({ status: 'paused', waiting_for: turn.waiting_for });
    expect((await session.resume()).status).toBe('waiting');
    await session.pause();
    await session.ok('POST', `/tool_calls/${turn.waiting_for[0].call_id}/approval`, { approved: true });
    await expectStillPaused(turn);
    expect(app.hold.runs).toEqual([]);
    await session.resume();
    await session.ended(turn);
    expect(app.hold.runs).toHaveLength(1);
  });

  test('can be interrupted', async () => {
    const { app, session, events } = await setUp();
    const { release } = await session.busy({ others: [app.hold.call()] });
    await session.pause();
    release();
    await events.next('tool.finished');
    expect((await session.interrupt()).status).toBe('interrupted');
    expect((await session.run()).status).toBe('completed');
    expect(app.hold.runs).toHaveLength(1);
  });

  test('is announced once, however often it is paused or resumed', async () => {
    const { session, events } = await setUp();
    const { finish } = await session.busy();
    for (const verb of ['resume', 'pause', 'pause', 'resume', 'resume']) await session[verb]();
    await finish();
    await events.next('turn.ended');
    const life = events.types.filter((type) => type.startsWith('turn.'));
    expect(life).toEqual(['turn.started', 'turn.paused', 'turn.resumed', 'turn.ended']);
  });

  test('stays paused if a stop is taken back while its tool still runs', async () => {
    const { app, session, events, expectStillPaused } = await setUp();
    const { turn, release } = await session.busy({ others: [app.hold.call()] });
    await session.pause();
    await session.ok('DELETE', `/steers/${(await session.steer('enough', { intent: 'stop' })).id}`);
    release();
    await events.next('tool.finished');
    await expectStillPaused(turn);
    expect(app.hold.runs).toHaveLength(1);
  });

  test('still gives its last reply after a stop when that call is retried', async () => {
    const app = await start();
    const session = await app.session();
    const { turn, run } = await session.busy();
    const fault = gate();
    app.model.script({ before: fault, status: 529 });
    await session.steer('enough', { intent: 'stop' });
    run.finish('done');
    await app.model.request(2);
    await session.pause();
    fault.open();
    expect(await session.wait(turn)).toMatchObject({ status: 'completed', reason: 'stopped' });
  });

  test.for([
    ['note', { status: 'completed', reason: 'answered', output: 'I will now delete it.' }],
    ['correction', { status: 'interrupted', reason: 'user', output: 'I will now del' }],
  ])('ends for what it is when the only %s after its last reply is retracted', async ([intent, ending]) => {
    const app = await start();
    const session = await app.session();
    const [stream, rest] = [await session.events(), gate()];
    app.model.script({ text: ['I will now del', rest, 'ete it.'] });
    const turn = await session.start();
    await stream.until('text', () => shownText(stream.events));
    await session.pause();
    const steer = await session.steer('no', { intent });
    rest.open();
    await stream.next('message.completed', 2);
    await session.ok('DELETE', `/steers/${steer.id}`);
    // A cut reply leaves time for another steer. A whole one ends its turn, paused or not.
    if (intent === 'correction') await session.resume();
    expect(await session.wait(turn)).toMatchObject(ending);
    expect(await session.run()).toMatchObject({ status: 'completed' });
  });
});

test('a pause during a compaction lets the compaction turn end', async () => {
  const { app, session } = await setUp();
  await session.run();
  const rest = gate();
  app.model.script({ text: ['A summary', rest] });
  const turn = await session.ok('POST', '/compact', {}, 202);
  await app.model.request(2);
  await session.pause();
  rest.open();
  expect((await session.wait(turn)).status).toBe('completed');
});

test('a pause while a plugin checks a call still shows its approval', async () => {
  const [asked, verdict] = [gate(), gate()];
  const pre_tool_call = () => {
    asked.open();
    return verdict.then(() => undefined);
  };
  const app = await start({ plugins: [{ name: 'slow', hooks: { pre_tool_call } }] });
  const session = await app.session({ approval: ['hold'] });
  app.model.script({ tools: [app.hold.call()] });
  const turn = await session.start();
  await asked;
  await session.pause();
  verdict.open();
  await session.event('tool.waiting');
  expect(await session.get(`/turns/${turn.id}`)).toMatchObject({
    status: 'paused',
    waiting_for: [{ for: 'approval' }],
  });
});
