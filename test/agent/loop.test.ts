import { describe, expect, test } from 'vitest';
import { gate } from '../support/gate.ts';
import { expectProblem, start } from '../support/harness.ts';
import { assertExtends, keyOf, LABEL, resultsOf, textOf } from '../support/prompt.ts';
import { OUTPUT_TOKENS } from '../support/reply.ts';
import { shownText } from '../support/stream.ts';
import { canary, IMAGE } from '../support/tools.ts';

const transcript = async (session) =>
  (await session.list('/messages')).map(({ role, content }) => `${role}: ${textOf(content)}`);

describe('a turn', () => {
  test('is already active when it is accepted, and the session says so', async () => {
    const app = await start();
    const session = await app.session();
    const rest = gate();
    app.model.script({ text: [rest, 'Hello.'] });
    const turn = await session.start('hi', { client_id: 'mine' });
    expect(turn).toMatchObject({ session_id: session.id, client_id: 'mine', kind: 'regular', status: 'running' });
    expect(turn).toMatchObject({ reason: null, output: null, error: null, waiting_for: [], steps: 0, ended_at: null });
    expect(await session.get()).toMatchObject({ status: 'running', active_turn_id: turn.id });
    rest.open();
    const ended = await session.wait(turn);
    expect(ended).toMatchObject({ status: 'completed', reason: 'answered', stop_reason: 'end_turn', output: 'Hello.' });
    expect(await session.get()).toMatchObject({ status: 'idle', active_turn_id: null });
    expect(await session.list('/turns')).toEqual([ended]);
  });

  test.each([
    ['an Accept header', '', {}],
    ['?stream=true', '?stream=true', { accept: '*/*' }],
  ])('streams its text as it comes and then closes, given %s', async (_, query, headers) => {
    const app = await start();
    const session = await app.session();
    await session.run('an earlier turn');
    const rest = gate();
    app.model.script({ text: ['Grüße, ', rest, '世界 🙂\n\ndata: {}\r\n'] });
    const stream = await app.stream('POST', `${session.path}/turns${query}`, { text: 'hi' }, { headers });
    await stream.until('the first words', () => shownText(stream.events) === 'Grüße, ');
    rest.open();
    expect(await stream.ended).toBe('closed');
    expect(shownText(stream.events)).toBe('Grüße, 世界 🙂\n\ndata: {}\r\n');
    expect([stream.types[0], stream.types.at(-1)]).toEqual(['turn.started', 'turn.ended']);
    const { turn } = stream.events[0];
    for (const event of stream.events.filter(({ $id }) => $id)) {
      expect(event).toMatchObject({ $event: event.type, session_id: session.id, turn_id: turn.id });
    }
  });

  test('tells its story in events, in order, and they match what is stored', async () => {
    const app = await start();
    const session = await app.session();
    app.model.script({ text: 'Looking.', tools: [app.hold.returns('found')] }, { text: 'Done.' });
    await session.run();
    const events = await session.events();
    await events.next('turn.ended');
    expect(events.types).toEqual([
      ...['turn.started', 'message.completed', 'text.delta', 'message.completed', 'tool.started', 'tool.finished'],
      ...['message.completed', 'text.delta', 'message.completed', 'turn.ended'],
    ]);
    expect(events.of('message.completed').map(({ message }) => message)).toEqual(await session.list('/messages'));
    expect(await transcript(session)).toEqual(['user: go', 'assistant: Looking.', 'user: found', 'assistant: Done.']);
  });

  test('counts its steps, and adds up their usage, as does its session', async () => {
    const app = await start();
    const session = await app.session();
    const usageOf = (requests) => {
      const sum = (field) => requests.reduce((total, { usage }) => total + usage[field], 0);
      const input = Object.keys(requests[0].usage).map((field) => [field, sum(field)]);
      return { ...Object.fromEntries(input), output_tokens: OUTPUT_TOKENS * requests.length };
    };
    await session.run('long '.repeat(1000));
    app.model.script({ tools: [app.hold.returns('a')] }, { tools: [app.hold.returns('b')] });
    expect(await session.run()).toMatchObject({ steps: 3, usage: usageOf(app.model.requests.slice(1)) });
    expect((await session.get()).usage).toEqual(usageOf(app.model.requests));
  });

  test('sends requests that each extend the last, across turns and a restart', async () => {
    const app = await start();
    const session = await app.session();
    for (const prompt of ['one', 'two', 'three']) {
      app.model.script({ thinking: 'Hmm.', tools: [app.hold.returns(prompt)] });
      await session.run(prompt);
      if (prompt === 'two') await app.restart();
    }
    const { requests } = app.model;
    expect(requests).toHaveLength(6);
    for (const [i, request] of requests.slice(1).entries()) assertExtends(requests[i], request);
  });

  test('ends at max_steps with every call answered, and the next one starts afresh', async () => {
    const app = await start();
    const session = await app.session({ max_steps: 2 });
    app.model.fallback = { tools: [app.hold.returns('more')] };
    expect(await session.run()).toMatchObject({ status: 'completed', reason: 'max_steps', steps: 2 });
    expect(app.model.requests).toHaveLength(2);
    app.model.script({ tools: [app.hold.returns('more')] }, { text: 'Just in time.' });
    expect(await session.run()).toMatchObject({ reason: 'answered', steps: 2, output: 'Just in time.' });
  });

  test('does not count a retry as a step', async () => {
    const app = await start();
    const session = await app.session({ max_steps: 1 });
    app.model.script({ status: 529 }, { text: 'Lost', cut: 'eof' }, { text: 'Here.' });
    expect(await session.run()).toMatchObject({ reason: 'answered', steps: 1, output: 'Here.' });
  });

  test('goes on when the connection that started it closes', async () => {
    const app = await start();
    const session = await app.session();
    app.model.script({ tools: [app.hold.call()] });
    const stream = await app.stream('POST', `${session.path}/turns`, { text: 'go' });
    const [{ turn }, run] = [await stream.next('turn.started'), await app.hold.started(1)];
    stream.close();
    await stream.ended;
    expect((await session.get()).status).toBe('running');
    expect(run.context.signal.aborted).toBe(false);
    run.finish();
    expect((await session.wait(turn)).status).toBe('completed');
  });

  test('is answered as it stands when a wait times out', async () => {
    const app = await start();
    const session = await app.session();
    app.model.script({ text: [gate()] });
    const turn = await session.ok('POST', '/turns?wait=true&timeout=0.01', { text: 'go' });
    expect(turn.status).toBe('running');
    expect((await session.get(`/turns/${turn.id}?wait=true&timeout=0`)).status).toBe('running');
  });

  test('runs beside the turns of other sessions', async () => {
    const app = await start();
    const [slow, quick] = [await app.session(), await app.session()];
    const { finish } = await slow.busy({ prompt: 'the slow task' });
    expect((await quick.run()).status).toBe('completed');
    expect(app.model.last.raw).not.toContain('the slow task');
    expect((await finish()).status).toBe('completed');
  });

  test('takes images in its prompt', async () => {
    const app = await start();
    const session = await app.session();
    const content = [{ type: 'text', text: 'What is this?' }, IMAGE];
    await session.ok('POST', '/turns?wait=true', { content });
    expect(app.model.last.last).toMatchObject(content);
  });

  test.each([
    [{}, /text|content/],
    [{ text: ' \n' }, /blank|text/],
    [{ content: [] }, /content/],
    [{ text: 'a', content: [IMAGE] }, /content/],
    [{ text: 'a', if_busy: 'steer' }, /if_busy/],
    [{ text: 'a', temperature: 0 }, /temperature/],
  ])('is not started by %j', async (body, cause) => {
    const session = await (await start()).session();
    expect(expectProblem(await session.post('/turns', body), 400, 'invalid_request').detail).toMatch(cause);
    expect([await session.list('/turns'), await session.list('/messages')]).toEqual([[], []]);
  });

  test('is not found through another session', async () => {
    const app = await start();
    const turn = await (await app.session()).run();
    const other = await app.session();
    for (const method of ['GET', 'DELETE'])
      expectProblem(await other.call(method, `/turns/${turn.id}`), 404, 'not_found');
  });
});

describe('the request', () => {
  test("carries the session's model, effort, instructions and tools", async () => {
    const app = await start();
    const fields = { model: 'claude-sonnet-5-6', effort: 'low', instructions: 'Answer in verse.', tools: ['hold'] };
    await (await app.session(fields)).run();
    const { body, system } = app.model.last;
    expect(body).toMatchObject({
      model: fields.model,
      output_config: { effort: 'low' },
      tools: ['hold', 'job', 'run_skipped'].map((name) => ({ name })),
    });
    expect(system).toContain('Answer in verse.');
  });

  test('explains the marker and each intent only when there are tools', async () => {
    const app = await start();
    await (await app.session()).run();
    expect(keyOf(app.model.last)).toBeDefined();
    for (const intent of ['note', 'constraint', 'correction', 'stop']) expect(app.model.last.system).toContain(intent);
    await (await app.session({ tools: [] })).run();
    expect(app.model.last.raw).not.toContain(LABEL);
    expect(app.model.last.body.tools ?? []).toEqual([]);
  });

  test("holds the caller's context and ephemeral prompt for one turn, and the disk never does", async () => {
    const app = await start();
    const session = await app.session();
    const [context, ephemeral_system_prompt] = [canary('context'), canary('prompt')];
    app.model.script({ thinking: `I was given ${context}`, tools: [app.hold.returns('a')] });
    await session.run('one', { context, ephemeral_system_prompt });
    const [first, second] = app.model.requests;
    expect(first.last.map(({ text }) => text)).toEqual(['one', expect.stringContaining(context)]);
    expect(first.system).toContain(ephemeral_system_prompt);
    expect(first.system).not.toContain(context);
    assertExtends(first, second);
    await session.run('two');
    expect(app.model.last.raw).not.toMatch(new RegExp(`${context}|${ephemeral_system_prompt}`));
    app.assertNotWritten(context, ephemeral_system_prompt);
  });
});

describe('an interrupt', () => {
  test.each([
    ['before its headers', () => ({ before: gate() })],
    ['in its thinking', () => ({ thinking: ['Hmm', gate()] })],
  ])('closes a model call %s, and stores no reply', async (_, reply) => {
    const app = await start();
    const session = await app.session();
    app.model.script(reply);
    await session.start();
    const request = await app.model.request(1);
    expect(await session.interrupt()).toMatchObject({ status: 'interrupted', reason: 'user' });
    expect(await request.closed).toBe('aborted');
    expect(await transcript(session)).toEqual(['user: go']);
    expect((await session.run()).status).toBe('completed');
  });

  test('keeps the text so far, and the next turn is told in the user role that it was cut short', async () => {
    const app = await start();
    const session = await app.session();
    app.model.script({ text: ['Half a', gate()], tools: [app.hold.call()] });
    await session.start();
    await session.event('text.delta');
    expect((await session.interrupt()).output).toBe('Half a');
    await session.run('next');
    const [, reply, prompt] = app.model.last.messages;
    expect(textOf(reply.content)).toBe('Half a');
    expect(textOf(prompt.content)).toMatch(/interrupt|cut short/i);
    expect(await transcript(session)).toEqual(['user: go', 'assistant: Half a', 'user: next', 'assistant: ok']);
    expect(app.hold.runs).toEqual([]);
  });

  test('ends a long back-off', async () => {
    const app = await start();
    const session = await app.session();
    app.model.script({ status: 429, headers: { 'retry-after': '59' } });
    await session.start();
    await session.event('model.retrying');
    expect((await session.interrupt()).status).toBe('interrupted');
    expect(app.model.requests).toHaveLength(1);
  });

  test('ends a turn whose hooks are still running, and keeps its prompt', async () => {
    const entered = gate<AbortSignal>();
    const pre_llm_call = ({ is_first_turn, signal }) => {
      entered.open(signal);
      return is_first_turn ? gate() : undefined;
    };
    const app = await start({ plugins: [{ name: 'slow', hooks: { pre_llm_call } }], hookTimeoutMs: 600_000 });
    const session = await app.session();
    await session.start('first');
    const signal = await entered;
    expect((await session.interrupt()).status).toBe('interrupted');
    expect([signal.aborted, app.model.requests]).toEqual([true, []]);
    await session.run('second');
    expect(textOf(app.model.last.last)).toMatch(/^first[\s\S]*second$/);
  });

  test('does not wait for a tool that ignores it, and a late result changes nothing', async () => {
    const app = await start();
    const session = await app.session();
    const events = await session.events();
    const { run, turn } = await session.busy();
    await session.interrupt();
    expect(run.context.signal.aborted).toBe(true);
    run.context.output('too late');
    run.finish('too late');
    await session.run();
    await events.next('turn.ended', 2);
    expect(resultsOf(app.model.last)[0].is_error).toBe(true);
    expect(app.model.last.raw + events.raw).not.toContain('too late');
    expect(events.events.findLast((event) => event.turn_id === turn.id).type).toBe('turn.ended');
  });

  test('sent twice at once ends the turn once', async () => {
    const session = await (await start()).session();
    const events = await session.events();
    const { turn } = await session.busy();
    const answers = await Promise.all([session.post('/interrupt'), session.post('/interrupt')]);
    expect(answers.map(({ status }) => status).sort()).toEqual([200, 409]);
    const next = await session.run();
    await events.next('turn.ended', (event) => event.turn.id === next.id);
    expect(events.of('turn.ended').map((event) => event.turn.id)).toEqual([turn.id, next.id]);
  });
});

describe.each(['/interrupt', '/pause', '/resume'])('POST %s', (route) => {
  test('needs an active turn, and the expected one', async () => {
    const session = await (await start()).session();
    const old = await session.run();
    expectProblem(await session.post(route), 409, 'no_active_turn');
    expectProblem(await session.post(route, { expected_turn_id: old.id }), 409, 'no_active_turn');
    const { turn } = await session.busy();
    const problem = expectProblem(await session.post(route, { expected_turn_id: old.id }), 409, 'turn_mismatch');
    expect(problem.active_turn_id).toBe(turn.id);
    expect((await session.get()).status).toBe('running');
    expect((await session.ok('POST', route, { expected_turn_id: turn.id })).id).toBe(turn.id);
  });
});
