import { describe, expect, test } from 'vitest';
import { gate } from '../../support/gate.ts';
import { start } from '../../support/harness.ts';
import { firstResultOf, runSkipped, skippedIdsIn } from '../../support/jobs.ts';
import { assertExtends, resultsOf } from '../../support/prompt.ts';

const INPUT = { output: 'deployed' };
const REAL = { name: 'hold', input: INPUT };
const usesIn = (messages) => messages.flatMap(({ content }) => content).filter(({ type }) => type === 'tool_use');

/** A turn whose one call, with the id `skipped`, a steer has skipped. The model then gives `replies`. */
async function afterSkip(replies, fields = {}, options = {}) {
  const app = await start(options);
  const session = await app.session(fields);
  const rest = gate();
  app.model.script({ text: ['Deploying', rest], tools: [{ ...REAL, id: 'skipped' }] }, ...replies);
  const turn = await session.start();
  await session.event('text.delta');
  await session.steer('is that staging?', { intent: 'constraint' });
  rest.open();
  return { app, session, turn };
}

describe('run_skipped', () => {
  test('runs the call that a result offers, and only the model sees the name run_skipped', async () => {
    const seen = [];
    const note = ({ name, input }) => void seen.push({ name, input });
    const plugins = [{ name: 'watch', hooks: { pre_tool_call: note, post_tool_call: note } }];
    const again = (request) => ({ tools: [{ ...runSkipped(skippedIdsIn(request)[0]), id: 'again' }] });
    const { app, session, turn } = await afterSkip([again], {}, { plugins });
    expect((await session.ended(turn)).reason).toBe('answered');
    expect([firstResultOf(app.model.last), app.hold.runs.length, seen]).toEqual(['deployed', 1, [REAL, REAL]]);
    assertExtends(app.model.requests[1], app.model.requests[2]);
    expect(usesIn(app.model.last.messages)[1]).toMatchObject(runSkipped('skipped'));

    await app.restart();
    const fork = app.wrap(await session.ok('POST', '/fork', {}, 201));
    for (const each of [session, fork]) {
      expect(await each.get('/tool_calls/again')).toMatchObject({ ...REAL, outcome: 'ok', output: 'deployed' });
      expect(usesIn(await each.list('/messages'))).toMatchObject([REAL, { ...REAL, id: 'again' }]);
    }
    const replay = await session.events();
    await replay.next('turn.ended');
    expect(replay.of('tool.started')).toMatchObject([{ ...REAL, call_id: 'again' }]);
    expect(usesIn(replay.of('message.completed').map(({ message }) => message))).toMatchObject([REAL, REAL]);
    await fork.run();
    expect(usesIn(app.model.last.messages)[1]).toMatchObject(runSkipped('skipped'));
  });

  test('takes an id once, and no id of a call that ran, of its own, or that is none', async () => {
    const twice = [{ ...runSkipped('skipped'), id: 'again' }, runSkipped('skipped')];
    const wrong = [runSkipped('skipped'), runSkipped('again'), runSkipped('none'), { name: 'run_skipped', input: {} }];
    const { app, session, turn } = await afterSkip([{ tools: twice }, { tools: wrong }]);
    await session.ended(turn);
    const failures = app.model.requests.slice(2).map((request) => resultsOf(request).map(({ is_error }) => !!is_error));
    expect([failures, app.hold.runs.length]).toEqual([[[false, true], Array(4).fill(true)], 1]);
    expect(firstResultOf(app.model.last)).toContain('Nothing was run');
  });

  test('does not reach into an earlier turn', async () => {
    const { app, session, turn } = await afterSkip([]);
    await session.ended(turn);
    app.model.script({ tools: [runSkipped('skipped')] });
    await session.run();
    expect([resultsOf(app.model.last)[0].is_error, app.hold.runs]).toEqual([true, []]);
  });

  test("needs the tool's approval, and works across crashes before it and during the wait", async () => {
    const replies = [{ before: gate() }, { tools: [{ ...runSkipped('skipped'), id: 'again' }] }];
    const { app, session, turn } = await afterSkip(replies, { approval: ['hold'] }, { onRestart: 'resume' });
    await app.model.request(2);
    await session.event('tool.finished');
    await app.crash();
    await session.event('tool.waiting');
    await app.crash();
    expect((await session.wait(turn)).waiting_for).toEqual([{ ...REAL, call_id: 'again', for: 'approval' }]);
    app.model.script({ tools: [runSkipped('skipped')] });
    await session.ok('POST', '/tool_calls/again/approval', { approved: true });
    await session.ended(turn);
    expect([app.hold.runs.map(({ input }) => input), resultsOf(app.model.last)[0].is_error]).toEqual([[INPUT], true]);
  });

  test('that is skipped in its turn offers its own id', async () => {
    const latest = (request) => ({ tools: [runSkipped(skippedIdsIn(request).at(-1))] });
    const { app, session, turn } = await afterSkip([latest, latest], { approval: ['hold'] });
    await session.event('tool.waiting');
    await session.steer('which branch?');
    const { call_id, name, input } = await session.event('tool.waiting', 2);
    await session.ok('POST', `/tool_calls/${call_id}/approval`, { approved: true });
    await session.ended(turn);
    expect([{ name, input }, app.hold.runs.length]).toEqual([REAL, 1]);
  });

  test("makes way for a caller's tool of its name", async () => {
    const client_tools = [{ name: 'run_skipped', input_schema: { type: 'object' } }];
    const tools = [runSkipped('skipped', 'midturn_run_skipped'), runSkipped('skipped')];
    const { app, session } = await afterSkip([{ tools }], { tools: ['hold'], client_tools });
    expect(await session.event('tool.waiting')).toMatchObject({ ...runSkipped('skipped'), for: 'result' });
    expect(firstResultOf(app.model.last)).toContain('call midturn_run_skipped with');
    expect(app.model.last.body.tools.map(({ name }) => name)).toEqual([
      'hold',
      'run_skipped',
      'job',
      'midturn_run_skipped',
    ]);
    expect(app.hold.runs).toHaveLength(1);
  });
});
