import { describe, expect, test } from 'vitest';
import { expectProblem, start } from '../../support/harness.ts';
import { resultsOf, textOf } from '../../support/prompt.ts';
import { HeldTool, IMAGE } from '../../support/tools.ts';

const scan = { name: 'scan', description: 'Scans a barcode', input_schema: { type: 'object' } };
const CALL = 'toolu_1_1';

/** A turn that waits on one call: `hold` needs an approval, and `scan` is the client's. */
async function waitingOn(name: string, fields = {}) {
  const app = await start();
  const session = await app.session({ approval: ['hold'], client_tools: [scan], ...fields });
  const events = await session.events();
  app.model.script({ tools: [{ name, input: { output: 'it ran' } }] });
  const turn = await session.run();
  const answer = (route, body) => session.post(`/tool_calls/${CALL}/${route}`, body);
  const result = async () => {
    expect((await events.next('turn.ended')).turn.status).toBe('completed');
    const [{ content, is_error = false }] = resultsOf(app.model.last);
    return { outcome: events.of('tool.finished')[0].outcome, text: textOf(content), content, is_error };
  };
  return { app, session, events, turn, answer, result };
}

describe.each([
  { name: 'hold', route: 'approval', body: { approved: true }, wrong: ['result', { text: 'forged' }] },
  { name: 'scan', route: 'result', body: { text: 'scanned' }, wrong: ['approval', { approved: true }] },
])('a call that waits for its $route', ({ name, route, body, wrong }) => {
  test('shows on the turn, the session and the stream until it is answered', async () => {
    const { app, session, events, turn, answer } = await waitingOn(name);
    const call = { call_id: CALL, name, input: { output: 'it ran' }, for: route };
    expect(turn).toMatchObject({ status: 'waiting', reason: null, waiting_for: [call] });
    expect(await events.next('tool.waiting')).toMatchObject({ ...call, turn_id: turn.id });
    expect(await app.ok('GET', '/sessions?status=waiting')).toMatchObject({ data: [{ id: session.id }] });
    expect(app.hold.runs).toEqual([]);
    expect((await answer(route, body)).status).toBe(200);
    expect(await session.wait(turn)).toMatchObject({ status: 'completed', waiting_for: [] });
  });

  test('takes one of two answers sent at once, and tells a late one the outcome, even after a restart', async () => {
    const { app, answer, result } = await waitingOn(name);
    const answers = await Promise.all([answer(route, body), answer(route, body)]);
    expect(answers.map(({ status }) => status).sort()).toEqual([200, 409]);
    await result();
    await app.restart();
    expect(expectProblem(await answer(route, body), 409, 'tool_call_not_waiting').outcome).toBe('ok');
  });

  test('goes on waiting after an answer that is malformed, of the wrong kind, or for another call', async () => {
    const { app, session, turn, answer } = await waitingOn(name);
    expectProblem(await answer(route, { ...body, extra: 1 }), 400, 'invalid_request');
    expectProblem(await answer(...wrong), 409, 'tool_call_not_waiting');
    expectProblem(await session.post(`/tool_calls/toolu_none/${route}`, body), 404, 'not_found');
    expectProblem(await (await app.session()).post(`/tool_calls/${CALL}/${route}`, body), 404, 'not_found');
    expect(await session.wait(turn)).toEqual(turn);
  });

  test('is denied when its time runs out, and the turn goes on', async () => {
    const { app, answer, result } = await waitingOn(name, { wait_timeout_seconds: 0.02 });
    expect(await result()).toMatchObject({
      outcome: 'denied',
      is_error: true,
      text: expect.stringMatching(/0\.02|time/),
    });
    expect(expectProblem(await answer(route, body), 409, 'tool_call_not_waiting').outcome).toBe('denied');
    expect(app.hold.runs).toEqual([]);
  });

  test.each(['interrupt', 'restart', 'crash'])('stops waiting on %s, and has an error result', async (how) => {
    const { app, session, turn, answer } = await waitingOn(name);
    await (how === 'interrupt' ? session.interrupt() : app[how]());
    expect(await session.wait(turn)).toMatchObject({ status: 'interrupted', waiting_for: [] });
    const { outcome } = expectProblem(await answer(route, body), 409, 'tool_call_not_waiting');
    expect(outcome).toBe(route === 'approval' && how === 'crash' ? 'skipped' : 'interrupted');
    await session.run();
    expect([resultsOf(app.model.last)[0].is_error, app.hold.runs]).toEqual([true, []]);
  });
});

describe('an approval', () => {
  test('runs the call', async () => {
    const { events, answer, result } = await waitingOn('hold');
    await answer('approval', { approved: true });
    expect(await result()).toMatchObject({ outcome: 'ok', text: 'it ran', is_error: false });
    const life = events.types.filter((type) => type.startsWith('tool.'));
    expect(life).toEqual(['tool.waiting', 'tool.approved', 'tool.started', 'tool.finished']);
  });

  test.each(['not on a Friday', undefined])('that is denied with the reason %j never runs it', async (reason) => {
    const { app, events, answer, result } = await waitingOn('hold');
    await answer('approval', { approved: false, reason });
    const text = expect.stringMatching(reason ?? /denied/i);
    expect(await result()).toMatchObject({ outcome: 'denied', is_error: true, text });
    expect([app.hold.runs, events.of('tool.started')]).toEqual([[], []]);
  });

  test('is never assumed from a body that does not give it', async () => {
    const { session, turn, answer } = await waitingOn('hold');
    for (const body of [undefined, {}, { approved: 'false' }, { approved: null }]) {
      expectProblem(await answer('approval', body), 400, 'invalid_request');
    }
    expect((await session.wait(turn)).status).toBe('waiting');
  });

  test('is asked for each call, read-only ones too, and a denial stops no other', async () => {
    const look = new HeldTool('look', { read_only: true });
    const app = await start({ tools: [look.tool] });
    const session = await app.session({ approval: ['look'] });
    app.model.script({ tools: [look.returns('one'), look.returns('two'), app.hold.returns('free')] });
    const turn = await session.start();
    for (const [n, approved] of [false, true].entries()) {
      const { call_id } = await session.event('tool.waiting', n + 1);
      await session.ok('POST', `/tool_calls/${call_id}/approval`, { approved });
    }
    await session.ended(turn);
    expect(look.runs.map(({ input }) => input.output)).toEqual(['two']);
    expect(app.hold.runs).toHaveLength(1);
  });

  test('that a PATCH turns on in mid-turn applies to the next call', async () => {
    const app = await start();
    const session = await app.session();
    const { finish } = await session.busy({ others: [app.hold.returns('second')] });
    await session.ok('PATCH', '', { approval: ['hold'] });
    expect(await finish()).toMatchObject({ status: 'waiting', waiting_for: [{ call_id: 'toolu_1_2' }] });
  });

  test("comes before the result for a client's tool that needs one", async () => {
    const { session, turn, answer, result } = await waitingOn('scan', { approval: ['scan'] });
    expect(turn.waiting_for).toMatchObject([{ for: 'approval' }]);
    await answer('approval', { approved: true });
    await session.event('tool.waiting', (event) => event.for === 'result');
    await answer('result', { text: 'scanned' });
    expect((await result()).text).toBe('scanned');
  });
});

describe("a client's tool", () => {
  test('is declared to the model, and makes a session one with tools', async () => {
    const { app } = await waitingOn('scan', { tools: [], approval: [] });
    expect(app.model.last.body.tools).toMatchObject([scan, { name: 'job' }, { name: 'run_skipped' }]);
    expect(app.model.last.system).toContain('OUT-OF-BAND');
  });

  test.each([
    [{ text: 'scanned' }, { outcome: 'ok', text: 'scanned', is_error: false }],
    [{ content: [IMAGE] }, { outcome: 'ok', content: [IMAGE] }],
    [
      { text: 'no camera', is_error: true },
      { outcome: 'error', text: 'no camera', is_error: true },
    ],
    [{ text: '' }, { outcome: 'ok', is_error: false }],
    [{}, { outcome: 'ok', is_error: false }],
    [
      { text: ' ', is_error: true },
      { outcome: 'error', is_error: true },
    ],
    [
      { content: [IMAGE], is_error: true },
      { outcome: 'error', is_error: true },
    ],
  ])('can answer with %j', async (body, expected) => {
    const { answer, result } = await waitingOn('scan');
    expect((await answer('result', body)).status).toBe(200);
    expect(await result()).toMatchObject(expected);
  });

  test('has the same budget as any other', async () => {
    const { answer, result } = await waitingOn('scan');
    await answer('result', { text: 'x'.repeat(80_000) });
    expect((await result()).text.length).toBeLessThanOrEqual(50_000);
  });

  test('keeps an acknowledged result through a crash', async () => {
    const { app, session, answer } = await waitingOn('scan');
    await session.pause();
    await answer('result', { text: 'acknowledged' });
    await app.crash();
    await session.run();
    expect(textOf(resultsOf(app.model.last)[0].content)).toBe('acknowledged');
  });

  test.each([
    ['an illegal name', [{ ...scan, name: 'scan it' }], /name/],
    ['a root that is not an object', [{ ...scan, input_schema: { type: 'string' } }], /object/],
    ['anyOf at its root', [{ ...scan, input_schema: { type: 'object', anyOf: [] } }], /anyOf/],
    ['the name of another', [scan, scan], /scan/],
    ["the name of a server's tool", [{ ...scan, name: 'bash' }], /bash/],
  ])('with %s is refused when the session is made', async (_, client_tools, cause) => {
    const app = await start();
    const problem = expectProblem(await app.call('POST', '/sessions', { client_tools }), 400, 'invalid_request');
    expect(problem.detail).toMatch(cause);
  });
});
