import fs from 'node:fs';
import { describe, expect, test } from 'vitest';
import { ROUTES } from '../../src/routes/table.ts';
import { gate } from '../support/gate.ts';
import { start } from '../support/harness.ts';
import { LABEL } from '../support/prompt.ts';
import { bash, IMAGE } from '../support/tools.ts';
import { folder, hasBubblewrap } from '../tools/fixtures/host.ts';
import { Contract, contentOf } from './contract.ts';

const LOOKUP = { name: 'lookup', input_schema: { type: 'object' } };

/** A server whose every answer is checked against its own document. */
async function checked(options = {}) {
  const app = await start({ sandbox: 'off', ...options });
  const contract = new Contract(await app.ok('GET', '/openapi.json'));
  const unchecked = app.fetch.bind(app);
  app.fetch = async (method, url, ...rest) => {
    const response = await unchecked(method, url, ...rest);
    await contract.checkAnswer(method, url, response);
    return response;
  };
  return { app, contract };
}

async function steerATurn(app, session) {
  app.model.script({ text: 'Half', cut: 'eof' });
  const { turn, run } = await session.busy({ fields: { context: 'it is Friday' } });
  run.context.output('50%');
  const steer = await session.note('one', { persist: true });
  await session.ok('PATCH', `/steers/${steer.id}`, { content: [{ type: 'text', text: 'edited' }, IMAGE] });
  await session.ok('DELETE', `/steers/${(await session.note('two')).id}`);
  await session.ok('DELETE', `/turns/${(await session.start()).id}`);
  await session.post('/turns', { text: 'go', if_busy: 'reject' });
  await session.post('/pause', { expected_turn_id: 'turn_other' });
  await session.pause();
  await session.resume();
  app.model.script({ thinking: 'Hm.', text: 'Done.' });
  run.finish([{ type: 'text', text: `[${LABEL}]` }, IMAGE]);
  await session.wait(turn);
  await session.settled(steer);
  await session.call('DELETE', `/steers/${steer.id}`);
  await session.call('DELETE', `/turns/${turn.id}`);
  await session.post('/interrupt');
  await session.ok('POST', `/steers/${steer.id}/forget`);
}

async function answerCalls(app, session) {
  app.model.script(
    {
      tools: [
        { name: 'read', id: 'first' },
        { name: 'lookup', id: 'second' },
      ],
    },
    { status: 401 },
  );
  const turn = await session.run();
  await session.ok('POST', '/tool_calls/first/approval', { approved: false, reason: 'No.' });
  await session.event('tool.waiting', 2);
  await session.post('/tool_calls/first/approval', { approved: true });
  await session.ok('POST', '/tool_calls/second/result', { text: 'Found.' });
  await session.ended(turn);
  app.model.script({ tools: [{ name: 'read', id: 'third' }] });
  await session.run();
  await session.ok('POST', '/tool_calls/third/approval', { approved: true });
  await session.idle();
  for (const route of ['/tool_calls', '/tool_calls/third']) await session.get(route);
}

async function moveACall(_app, session) {
  const { turn } = await session.busy();
  await session.settled(await session.note('now', { max_wait_ms: 0 }));
  const [{ id }] = await session.list('/jobs');
  await session.get(`/jobs/${id}`);
  for (const _ of ['kills', 'is refused']) await session.call('DELETE', `/jobs/${id}`);
  await session.ended(turn);
}

async function endTurnsOtherwise(app, session) {
  await session.busy();
  await session.note('dropped');
  await session.interrupt();
  await session.ok('POST', '/steer?wait=true', { text: 'promoted' });
  await session.idle();
  const rest = gate();
  app.model.script({ text: ['The summary.', rest] });
  await session.ok('POST', '/compact', undefined, 202);
  await session.post('/steer', { text: 'refused' });
  rest.open();
  await session.ok('POST', '/compact?wait=true');
}

async function moveFiles(_app, session) {
  for (const _ of ['makes', 'replaces']) await session.call('PUT', '/files/in%2Fa', 'text');
  for (const headers of [{}, { range: 'bytes=1-' }, { 'if-none-match': '*' }])
    await session.call('GET', '/files/in%2Fa', undefined, { headers });
  await session.get('/files?recursive=true');
  for (const file of ['in', 'in%2Fa']) await session.call('DELETE', `/files/${file}`);
}

const chatting = (id: string, text = 'go') => ({
  id,
  messages: [{ id: text, role: 'user', parts: [{ type: 'text', text }] }],
});

async function chat(app, session) {
  await app.ok('POST', '/chat', chatting(session.id));
  const { finish } = await session.busy();
  await app.fetch('GET', `/chat/${session.id}/stream`);
  await finish();
  await app.ok('GET', `/chat/${session.id}/stream`, undefined, 204);
  await app.ok('GET', `/chat/${session.id}/messages`);
}

async function useTheRest(app, session) {
  app.model.script({ stop: 'refusal', explanation: 'No.' });
  await session.run();
  for (const text of ['a note', 'a note', 'another']) {
    await session.post('/messages', { text }, { headers: { 'idempotency-key': 'k' } });
  }
  await session.ok('PATCH', '', { title: 'Toured' });
  await session.ok('POST', '/fork', {}, 201);
  for (const route of ['', '/messages', '/turns', '/steers']) await session.get(route);
  for (const route of ['/sessions?limit=1', '/whoami', '/health', '/metrics', '/openapi.json'])
    await app.ok('GET', route);
  for (const route of ['/tokens', `${session.path}/tokens`]) {
    const { id, token } = await app.ok('POST', route, { scopes: ['read'] }, 201);
    await app.call('GET', '/whoami', undefined, { token });
    await app.ok('GET', route);
    await app.ok('DELETE', `${route}/${id}`, undefined, 204);
  }
  await app.call('POST', '/sessions', { network: false });
  await session.post('/previews', { port: 3000 });
  await (await app.session({ owner: 'acme', token_budget: 0 })).post('/turns', { text: 'go' });
  for (const method of ['PUT', 'GET', 'DELETE']) await app.call(method, '/owners/acme');
  app.model.script(
    { tools: [{ name: 'plan', input: { steps: [{ text: 'Count', status: 'pending' }] } }] },
    { text: '1' },
  );
  await session.run('Count', { output_schema: { type: 'integer' } });
}

/** Returns the events of a session that writes a file, takes it back, delegates, and then loses its workdir. */
async function undoAndDelegate(app) {
  const [plain, session] = [await app.session(), await app.session({ checkpoints: true, workdir: folder() })];
  const live = await session.events();
  await plain.post('/rewinds', { turn_id: (await plain.run()).id });
  const write = { tools: [{ name: 'write', input: { file_path: 'a', content: 'a' } }] };
  app.model.script(write);
  const { id: turn_id } = await session.run();
  for (const route of ['/changes', '/diff']) await session.call('GET', route);
  await session.ok('POST', '/rewinds', { turn_id, dry_run: true });
  const { id } = await session.ok('POST', '/rewinds', { turn_id }, 201);
  await session.get(`/rewinds/${id}`);
  expect(await session.list('/rewinds')).toEqual([{ id, status: 'ended' }]);
  await session.ok('POST', `/rewinds/${id}/undo`, {}, 201);

  app.model.script({ tools: [{ name: 'task', input: { prompt: 'Look.' } }] });
  await session.note('for the child too', { persist: true });
  await session.idle();
  const [child] = (await app.ok('GET', `/sessions?parent=${session.id}`)).data;
  await app.call('DELETE', `/sessions/${child.id}`);

  fs.rmSync(session.workdir, { recursive: true });
  app.model.script(write);
  await session.run();
  return live;
}

/** Previews need the sandbox. */
const isPossible = (answer: string) => hasBubblewrap || !answer.includes('Preview');

async function preview(app) {
  const session = await app.session();
  const { id } = await session.ok('POST', '/previews', { port: 3000 }, 201);
  await session.get('/previews');
  await session.ok('DELETE', `/previews/${id}`, undefined, 204);
}

describe('the OpenAPI document', () => {
  test('has every route but the pages, each with a name of its own, and says what each event means', async () => {
    const { operations, document } = (await checked()).contract;
    const { Pages, ...api } = ROUTES;
    const routes = Object.values(api).flat();
    expect(document.openapi).toBe('3.1.0');
    expect(operations.map(({ operationId }) => operationId).sort()).toEqual(
      [...new Set(routes.map(({ id }) => id))].sort(),
    );
    expect(operations).toHaveLength(routes.length);
    const { schemas } = document.components;
    for (const { $ref } of schemas.Event.oneOf) expect(schemas[$ref.split('/').at(-1)].description).toMatch(/\w/);
    const { parameters } = operations.find(({ operationId }) => operationId === 'startTurn');
    const types = Object.fromEntries(parameters.map(({ name, schema }) => [name, schema.type]));
    expect(types).toMatchObject({ id: 'string', wait: 'boolean', stream: 'boolean', timeout: 'number' });
  });

  test('suits generators: a body has one type, a plain answer comes alone, and variants have names', async () => {
    const { operations, document } = (await checked()).contract;
    const { schemas } = document.components;
    for (const { operationId, requestBody, responses } of operations) {
      if (requestBody) expect(Object.keys(requestBody.content), operationId).toHaveLength(1);
      for (const { content } of Object.values(responses))
        if (content?.['application/json']) expect(Object.keys(content), operationId).toHaveLength(1);
    }
    const unions = [];
    JSON.stringify(document, (_, node) => {
      if (node?.oneOf) unions.push(node);
      return node;
    });
    expect(unions).toEqual(expect.arrayContaining([schemas.Event, schemas.Block]));
    for (const { oneOf, discriminator } of unions)
      expect([...new Set(Object.values(discriminator.mapping))]).toEqual(oneOf.map(({ $ref }) => $ref));
    expect(schemas.Event.discriminator.mapping['turn.ended']).toBe('#/components/schemas/TurnEndedEvent');
    expect(schemas.Session.properties.parent.anyOf).toEqual([
      { $ref: '#/components/schemas/Parent' },
      { type: 'null' },
    ]);
  });

  test('agrees with every success, conflict and event that the server gives, and promises no other', async () => {
    const broken = { name: 'broken', hooks: { pre_llm_call: () => Promise.reject(new Error('no')) } };
    const { app, contract } = await checked({ plugins: [broken] });
    const feed = await app.stream('GET', '/events');
    const lines = [await app.fetch('GET', '/events?format=ndjson')];
    const session = await app.session({ client_tools: [LOOKUP], approval: ['read'], effort: 'low' });
    const live = await session.events();
    lines.push(await app.fetch('GET', `${session.path}/events?format=ndjson`));
    for (const tour of [steerATurn, answerCalls, moveACall, endTurnsOtherwise, moveFiles, chat, useTheRest])
      await tour(app, session);
    lines.push(await app.fetch('POST', `${session.path}/turns?format=ndjson`, { text: 'go' }));
    const ofTurn = await app.stream('POST', `${session.path}/turns`, { text: 'go' });
    await ofTurn.ended;
    await app.ok('DELETE', session.path, undefined, 204);
    const undone = await undoAndDelegate(app);
    const resumable = await app.session({ on_restart: 'resume' });
    await resumable.busy();
    await app.restart({ sandbox: 'auto' });
    contract.checkEvent(await resumable.event('turn.recovered'));
    if (hasBubblewrap) await preview(app);
    await app.stop();

    for (const { ended, events } of [feed, live, ofTurn, undone]) {
      await ended;
      for (const event of events) contract.checkEvent(event);
    }
    for (const response of lines) {
      for (const line of (await response.text()).split('\n').filter(Boolean)) contract.checkEvent(JSON.parse(line));
    }
    const successes = contract.operations.flatMap(({ operationId, responses }) =>
      Object.entries(responses)
        .filter(([status]) => Number(status) < 300)
        .flatMap(([status, response]) =>
          (response.content ? Object.keys(contentOf(response)) : ['']).map((type) =>
            `${operationId} ${status} ${type}`.trim(),
          ),
        ),
    );
    const conflicts = contract.operations.flatMap(({ responses }) => responses[409]?.description.match(/\w+/g) ?? []);
    const events = Object.keys(contract.document.components.schemas.Event.discriminator.mapping);
    const unseen = [...successes, ...conflicts, ...events].filter((promised) => !contract.seen.has(promised));
    expect(unseen.filter(isPossible)).toEqual([]);
  });

  test('agrees with events that are replayed from the store', async () => {
    const { app, contract } = await checked();
    const session = await app.session({ client_tools: [LOOKUP], approval: ['read'] });
    for (const tour of [steerATurn, answerCalls, moveACall, endTurnsOtherwise]) await tour(app, session);
    await app.restart();
    const { last_event_id } = await session.get();
    const replay = await session.events();
    await replay.next('turn.ended', ({ $id }) => $id === last_event_id);
    for (const event of replay.events) contract.checkEvent(event);
    expect([...contract.seen]).toEqual(expect.arrayContaining(['steer.edited', 'tool.waiting', 'history.compacted']));
  });

  test('lists the refusals of every operation, and each of them happens', async () => {
    const { app, contract } = await checked({
      maxBodyBytes: 200,
      maxFileBytes: 200,
      maxQueuedTurns: 0,
      maxPendingSteerBytes: 10,
    });
    const session = await app.session();
    const { token } = await session.ok('POST', '/tokens', { scopes: [] }, 201);
    for (const { method, path, requestBody } of contract.operations) {
      const at = (id: string) => `${path.replace('{id}', id).replace(/{\w+}/, 'missing')}?limit=x&wait=x&format=x`;
      const [valid, large] = requestBody ? [{}, 'x'.repeat(201)] : [];
      for (const bearer of [null, token]) await app.call(method, at(session.id), valid, { token: bearer });
      await app.call(method, at('ses_none'), valid, { token });
      await app.call(method, at('ses_none'), requestBody && { unknown: 1 });
      if (large) await app.call(method, at('ses_none').split('?')[0], large);
    }
    await app.call('DELETE', '/tokens/missing');
    await app.call('PUT', '/owners/acme', { max_sessions: 1 });
    const only = await app.session({ owner: 'acme' });
    await only.post('/fork');
    await app.call('POST', '/sessions', { owner: 'acme' });
    await app.call('GET', '/sessions?parent=ses_none', undefined, { token });
    await app.call('GET', '/sessions', undefined, { token });
    const large = await app.session({ checkpoints: true });
    app.model.script({
      tools: [bash('for name in a b c; do head -c 12000000 /dev/zero | tr "\\0" $name > $name; done')],
    });
    await large.run();
    await large.call('GET', '/diff');
    for (const method of ['GET', 'PUT', 'DELETE']) await session.call(method, '/files/%00');
    session.write('empty', '');
    await session.call('GET', '/files/empty', undefined, { headers: { range: 'bytes=1-' } });
    await session.busy();
    await session.call('PATCH', `/steers/${(await session.note('short')).id}`, { text: 'much too long' });
    for (const route of ['/turns', '/steer']) await session.post(route, { text: 'much too long' });
    await session.post('/compact');
    await app.call('POST', '/chat', chatting(session.id, 'much too long'));
    await app.call('POST', '/chat', chatting(session.id), { token });
    await app.call('POST', '/chat', chatting('ses_none'));
    for (const route of ['stream', 'messages']) await app.call('GET', `/chat/ses_none/${route}`);
    await app.restart({ sandbox: 'off', maxStreamsPerToken: 0 });
    const any = await app.ok('POST', '/tokens', { owner: 'acme', scopes: ['files', 'steer'] }, 201);
    for (const route of ['/events', '/turns/a?wait=true', '/steers/a?wait=true', '/files/a'])
      await only.call('GET', route, undefined, any);
    await only.call('PUT', '/files/a', 'a', any);
    for (const route of ['/events', '/chat/a/stream']) await app.call('GET', route, undefined, any);
    await app.restart({ sandbox: 'auto' });
    for (let count = 0; count <= 20; count++) await session.post('/previews', { port: 3000 });

    const promised = contract.operations.flatMap(({ operationId, responses }) =>
      Object.keys(responses).flatMap((status) =>
        /^4(?!09)/.test(status) ? `${operationId} ${status} application/problem+json` : [],
      ),
    );
    expect(promised.length).toBeGreaterThan(100);
    expect(promised.filter((refusal) => !contract.seen.has(refusal) && isPossible(refusal))).toEqual([]);
  });

  test('allows null for just the fields where the server does', async () => {
    const { app, contract } = await checked();
    const session = await app.session();
    const given = { text: 'go', approved: true, scopes: [] };
    let fields = 0;
    for (const { method, path, requestBody } of contract.operations.filter((operation) => operation.requestBody)) {
      const { schema } = requestBody.content['application/json'] ?? {};
      if (!schema) continue;
      const { properties } = contract.document.components.schemas[schema.$ref?.split('/').at(-1)] ?? schema;
      const least = Object.fromEntries(Object.entries(given).filter(([name]) => name in properties));
      for (const name of Object.keys(properties)) {
        const body = { ...least, [name]: null, ...(name === 'text' && { content: [IMAGE] }) };
        const { status } = await app.call(method, path.replace('{id}', session.id).replace(/{\w+}/, 'missing'), body);
        expect(contract.faultsOf(schema, body) === '', `${name} of ${method} ${path}`).toBe(status !== 400);
        fields++;
      }
    }
    expect(fields).toBeGreaterThan(40);
    const nested = { client_tools: [{ ...LOOKUP, description: null }] };
    expect(contract.faultsOf({ $ref: 'CreateSession' }, nested)).toBe('');
    await app.session(nested);
  });

  test('is held strictly enough here that an undocumented field or status is found', async () => {
    const { app, contract } = await checked();
    const session = await (await app.session()).get();
    const answer = (body, status = 200) => contract.checkAnswer('GET', '/sessions/x', Response.json(body, { status }));
    await answer(session);
    await expect(answer({ ...session, usage: { ...session.usage, extra: 1 } })).rejects.toThrow('additional');
    await expect(answer(session, 202)).rejects.toThrow('undocumented');
    expect(() => contract.checkEvent({ type: 'thinking.delta', session_id: 'x', text: '', extra: 1 })).toThrow();
  });
});
