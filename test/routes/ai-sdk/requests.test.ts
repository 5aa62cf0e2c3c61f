import fs from 'node:fs';
import { expect, test } from 'vitest';
import { tablesWith } from '../../db/connect.ts';
import { gate } from '../../support/gate.ts';
import { expectProblem, prepare, start } from '../../support/harness.ts';
import { canary } from '../../support/tools.ts';
import { gist } from './chat.ts';

const message = (text: string, id = canary()) => ({ id, role: 'user', parts: [{ type: 'text', text }] });
const say = (app, id: string, last, options?) =>
  app.call('POST', '/chat', { id, messages: [last], trigger: 'submit-message' }, options);
const historyOf = async (app, id: string, options?, query = '') =>
  gist((await app.call('GET', `/chat/${encodeURIComponent(id)}/messages${query}`, undefined, options)).body.data);
const tokenOf = async (app, route: string, body) => ({ token: (await app.ok('POST', route, body, 201)).token });
const ownerOf = (app, owner: string, scopes = ['sessions', 'turns']) =>
  tokenOf(app, '/tokens', { owner, scopes, ...(scopes.includes('sessions') && { session: { tools: ['hold'] } }) });

test("a client's own id gets one session for each owner, for good, and a new one once that is deleted", async () => {
  const app = await start();
  const [acme, globex, id] = [await ownerOf(app, 'acme'), await ownerOf(app, 'globex'), 'my chat/1'];
  expect([await historyOf(app, id, acme), (await app.call('GET', '/chat/new/stream')).status]).toEqual([[], 204]);
  const first = message('first');
  await Promise.all([1, 2, 3].map(() => say(app, id, first, acme)));
  await app.restart();
  await say(app, id, message('second'), acme);
  await say(app, id, message('theirs'), globex);
  expect(await historyOf(app, id, acme)).toEqual(['user: first', 'assistant: ok', 'user: second', 'assistant: ok']);
  expect([await historyOf(app, id, globex), await historyOf(app, id)]).toEqual([['user: theirs', 'assistant: ok'], []]);
  const [theirs, own] = await app.list('/sessions');
  expect(own).toMatchObject({ owner: 'acme', tools: ['hold'] });
  expectProblem(await say(app, theirs.id, message('mine now'), acme), 404, 'not_found');

  expect(tablesWith(app, own.id)).toContain('idempotency_keys');
  await app.ok('DELETE', `/sessions/${own.id}`, undefined, 204);
  expect(tablesWith(app, own.id)).toEqual([]);
  expect(await historyOf(app, id, globex)).toHaveLength(2);
  expect(await historyOf(app, id, acme)).toEqual([]);
  await say(app, id, message('afresh'), acme);
  expect(await historyOf(app, id, acme)).toEqual(['user: afresh', 'assistant: ok']);
  expectProblem(await say(app, own.id, message('gone')), 404, 'not_found');
});

test('a repeated POST does nothing twice, though the turn has ended or another has begun', async () => {
  const app = await start();
  const session = await app.session();
  const [prompt, steer] = [message('go'), message('more')];
  const first = await say(app, session.id, prompt);
  const { finish } = await session.busy();
  const repeat = await say(app, session.id, prompt);
  expect([repeat.text, repeat.headers.get('idempotent-replayed')]).toEqual([first.text, 'true']);
  expect([first.headers.get('x-vercel-ai-ui-message-stream'), first.text.endsWith('data: [DONE]\n\n')]).toEqual([
    'v1',
    true,
  ]);
  const steered = await app.fetch('POST', '/chat', { id: session.id, messages: [prompt, steer] });
  await finish();
  await Promise.all([steered.text(), say(app, session.id, steer)]);
  expect([(await session.list('/turns')).length, (await session.list('/steers')).length]).toEqual([2, 1]);
  expectProblem(await say(app, session.id, message('other words', prompt.id)), 409, 'idempotency_conflict');
});

test('the usual scopes apply', async () => {
  const app = await start();
  const session = await app.session({ tools: ['hold'], approval: ['hold'] });
  const scoped = (...scopes: string[]) => tokenOf(app, `${session.path}/tokens`, { scopes, sender_id: 'u7' });
  expectProblem(await say(app, session.id, message('go'), await scoped()), 403, 'forbidden');
  expect((await say(app, session.id, message('go'), await scoped('steer'))).text).toMatch(/promoted.*"delta":"ok"/s);
  app.model.script({ tools: [{ ...app.hold.returns('ran'), id: 'call' }] });
  await say(app, session.id, message('again'), await scoped('turns'));
  expectProblem(await say(app, session.id, message('more'), await scoped('turns')), 403, 'forbidden');
  const part = { type: 'tool-hold', toolCallId: 'call', providerExecuted: true, state: 'approval-responded' };
  const answer = { id: 'reply', role: 'assistant', parts: [{ ...part, approval: { id: 'call', approved: true } }] };
  expectProblem(await say(app, session.id, answer, await scoped('turns', 'steer')), 403, 'forbidden');
  for (const isFirst of [true, false])
    expect((await say(app, session.id, answer, await scoped('approve'))).text.includes('"ran"')).toBe(isFirst);
  expect(await session.list('/tool_calls')).toMatchObject([{ approved_by: 'u7' }]);
  expect((await session.list('/turns')).map(({ sender_id }) => sender_id)).toEqual(['u7', 'u7']);

  await say(app, 'the operator', message('private'));
  const stranger = await scoped('turns');
  for (const id of ['the operator', 'unused'])
    expectProblem(await say(app, id, message('go'), stranger), 404, 'not_found');
  expectProblem(await app.call('GET', '/chat/the operator/messages', undefined, stranger), 404, 'not_found');
  expectProblem(await say(app, 'new', message('go'), await ownerOf(app, 'acme', ['turns'])), 404, 'not_found');
  expectProblem(await say(app, 'new', message('go'), await ownerOf(app, 'acme', ['sessions'])), 403, 'forbidden');
  expect(await app.list('/sessions')).toHaveLength(2);
});

test('a message that cannot be read is refused with its cause, and makes no session', async () => {
  const app = await start();
  const file = (url: string) => ({ id: 'm', role: 'user', parts: [{ type: 'file', url }] });
  for (const [messages, cause] of [
    [[], 'no message'],
    [[{ id: 'm', role: 'system', parts: [] }], 'role'],
    [[{ id: 'm', role: 'user', content: 'of version 4' }], 'parts'],
    [[message(' ')], 'no text'],
    [[file('https://example.com/a.png')], 'data: URL'],
    [[file('data:text/plain,words')], 'base64'],
  ])
    expect(
      expectProblem(await app.call('POST', '/chat', { id: 'new', messages }), 400, 'invalid_request').detail,
    ).toContain(cause);
  expect(await app.list('/sessions')).toEqual([]);
});

test('a message during a compaction is queued behind it, and the history comes in pages from its end', async () => {
  const app = await start();
  const session = await app.session();
  await session.run('one');
  const summary = gate();
  app.model.script({ text: 'Summary.', before: summary });
  await session.ok('POST', '/compact', undefined, 202);
  expect((await app.call('GET', `/chat/${session.id}/stream`)).status).toBe(204);
  const queued = await app.fetch('POST', '/chat', { id: session.id, messages: [message('two')] });
  summary.open();
  expect(await queued.text()).toContain('"delta":"ok"');
  const { data, next_cursor } = await app.ok('GET', `/chat/${session.id}/messages?limit=2`);
  expect([await historyOf(app, session.id, {}, `?cursor=${next_cursor}`), gist(data)]).toEqual([
    ['user: one', 'assistant: ok'],
    ['user: two', 'assistant: ok'],
  ]);
});

test('a long chat comes in pages of whole turns, each with its steers', async () => {
  const app = await start();
  const session = await app.session({ steer_intent: 'note' });
  app.model.script({ tools: [app.hold.call()] }, ...Array.from({ length: 60 }, () => ({ tools: [{ name: 'none' }] })));
  const first = await app.fetch('POST', '/chat', { id: session.id, messages: [message('one')] });
  const run = await app.hold.started(1);
  const steered = await app.fetch('POST', '/chat', { id: session.id, messages: [message('more')] });
  run.finish();
  await Promise.all([first.text(), steered.text()]);
  await session.run('two');
  const whole = await app.ok('GET', `/chat/${session.id}/messages`);
  expect([whole.data.length, whole.next_cursor, gist(whole.data)[2]]).toEqual([6, null, 'user: (forgotten)']);
  const newer = await app.ok('GET', `/chat/${session.id}/messages?limit=1`);
  const older = await app.ok('GET', `/chat/${session.id}/messages?limit=1&cursor=${newer.next_cursor}`);
  expect([[...older.data, ...newer.data], newer.data.length, older.next_cursor]).toEqual([whole.data, 2, null]);
});

test("the plan is in its call, and a turn's cost in its last part", async () => {
  const app = await prepare();
  fs.writeFileSync(`${app.dir}/prices.json`, JSON.stringify({ priced: { input: 0, output: 1_000_000 } }));
  await app.listen({ prices: `${app.dir}/prices.json` });
  const session = await app.session({ model: 'priced', tools: ['plan'] });
  const usage = { input_tokens: 1, output_tokens: 7, cache_creation_input_tokens: 0, cache_read_input_tokens: 0 };
  const input = { steps: [{ text: 'Read', status: 'in_progress' }] };
  app.model.script({ tools: [{ name: 'plan', input }], usage }, { text: 'Done.', usage });
  const streamed = (await say(app, session.id, message('go'))).text;
  for (const text of [streamed, (await app.call('GET', `/chat/${session.id}/messages`)).text])
    expect([text.includes(JSON.stringify(input)), /"data-turn".*"cost":(\d+)/.exec(text)[1]]).toEqual([true, '14']);
});

test('an undo needs the scope files, and never starts a turn', async () => {
  const app = await start();
  const session = await app.session();
  const body = { id: session.id, messages: [message('back')], intent: 'redirect', undo_from_step: 1 };
  const steerer = await tokenOf(app, `${session.path}/tokens`, { scopes: ['turns', 'steer'] });
  expect(expectProblem(await app.call('POST', '/chat', body, steerer), 403, 'forbidden').detail).toContain('files');
  expectProblem(await app.call('POST', '/chat', body), 409, 'no_active_turn');
});
