import { describe, expect, test } from 'vitest';
import { parseOutput } from '../../../src/protocol/output.ts';
import { gate } from '../../support/gate.ts';
import { expectProblem, start } from '../../support/harness.ts';
import { assertExtends, count, markersOf, textOf } from '../../support/prompt.ts';

const INVOICE = { type: 'object', properties: { cents: { type: 'integer' } }, required: ['cents'] };
const typed = { output_schema: INVOICE };
const [GOOD, BAD] = [{ text: '{"cents":5}' }, { text: '{"cents":"five"}' }];
const SLOW = { output_schema: { type: 'string', pattern: '^(a+)+$' } };
const SLOW_REPLY = { text: `"${'a'.repeat(60)}!"` };

async function setUp(fields = {}, options = {}) {
  const app = await start(options);
  return { app, model: app.model, session: await app.session(fields) };
}

test('a turn gives the value, in its answer, its list and a replay, and keeps the cache for the next', async () => {
  const { app, model, session } = await setUp();
  await session.run();
  model.script({ tools: [app.hold.returns('5 cents')] }, { text: '```json\n{"cents":5}\n```' });
  const turn = await session.run('Total?', typed);
  expect(turn).toMatchObject({ reason: 'answered', output_schema: INVOICE, output_json: { cents: 5 } });
  expect(textOf(model.requests[1].last)).toContain(JSON.stringify(INVOICE));
  await app.restart();
  expect(await session.run()).toMatchObject({ output_schema: null, output_json: null });
  await app.wrap(await session.ok('POST', '/fork', {}, 201)).run();
  for (const [i, request] of model.requests.slice(1).entries()) assertExtends(model.requests[i], request);
  expect(await session.ended(turn)).toEqual(turn);
  expect((await session.list('/turns'))[1]).toEqual(turn);
  expect((await session.list('/messages'))[2].content).toEqual([{ type: 'text', text: 'Total?' }]);
});

test.for([{}, { tools: [] }])('the model is told why a value does not fit, in this turn alone: %j', async (fields) => {
  const { model, session } = await setUp(fields);
  model.script(BAD, { text: 'It is five.' }, GOOD);
  expect(await session.run('Total?', typed)).toMatchObject({ steps: 3, output_json: { cents: 5 } });
  const [first, second, third] = model.requests;
  expect(textOf(second.last)).toContain('output/cents must be integer');
  expect(textOf(third.last)).toContain('not one JSON value');
  assertExtends(first, second);
  assertExtends(second, third);
  const roles = (await session.list('/messages')).map(({ role }) => role);
  expect(roles).toEqual(['user', 'assistant', 'assistant', 'assistant']);
  await session.run();
  expect(model.last.raw).not.toContain('was not accepted');
});

test('a decimal is a multiple of a decimal, though binary division says otherwise', async () => {
  const { model, session } = await setUp();
  model.script({ text: '[19.995]' }, { text: '[19.99, 0.07, 12345678.91]' });
  const turn = await session.run('Prices?', { output_schema: { items: { multipleOf: 0.01 } } });
  expect(turn).toMatchObject({ steps: 2, output_json: [19.99, 0.07, 12345678.91] });
});

test('a third misfit fails the turn, and the session goes on', async () => {
  const { model, session } = await setUp();
  model.script(BAD, BAD, BAD);
  const turn = await session.run('Total?', typed);
  expect(turn).toMatchObject({ status: 'failed', reason: 'invalid_output', steps: 3, output_json: null });
  expect(turn.error.message).toContain('output/cents must be integer');
  expect((await session.run()).reason).toBe('answered');
});

test('a restart neither forgets the schema nor uses up a try', async () => {
  const { app, model, session } = await setUp({ on_restart: 'resume' });
  model.script(BAD, { before: gate() });
  const turn = await session.start('Total?', typed);
  await model.request(2);
  await session.list('/steers');
  model.script(BAD, GOOD);
  await app.crash();
  expect((await session.ended(turn)).output_json).toEqual({ cents: 5 });
  expect(count(model.last.raw, 'was not accepted')).toBe(2);
});

test('a steer reaches a typed turn, and a stop ends it with no value', async () => {
  const { model, session } = await setUp();
  const first = await session.busy({ fields: typed });
  model.script(GOOD);
  await session.note('in cents');
  expect((await first.finish()).output_json).toEqual({ cents: 5 });
  expect(markersOf(model.last)).toHaveLength(1);

  const second = await session.busy({ fields: typed });
  model.script(BAD);
  await session.steer('enough', { intent: 'stop' });
  expect(await second.finish()).toMatchObject({ reason: 'stopped', output_json: null });
});

test('a reply that was cut off has no value, even if what there is of it fits', async () => {
  const { model, session } = await setUp();
  model.script({ text: '12', stop: 'max_tokens' });
  const turn = await session.run('Count', { output_schema: { type: 'integer' } });
  expect(turn).toMatchObject({ reason: 'max_tokens', output_json: null });
});

test('the schema outlives a compaction in the middle of its turn', async () => {
  const { app, model, session } = await setUp({}, { contextTokens: 6000 });
  const step = { tools: [app.hold.returns('word '.repeat(4000))] };
  const replies = [step, step, GOOD];
  model.fallback = ({ body }) => (body.tools ? replies.shift() : { text: 'A summary.' });
  expect((await session.run('Total?', typed)).output_json).toEqual({ cents: 5 });
  expect(textOf(model.last.messages[0].content)).toMatch(/A summary\..*Total\?.*"cents"/s);
});

test.for([
  [{ type: 'nonesuch' }, 400, /not JSON Schema 2020-12: \/type/],
  [{ type: 'string', pattern: '(' }, 400, /regular expression/i],
  [{ $ref: 'https://example.com/other.json' }, 400, /resolve reference/],
  [{ $ref: '#' }, 400, /without end/],
  ['object', 400, /output_schema/],
  [{ description: 'x'.repeat(70_000) }, 413, /65536 bytes/],
])('a schema that cannot be used is refused, with the cause: %#', async ([output_schema, status, cause]) => {
  const { session } = await setUp();
  const answer = await session.post('/turns', { text: 'go', output_schema });
  expect(expectProblem(answer, status, status === 400 ? 'invalid_request' : 'too_large').detail).toMatch(cause);
  expect(await session.list('/turns')).toEqual([]);
});

test("an owner's endless patterns hold up neither a steer nor another owner's check", async () => {
  const app = await start();
  const greedy = await Promise.all([1, 2, 3, 4, 5].map(() => app.session({ owner: 'greedy' })));
  const held = gate();
  app.model.fallback = ({ raw }) =>
    raw.includes('Total?') || raw.includes('shorter') ? GOOD : { ...SLOW_REPLY, before: held };
  const turns = await Promise.all(greedy.map((session) => session.start('go', SLOW)));
  held.open();
  for (const session of greedy) await session.event('message.completed', 2);
  await greedy[4].steer('shorter');
  expect((await (await app.session({ owner: 'modest' })).run('Total?', typed)).output_json).toEqual({ cents: 5 });
  const steps = await Promise.all(greedy.map(async (session, i) => (await session.get(`/turns/${turns[i].id}`)).steps));
  expect(steps).toContain(1);
  for (const session of greedy) await session.post('/interrupt');
});

describe('a reply as a value', () => {
  test.for([
    [' {"a":1}\n', { a: 1 }],
    ['```\n[1]\n```', [1]],
    ['```JSON\r\n{"a":"```"}\r\n```\r\n', { a: '```' }],
    ['```json{"a":1}```', { a: 1 }],
    ['~~~javascript\ntrue\n~~~', true],
    ['```true```', true],
    [
      '[6.022e23, 9007199254740992, 0.12345678901234567890, "12345678901234567890"]',
      [6.022e23, 2 ** 53, 0.12345678901234568, '12345678901234567890'],
    ],
  ])('%j', ([text, value]) => expect(parseOutput(text)).toEqual({ value }));

  test.for([
    ['Here it is: {"a":1}', /not one JSON value/],
    ['```json\n1\n```\n```json\n2\n```', /not one JSON value/],
    ['{"id":12345678901234567891}', /12345678901234567891 is too large/],
    ['[1e999]', /too large/],
    ['['.repeat(100) + ']'.repeat(100), /nested/],
    [`"${'a'.repeat(2 ** 20)}"`, /characters/],
  ])('is refused: %#', ([text, why]) => expect(parseOutput(text).fault).toMatch(why));
});
