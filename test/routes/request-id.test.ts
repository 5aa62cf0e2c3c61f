import { expect, test } from 'vitest';
import { Midturn } from '../../src/client/client.ts';
import { gate } from '../support/gate.ts';
import { start, startProcess } from '../support/harness.ts';

const TRACE = '4bf92f3577b34da6a3ce929d0e0e4736';
const traceparent = `00-${TRACE}-00f067aa0ba902b7-01`;
const FRESH = /^[\da-f]{8}-[\da-f-]{27}$/;

const idOf = ({ headers }) => headers.get('x-request-id');
const as = (id: string) => ({ headers: { 'x-request-id': id } });
const linesOf = ({ log }) => log.match(/^\{.*\}$/gm).map((line) => JSON.parse(line));

test('every kind of response has a new id', async () => {
  const app = await start({ corsOrigins: '*' });
  const session = await app.session();
  const answers = [
    await session.call('GET', ''),
    await session.call('HEAD', '/events'),
    await session.call('OPTIONS', ''),
    await session.call('GET', '', undefined, { token: null }),
    await session.events(),
    await app.call('GET', '/nowhere'),
    await app.call('GET', '/docs'),
    await session.call('DELETE', ''),
  ];
  for (const answer of answers) expect(idOf(answer)).toMatch(FRESH);
  expect(new Set(answers.map(idOf)).size).toBe(answers.length);
});

test("the client's id is taken if it is harmless, or else a valid traceparent's trace id", async () => {
  const app = await start();
  const idFor = async (headers) => idOf(await app.call('GET', '/health', undefined, { headers }));
  for (const id of ['req_1', 'Root=1-67891233-abc', 'a'.repeat(128)])
    expect(await idFor({ 'x-request-id': id, traceparent })).toBe(id);
  for (const id of ['', 'two words', '"quoted"', '<b>', 'é', 'a'.repeat(129)])
    expect(await idFor({ 'x-request-id': id, traceparent })).toBe(TRACE);
  expect(await idFor({ traceparent: `01${traceparent.slice(2)}-later` })).toBe(TRACE);
  for (const invalid of [
    TRACE,
    `${traceparent}-more`,
    `ff${traceparent.slice(2)}`,
    traceparent.toUpperCase(),
    traceparent.replace(TRACE, '0'.repeat(32)),
    `00-${TRACE}-${'0'.repeat(16)}-01`,
  ])
    expect(await idFor({ traceparent: invalid }), invalid).toMatch(FRESH);
});

test('the log leads from a request to its turn or steer, and says no more of a read than its route', async () => {
  const app = await startProcess({ MIDTURN_LOG_LEVEL: 'debug' });
  const session = await app.session();
  const [refusal, rest] = [gate(), gate()];
  app.model.script({ before: refusal, status: 529 }, { text: ['So far', rest] });
  const turn = (await session.post('/turns', { text: 'go' }, as('starts'))).body;
  refusal.open();
  await app.model.request(2);
  const steer = (await session.post('/steer', { text: 'more', intent: 'note' }, as('steers'))).body;
  rest.open();
  await session.call('GET', `/turns/${turn.id}?wait=true`, undefined, as('reads'));
  const last = gate();
  app.model.script({ text: [last, 'Again'] });
  const idle = (await session.post('/steer', { text: 'again' }, as('wakes'))).body;
  last.open();
  await session.wait(idle.promoted_turn_id);
  await app.stop();

  const lines = linesOf(app).filter(({ msg }) => !['request', 'the model began to answer'].includes(msg));
  const of = (id: string) => lines.filter(({ request_id }) => request_id === id);
  expect(of('starts')).toMatchObject(
    ['turn accepted', 'a model call failed', 'retrying the model', 'turn ended'].map((msg) => ({
      msg,
      turn_id: turn.id,
    })),
  );
  expect(of('steers')).toMatchObject([{ msg: 'steer accepted', turn_id: turn.id, steer_id: steer.id }]);
  expect(of('wakes')).toMatchObject([
    { msg: 'steer accepted', turn_id: idle.promoted_turn_id, steer_id: idle.id },
    { msg: 'turn ended', turn_id: idle.promoted_turn_id },
  ]);
  expect(of('reads')).toEqual([]);
});

test("at the debug level each request has a line, with its route's pattern", async () => {
  const app = await startProcess({ MIDTURN_LOG_LEVEL: 'debug' });
  await app.call('GET', '/sessions/ses_none', undefined, as('lost'));
  await app.logged(/"lost".*\n/);
  const line = { request_id: 'lost', method: 'GET', route: '/sessions/:id', status: 404 };
  expect(linesOf(app)).toContainEqual(expect.objectContaining(line));
});

test("the typed client's error has the id", async () => {
  const { url, token } = await start();
  const client = new Midturn({ url, token });
  await expect(client.getSession('ses_none')).rejects.toMatchObject({ requestId: expect.stringMatching(FRESH) });
});
