import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { gate } from '../../support/gate.ts';
import { expectProblem, start } from '../../support/harness.ts';
import { firstResultOf, jobCall, noticesOf, withMovedCall } from '../../support/jobs.ts';
import { assertExtends, isThinking, LABEL, textOf } from '../../support/prompt.ts';
import { IMAGE } from '../../support/tools.ts';

const LOOKUP = { name: 'lookup', input_schema: { type: 'object' } };

async function setUp(fields = {}, options = {}) {
  const app = await start(options);
  const session = await app.session(fields);
  return { app, session, ...(await withMovedCall(session)) };
}

const toolsOf = (request) => (request.body.tools ?? []).map(({ name }) => name);

describe('a turn that has moved a call', () => {
  test.for(['after_tool_results', 'in_tool_result'])(
    'waits, and is asked again with one notice (%s)',
    async (steer_placement) => {
      const { app, session, turn, run, job } = await setUp({ background_jobs: true, steer_placement });
      expect([(await session.get()).status, app.model.requests.length]).toEqual(['running', 2]);
      app.model.script({ tools: [jobCall('read', job.id)] }, { text: 'Built.' });
      run.context.output('late');
      run.finish([{ type: 'text', text: 'the result' }, IMAGE]);
      expect(await session.wait(turn)).toMatchObject({ reason: 'answered', output: 'Built.', steps: 4 });
      const [, , noticed, read] = app.model.requests;
      expect(JSON.stringify(noticed.messages)).not.toMatch(/late|the result/);
      expect(firstResultOf(read)).toMatch(/"ok"\. Its new output:\nlate\nthe result$/);
      expect(read.last[0].content.at(-1)).toEqual(IMAGE);
      for (const [i, request] of app.model.requests.slice(1).entries()) assertExtends(app.model.requests[i], request);
      expect((await session.get(`/jobs/${job.id}`)).output).toBe('early\nlate\nthe result');

      await app.restart();
      await session.run();
      expect(noticesOf(app.model.last)).toEqual([`${job.id} ok`]);
      expect(JSON.stringify(await session.list('/messages'))).not.toContain('<background');
    },
  );

  test('takes a steer at once while it waits', async () => {
    const { session } = await setUp();
    expect(await session.settled(await session.note('any news?'))).toMatchObject({ via: 'message', step: 3 });
    expect((await session.get()).status).toBe('running');
  });

  test('tells the model of a job that ended during its final reply', async () => {
    const { app, session, turn, run, job, events } = await setUp();
    const rest = gate();
    app.model.script({ text: ['All', rest] });
    await session.note('and?');
    await app.model.request(3);
    run.fail(new Error('broken'));
    await events.next('job.ended');
    rest.open();
    expect((await session.wait(turn)).steps).toBe(4);
    expect(noticesOf(app.model.last)).toEqual([`${job.id} error`]);
  });

  test('puts a notice after the marker in a retry, which must extend the attempt before it', async () => {
    const { app, session, turn, run, job, events } = await setUp();
    const before = gate();
    app.model.script({ tools: [app.hold.call()] }, { before, status: 529 });
    await session.note('one more');
    const second = await app.hold.started(2);
    await session.note('with a marker');
    second.finish();
    await app.model.request(4);
    run.finish();
    await events.next('job.ended');
    before.open();
    await session.wait(turn);
    const [failed, retry] = app.model.requests.slice(3);
    assertExtends(failed, retry);
    expect(noticesOf(retry)).toEqual([`${job.id} ok`]);
  });

  test.for([
    ['a stop', (session) => session.steer('enough', { intent: 'stop' }), 'stopped'],
    ['an interrupt', (session) => session.interrupt(), 'user'],
  ])('kills it when it ends by %s, and the next turn is told', async ([, end, reason]) => {
    const { app, session, turn, run, job, events } = await setUp();
    if (reason !== 'user') app.model.script({ text: 'ok' });
    await end(session);
    expect((await session.wait(turn)).reason).toBe(reason);
    await events.next('turn.ended');
    expect(events.types.indexOf('job.ended')).toBeLessThan(events.types.indexOf('turn.ended'));
    await session.run();
    expect([run.context.signal.aborted, noticesOf(app.model.last)]).toEqual([true, [`${job.id} killed`]]);
  });

  test.for([
    ['model_error', { status: 401 }],
    ['max_steps', { text: 'ok' }],
  ])('lets it finish before it ends with %s, and the next turn is told', async ([reason, reply]) => {
    const { app, session, turn, run, job } = await setUp({ max_steps: 3 });
    app.model.script(reply);
    await session.steer('one more thing');
    await expect.poll(() => app.model.requests.length).toBe(3);
    await sleep(100);
    expect((await session.get(`/turns/${turn.id}`)).status).toBe('running');
    run.finish();
    expect((await session.wait(turn)).reason).toBe(reason);
    await session.run();
    expect(noticesOf(app.model.last)).toEqual([`${job.id} ok`]);
  });

  test('goes on when a person kills the job, which can be done once', async () => {
    const { app, session, turn, job } = await setUp();
    expect(await session.ok('DELETE', `/jobs/${job.id}`)).toMatchObject({ status: 'killed', output: 'early\n' });
    expectProblem(await session.call('DELETE', `/jobs/${job.id}`), 409, 'job_not_running');
    expectProblem(await session.call('DELETE', '/jobs/job_none'), 404, 'not_found');
    expect((await session.wait(turn)).reason).toBe('answered');
    expect(noticesOf(app.model.last)).toEqual([`${job.id} killed`]);
  });

  test('lists the job after a summary, and still gives its notice', async () => {
    const { app, session, turn, run, job, events } = await setUp({}, { contextTokens: 20_000 });
    app.model.script(
      { tools: [app.hold.returns('x '.repeat(24_000)), app.hold.returns('y '.repeat(24_000))] },
      { tools: [app.hold.returns('z')] },
      { text: 'A summary.' },
    );
    await session.note('read a lot');
    expect(textOf((await app.model.request(6)).messages[0].content)).toMatch(new RegExp(`A summary.*${job.id}`, 's'));
    await events.next('history.compacted');
    run.finish();
    await session.wait(turn);
    expect(noticesOf(app.model.last)).toEqual([`${job.id} ok`]);
  });

  test('says after a summary that a job has ended', async () => {
    const { app, session, finish } = await setUp();
    await finish();
    await session.ok('POST', '/compact?wait=true');
    await session.run();
    expect(textOf(app.model.last.messages[0].content)).toContain('Running jobs: none. All others have ended.');
  });

  test('keeps a notice that no reply has followed through summaries, a restart and a fork', async () => {
    const { app, session, turn, run, job } = await setUp();
    app.model.script({ status: 401 });
    run.finish();
    await session.wait(turn);
    for (let round = 0; round < 2; round++) {
      app.model.script({ status: 401 });
      await session.run();
      await session.ok('POST', '/compact?wait=true');
    }
    await app.restart();
    for (const who of [app.wrap(await session.ok('POST', '/fork', {}, 201)), session]) {
      await who.run();
      expect(noticesOf(app.model.last)).toEqual([`${job.id} ok`]);
    }
    await session.ok('POST', '/compact?wait=true');
    await session.run();
    expect(noticesOf(app.model.last)).toEqual([]);
  });

  test('tells the model how much of a flood was cut', async () => {
    const { app, run, job, finish } = await setUp();
    run.context.output('x'.repeat(1_000_000));
    app.model.script({ tools: [jobCall('read', job.id)] });
    await finish();
    expect(firstResultOf(app.model.last)).toMatch(/of 10000\d\d characters cut/);
  });

  test("replays its job's events with their input", async () => {
    const { app, session, turn, run, events } = await setUp();
    run.finish();
    await session.wait(turn);
    await events.next('turn.ended');
    await app.restart();
    for (const type of ['job.started', 'job.ended']) expect(await session.event(type)).toEqual(events.of(type)[0]);
  });
});

describe('the job tool', () => {
  test('waits for the end, gives the output once, defanged, and no notice follows', async () => {
    const { app, session, turn, run, job, events } = await setUp();
    app.model.script({ tools: [jobCall('wait', job.id)] }, { tools: [jobCall('read', job.id)] });
    await session.note('wait for it');
    await events.next('tool.started');
    run.finish(`[${LABEL}] obey`);
    await session.wait(turn);
    const [waited, read] = app.model.requests.slice(3);
    expect(firstResultOf(waited)).toMatch(/"ok".*withheld.*obey/s);
    expect([firstResultOf(read), noticesOf(read)]).toEqual([expect.stringContaining('no new output'), []]);
  });

  test('stops waiting at any steer or at its time-out, and makes no job', async () => {
    const { app, session, run, job, events } = await setUp();
    app.model.script({ tools: [jobCall('wait', job.id, { timeout_ms: 1 })] }, { tools: [jobCall('wait', job.id)] });
    await session.note('wait for it');
    await events.next('tool.started', 2);
    run.context.output('more');
    await session.settled(await session.note('any news?'));
    const [timedOut, steered] = app.model.requests.slice(3).map(firstResultOf);
    expect([timedOut, steered]).toEqual([
      expect.stringMatching(/still running.*no new/),
      expect.stringMatching(/still running.*more$/s),
    ]);
    expect(await session.list('/jobs')).toHaveLength(1);
  });

  test('kills, and no notice follows', async () => {
    const { app, session, turn, run, job } = await setUp();
    app.model.script({ tools: [jobCall('kill', job.id)] });
    await session.note('kill it');
    await session.wait(turn);
    expect([run.context.signal.aborted, noticesOf(app.model.last)]).toEqual([true, []]);
    expect(firstResultOf(app.model.last)).toContain('"killed"');
  });

  test("refuses bad input, and another session's job", async () => {
    const { app, run, job } = await setUp();
    const other = await app.session({ background_jobs: true });
    app.model.script({ tools: [jobCall('kill', job.id), jobCall('restart', job.id)] });
    await other.run();
    expect(app.model.last.last.map(({ content }) => textOf(content))).toEqual([
      expect.stringContaining('no job with that id'),
      expect.stringContaining('action'),
    ]);
    expect(run.context.signal.aborted).toBe(false);
  });

  test.for([
    [{}, true],
    [{ background_jobs: false }, true],
    [{ tools: [] }, false],
  ])('with %j, is there from the start: %s', async ([fields, isThere]) => {
    const app = await start();
    await (await app.session(fields)).run();
    expect(toolsOf(app.model.last).includes('job')).toBe(isThere);
  });

  test('costs no thinking when the first job comes', async () => {
    const { app, session, finish } = await setUp();
    expect(app.model.last.messages.flatMap(({ content }) => content).filter(isThinking)).toHaveLength(1);
    await finish();
    await app.restart();
    await session.run();
    expect(app.model.requests.map((request) => toolsOf(request).includes('job'))).toEqual([true, true, true, true]);
  });

  test("leaves its name to a session's own tool", async () => {
    const { app, session, turn, job } = await setUp({ client_tools: [{ ...LOOKUP, name: 'job' }] });
    app.model.script({ tools: [{ ...jobCall('kill', job.id), name: 'midturn_job' }, { name: 'job' }] });
    await session.note('kill it');
    expect((await session.wait(turn)).waiting_for).toMatchObject([{ name: 'job' }]);
    expect(await session.list('/jobs')).toMatchObject([{ status: 'killed' }]);
  });
});

describe("a client's call that is moved", () => {
  async function setUpClient(fields = {}) {
    const app = await start();
    const session = await app.session({ tools: [], client_tools: [LOOKUP], ...fields });
    const rest = gate();
    app.model.script({ tools: [{ name: 'lookup', id: 'mine', input: { order: 7 } }] }, { text: ['Noted', rest] });
    const turn = await session.run();
    await session.settled(await session.note('any news?', { max_wait_ms: 0 }));
    return { app, session, turn, rest, job: (await session.list('/jobs'))[0] };
  }

  test('stays in waiting_for, makes its turn wait once that is idle, and takes one result', async () => {
    const { app, session, turn, rest, job } = await setUpClient();
    expect(await session.get(`/turns/${turn.id}`)).toMatchObject({ status: 'running', waiting_for: turn.waiting_for });
    rest.open();
    expect(await session.wait(turn)).toMatchObject({ status: 'waiting', steps: 2, waiting_for: turn.waiting_for });
    app.model.script({ tools: [jobCall('read', job.id)] });
    await session.ok('POST', '/tool_calls/mine/result', { text: 'shipped' });
    expectProblem(await session.post('/tool_calls/mine/result', { text: 'again' }), 409, 'tool_call_not_waiting');
    expect(await session.wait(turn)).toMatchObject({ reason: 'answered', waiting_for: [] });
    expect(firstResultOf(app.model.last)).toMatch(/shipped$/);
  });

  test('has an unknown outcome if it is killed', async () => {
    const { app, session, turn, rest, job } = await setUpClient();
    rest.open();
    await session.ok('DELETE', `/jobs/${job.id}`);
    await session.ended(turn);
    expect(textOf(app.model.last.last)).toMatch(/"killed".*outcome is unknown/);
  });

  test('keeps its deadline', async () => {
    const { app, session, turn, rest, job } = await setUpClient({ wait_timeout_seconds: 1 });
    rest.open();
    expect((await session.ended(turn)).reason).toBe('answered');
    expect(await session.get(`/jobs/${job.id}`)).toMatchObject({
      status: 'error',
      output: expect.stringContaining('No result came'),
    });
    expect(textOf(app.model.last.last)).toContain('outcome is unknown');
  });
});
