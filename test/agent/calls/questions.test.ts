import { expect, test } from 'vitest';
import { gate } from '../../support/gate.ts';
import { expectProblem, start } from '../../support/harness.ts';
import { count, markersOf, resultsOf, textOf } from '../../support/prompt.ts';

const input = { question: 'Which currency?', options: ['EUR', 'USD'] };
const QUESTION = { name: 'ask_user', id: 'q', input };
const namesOf = (request) => request.body.tools.map(({ name }) => name);

async function asked(fields = {}, others = []) {
  const app = await start({ onRestart: 'resume', idleEvictMs: 5 });
  const session = await app.session({ questions: true, ...fields });
  app.model.script({ tools: [QUESTION, ...others] });
  return { app, model: app.model, session, turn: await session.run() };
}

test('a question waits across a crash, and the result route answers it once', async () => {
  const { app, model, session, turn } = await asked({ tools: [] });
  expect(turn).toMatchObject({ status: 'waiting', waiting_for: [{ call_id: 'q', for: 'answer', input }] });
  await app.crash();
  expect(await session.event('tool.waiting')).toMatchObject({ for: 'answer', input });
  expectProblem(await session.post('/tool_calls/q/approval', { approved: true }), 409, 'tool_call_not_waiting');
  expectProblem(await session.post('/tool_calls/q/result', { text: ' ' }), 400, 'invalid_request');
  await session.ok('POST', '/tool_calls/q/result', { text: 'EUR' });
  expectProblem(await session.post('/tool_calls/q/result', { text: 'USD' }), 409, 'tool_call_not_waiting');
  expect((await session.ended(turn)).reason).toBe('answered');
  expect(textOf(model.last.last)).toBe('EUR');
});

test('a plain steer is the answer: it is history, said once, and skips nothing', async () => {
  const { model, session, turn } = await asked({ persist_steers: true }, [{ name: 'hold', input: { output: 'ran' } }]);
  const steer = await session.steer('Swiss francs');
  expect(steer).toMatchObject({ status: 'delivered', via: 'answer', step: 2, persist: false });
  await session.ended(turn);
  expect(resultsOf(model.last).map(({ content }) => textOf(content))).toEqual(['Swiss francs', 'ran']);
  await session.run();
  expect([count(model.last.raw, 'Swiss francs'), markersOf(model.last)]).toEqual([1, []]);
});

test('a crash after a typed answer loses nothing, so the turn is not paused', async () => {
  const { app, model, session, turn } = await asked();
  model.script({ before: gate() });
  await session.steer('Swiss francs');
  await model.request(2);
  await app.crash();
  expect((await session.ended(turn)).reason).toBe('answered');
  expect((await session.event('turn.recovered')).lost_steers).toEqual([]);
  expect(count(model.last.raw, 'Swiss francs')).toBe(1);
});

test("the summariser is told that an answer is the user's words, and that no other result is", async () => {
  const { model, session, turn } = await asked({}, [{ name: 'hold', input: { output: 'ran' } }]);
  await session.steer('Swiss francs');
  await session.ended(turn);
  model.script({ tools: [{ ...QUESTION, id: 'unanswered' }] });
  const second = await session.run();
  await session.steer('never mind', { intent: 'correction' });
  await session.ended(second);
  await session.ok('POST', '/compact?wait=true');
  const labelled = textOf(model.last.last).match(/^\[(tool result|tool error|.*answer.*)\]\n {2}\w+/gm);
  expect(labelled).toEqual(["[the user's answer]\n  Swiss", '[tool result]\n  ran', '[tool error]\n  Skipped']);
});

test('an answer that would be cut is refused, and the question goes on waiting', async () => {
  const { session, turn } = await asked();
  for (const route of ['/steer', '/tool_calls/q/result'])
    expectProblem(await session.post(route, { text: 'x'.repeat(50_001) }), 413, 'too_large');
  expect((await session.wait(turn)).status).toBe('waiting');
  expect(await session.list('/steers')).toEqual([]);
});

test.for(['instruction', 'correction', 'constraint', 'redirect', 'stop'])(
  'a steer with the intent %s skips it',
  async (intent) => {
    const { model, session, turn } = await asked();
    await session.steer('never mind', { intent });
    await session.ended(turn);
    expect(await session.list('/tool_calls')).toMatchObject([{ outcome: 'skipped' }]);
    expect(markersOf(model.last)).toEqual([{ intent, text: 'never mind' }]);
    expect(await session.list('/jobs')).toEqual([]);
  },
);

test('a note waits with the question, and is no answer', async () => {
  const { model, session, turn } = await asked();
  expect((await session.note('by the way', { max_wait_ms: 0 })).status).toBe('pending');
  expect((await session.steer('EUR')).via).toBe('answer');
  await session.ended(turn);
  expect(markersOf(model.last)).toEqual([{ intent: 'note', text: 'by the way' }]);
});

test('a steer that was pending already skips the question, even a note', async () => {
  const app = await start();
  const session = await app.session({ questions: true });
  const { finish } = await session.busy({ others: [QUESTION] });
  await session.note('in euros');
  expect((await finish()).reason).toBe('answered');
  expect((await session.get('/tool_calls/q')).outcome).toBe('skipped');
});

test('silence is never taken for an answer', async () => {
  const { model, session, turn } = await asked({ wait_timeout_seconds: 0.05 });
  await session.ended(turn);
  expect(resultsOf(model.last)[0].is_error).toBe(true);
  expect(textOf(model.last.last)).toMatch(/did not answer.*Assume no answer/);
});

test('a question that cannot be shown is an error, and nobody is asked', async () => {
  const app = await start();
  app.model.script({ tools: [{ name: 'ask_user', input: { question: 'Which?', options: 'EUR' } }] });
  expect((await (await app.session({ questions: true })).run()).reason).toBe('answered');
  expect(textOf(app.model.last.last)).toContain('does not fit: options');
});

test('unattended sessions and children lack the tool, and an answer is not relayed', async () => {
  const { app, model, session, turn } = await asked({}, [{ name: 'task', input: { prompt: 'Look.' } }]);
  await session.steer('Swiss francs');
  await session.ended(turn);
  expect(namesOf(model.requests[1])).not.toContain('ask_user');
  expect(model.requests[1].raw).not.toContain('Swiss francs');
  await (await app.session()).run();
  expect(namesOf(model.last)).not.toContain('ask_user');
});

test('a client tool keeps the name', async () => {
  const { model, turn } = await asked({ client_tools: [{ name: 'ask_user', input_schema: { type: 'object' } }] });
  expect(turn.waiting_for[0].for).toBe('result');
  expect(namesOf(model.last)).toContain('midturn_ask_user');
});
