import { describe, expect, test } from 'vitest';
import { resumed, story } from '../../sessions/events/story.ts';
import { expectProblem, start } from '../../support/harness.ts';
import { background, jobCall, noticesOf } from '../../support/jobs.ts';
import { keyOf, resultsOf, textOf } from '../../support/prompt.ts';
import { bash, canary } from '../../support/tools.ts';
import { endOf, Family, resultTexts, startFamily, statuses, task } from './family.ts';

const toolNames = ({ body }) => body.tools.map(({ name }) => name);
const matching = (pattern: RegExp) => expect.stringMatching(pattern);
const total = ({ usage }) => Object.values(usage).reduce((sum, count) => sum + count);

describe('a task', () => {
  test("runs a child with only its prompt and its root's settings, and gives its last reply", async () => {
    const [system, context] = [canary('system'), canary('context')];
    const family = await startFamily({ title: 'Root', instructions: 'Be brief.', metadata: { a: 1 }, max_steps: 9 });
    const { root, app } = family;
    family.script('go', { tools: [task('A', { title: 'Look\0' })] });
    family.script('A', { text: 'Looking.', tools: [bash('echo made > file; pwd; echo $HOME')] });
    family.script('go', { tools: [bash('cat file; pwd; echo $HOME')] });
    const turn = await root.run('go', { ephemeral_system_prompt: system, context, sender_id: 'ann' });

    const [first, second] = family.requests('A');
    expect(first.messages.map(({ content }) => textOf(content))).toEqual(['A']);
    expect([system, 'Be brief.', context].map((text) => first.raw.includes(text))).toEqual([true, true, false]);
    expect(toolNames(first)).toEqual(toolNames(family.last('go')).filter((name) => name !== 'task'));
    expect(keyOf(first)).not.toBe(keyOf(family.last('go')));
    expect(family.requests('go').slice(1).flatMap(resultTexts)).toEqual(['A is done', `made\n${resultTexts(second)}`]);
    const { call_id, child_id } = await root.event('task.started');
    expect(await family.child(1).get()).toMatchObject({
      ...{ id: child_id, title: 'Look\0', metadata: { a: 1 }, max_steps: 9, status: 'idle' },
      parent: { session_id: root.id, turn_id: turn.id, call_id },
    });
    expect((await family.turnOf(1)).sender_id).toBe('ann');
    app.assertNotWritten(system);
  });

  test('is an error if its child fails, is blocked, runs out of steps or says nothing, or if its prompt is blank', async () => {
    const pre_turn = ({ user_message }) => (user_message === 'blocked' ? { block: 'Not that.' } : undefined);
    const family = await startFamily({ max_steps: 2 }, { plugins: [{ name: 'guard', hooks: { pre_turn } }] });
    const step = { text: 'So far.', tools: [task('deeper')] };
    family.script('go', { tools: ['fails', 'blocked', 'endless', 'mute', ' '].map((prompt) => task(prompt)) });
    family.script('fails', { status: 401, message: 'Bad key' });
    family.script('endless', step, step);
    family.script('mute', {}, {}, {});
    expect(endOf(await family.root.run())).toBe('completed answered');
    expect(resultsOf(family.last('go')).map(({ is_error }) => is_error)).toEqual(Array(5).fill(true));
    expect(resultTexts(family.last('go'))).toEqual(
      [/model_error.*Bad key/, /Not that/, /max_steps.*\nSo far/, /no_answer/, /blank/].map(matching),
    );
    expect(resultTexts(family.last('endless'))).toEqual(['There is no tool named "task".']);
  });

  test('runs with its neighbours up to the limit, and one that dies gives up its place', async () => {
    const family = await startFamily({}, { maxTasks: 2 });
    const { root, app } = family;
    family.script('go', { tools: [task('A'), task('B'), task('C'), app.hold.returns('after')] });
    const [, endB] = ['A', 'B'].map((name) => family.holdReply(name));
    const turn = await root.start();
    await Promise.all([family.request('A', 1), family.request('B', 1), root.event('task.started', 2)]);
    expect((await root.list('/tool_calls')).map(({ state }) => state).join()).toBe('running,running,planned,planned');
    await family.child(1).interrupt();
    await root.event('tool.finished', 2);
    expect(app.hold.runs).toEqual([]);
    endB();
    await root.ended(turn);
    expect(resultTexts(family.last('go'))).toEqual([
      expect.stringMatching(/interrupted/),
      'Half',
      'C is done',
      'after',
    ]);
  });

  test("makes way for a client's or a plugin's tool of its name, and can be left out", async () => {
    const tool = { name: 'task', input_schema: { type: 'object' } };
    const [app, other] = [await start(), await start({ tools: [{ ...tool, run: () => 'from the plugin' }] })];
    const outcomeOf = async (server, fields) => {
      const session = await server.session(fields);
      server.model.script({ tools: [task('A')] });
      const { waiting_for } = await session.run();
      expect((await session.get()).tools.filter((name) => name === 'task').length).toBeLessThan(2);
      return waiting_for[0]?.for ?? resultTexts(server.model.last)[0];
    };
    expect(await outcomeOf(app, { client_tools: [tool] })).toBe('result');
    expect(await outcomeOf(app, { tools: ['hold'] })).toMatch(/no tool named/);
    expect(await outcomeOf(other, {})).toBe('from the plugin');
    expectProblem(
      await app.call('POST', '/sessions', { tools: ['task'], client_tools: [tool] }),
      400,
      'invalid_request',
    );
  });

  test('gives every call in a family an id of its own, even after a restart', async () => {
    const family = await startFamily();
    const same = { tools: [{ ...family.app.hold.returns('x'), id: 'same' }] };
    for (const names of [['A', 'B'], ['C']]) {
      family.script('go', { tools: names.map((name) => ({ ...task(name), id: 'same' })) }, same);
      for (const name of names) family.script(name, same, same);
      await family.root.run();
      await family.app.restart();
    }
    const calls = await Promise.all(
      [family.root, ...[1, 2, 3].map(family.child)].map((one) => one.list('/tool_calls')),
    );
    expect(new Set(calls.flat().map(({ call_id }) => call_id)).size).toBe(11);
  });
});

describe('a moved task', () => {
  test('is a job that the model reads, waits for and kills', async () => {
    const family = await startFamily();
    const { root } = family;
    const { turn, runs } = await family.busy(['A', 'B']);
    family.script('go', async () => {
      const [a, b] = await root.list('/jobs');
      return { tools: [jobCall('read', a.id), jobCall('kill', b.id), jobCall('wait', a.id)] };
    });
    expect((await family.move()).map(({ child_id }) => child_id)).toEqual([1, 2].map((n) => family.child(n).id));
    await root.event('tool.started', ({ input }) => input.action === 'wait');
    expect(runs.map(({ context }) => context.signal.aborted)).toEqual([false, true]);
    runs[0].finish();
    await root.ended(turn);
    expect(resultTexts(family.last('go'))).toEqual([/still running/, /"killed"/, /"ok".*A is done/s].map(matching));
    expect(endOf(await family.turnOf(2))).toBe('interrupted user');
  });

  test('keeps the turn open until the model has heard of its end, and a person can kill it', async () => {
    const family = await startFamily();
    const { turn, runs } = await family.busy();
    const [{ id }] = await family.move();
    await family.root.event('message.completed', ({ message }) => textOf(message.content) === 'go is done');
    await family.root.ok('DELETE', `/jobs/${id}`);
    expect(endOf(await family.root.ended(turn))).toBe('completed answered');
    expect([noticesOf(family.last('go')), runs[0].context.signal.aborted]).toEqual([[`${id} killed`], true]);
  });

  test('is waited for by a turn that has failed, which shows what the child waits for', async () => {
    const family = await startFamily();
    const { turn, runs } = await family.busy();
    family.script('go', { status: 401 });
    family.script('A', { tools: [{ name: 'ask' }] });
    await family.move();
    await family.last('go').closed;
    runs[0].finish();
    await family.answer((await family.root.wait(turn)).waiting_for[0]);
    expect(endOf(await family.root.ended(turn))).toBe('failed model_error');
    expect(statuses(await family.root.list('/jobs'))).toEqual(['ok']);
  });

  test('keeps its place, and a task that waits for that hides no call from the client and holds up no steer', async () => {
    const family = await startFamily({}, { maxTasks: 1 });
    const { root } = family;
    const { turn, runs } = await family.busy();
    family.script('go', { tools: [task('B')] });
    family.script('A', { tools: [{ name: 'ask' }] });
    await family.move();
    await root.event('message.completed', ({ message }) => message.content.at(-1).input?.prompt === 'B');
    runs[0].finish();
    expect(await root.wait(turn)).toMatchObject({ status: 'waiting', waiting_for: [{ name: 'ask' }] });
    await family.move();
    expect([resultTexts(family.last('go')), family.requests('B')]).toEqual([[expect.stringMatching(/^Skipped/)], []]);
  });
});

describe('a root', () => {
  test('pauses and resumes every child, whatever has been done to one', async () => {
    const family = await startFamily();
    const { root } = family;
    const { runs, finish } = await family.busy(['A', 'B']);
    const all = async () => statuses(await Promise.all([1, 2].map(family.turnOf))).join();
    await root.pause();
    await family.child(1).resume();
    expect(await all()).toBe('running,paused');
    await root.pause();
    runs[0].finish();
    await family.child(1).event('tool.finished');
    expect([await all(), family.requests('A').length]).toEqual(['paused,paused', 1]);
    await root.resume();
    await family.child(2).pause();
    await root.resume();
    expect(endOf(await finish())).toBe('completed answered');
  });

  test('that is interrupted leaves no child running, and no job of a child', async () => {
    const family = await startFamily();
    const { root, app } = family;
    family.script('go', { tools: [task('A'), task('B')] });
    family.script('A', { tools: [background('exec tail -f /dev/null'), app.hold.call()] });
    family.holdReply('B');
    await root.start();
    const [run, request] = await Promise.all([app.hold.started(1), family.request('B', 1)]);
    expect(await app.gauge('running_jobs')).toBe(1);
    await root.interrupt();
    expect([run.context.signal.aborted, await request.closed]).toEqual([true, 'aborted']);
    expect((await Promise.all([1, 2].map(family.turnOf))).map(endOf)).toEqual(Array(2).fill('interrupted user'));
    expect(statuses(await family.child(1).list('/jobs'))).toEqual(['killed']);
  });

  test("counts its children's usage as it happens, and nothing counts it twice", async () => {
    const [heard, parents] = [[], []];
    const hooks = {
      on_event: ({ event }) => void heard.push(event),
      pre_tool_call: ({ name, parent }) => void parents.push([name, parent?.session_id]),
      post_tool_call: ({ name }) => void parents.push([`after ${name}`]),
    };
    const family = await startFamily({}, { plugins: [{ name: 'watch', hooks }] });
    const { root, app } = family;
    const feed = await app.stream('GET', '/events');
    const { finish } = await family.busy(['A', 'B']);
    const spent = () =>
      app.model.requests.reduce((sum, { usage }) => sum + total({ usage: { ...usage, output_tokens: 7 } }), 0);
    expect(total(await root.get())).toBe(spent());
    expect([total(await finish()), total(await root.get())]).toEqual([spent(), spent()]);
    const metrics = (await app.call('GET', '/metrics')).text.matchAll(/^midturn_tokens_total.* (\d+)$/gm);
    expect([...metrics].reduce((sum, [, count]) => sum + Number(count), 0)).toBe(spent());
    await feed.next('turn.ended');
    await app.stop();
    const told = [...feed.events, ...heard.filter(({ type }) => type.startsWith('turn.'))];
    expect(new Set(told.map(({ session_id }) => session_id))).toEqual(new Set([root.id]));
    expect(heard.filter(({ type }) => type === 'tool.finished')).toHaveLength(4);
    expect(new Set(parents.map(String))).toEqual(new Set(['task,', `hold,${root.id}`, 'after hold']));
  });

  test('has one budget with its children', async () => {
    const family = await startFamily();
    const { finish } = await family.busy(['A', 'B']);
    await family.root.ok('PATCH', '', { token_budget: total(await family.root.get()) });
    const turns = [await finish(), ...(await Promise.all([1, 2].map(family.turnOf)))];
    expect([turns.map(endOf), family.app.model.requests.length]).toEqual([Array(3).fill('completed token_budget'), 3]);
  });

  test("passes a PATCH on to its children, which keep their title and the turn's model", async () => {
    const family = await startFamily();
    const { turn, runs } = await family.busy();
    const { model } = await family.root.get();
    await family.root.ok('PATCH', '', { approval: ['hold'], title: 'New', model: 'claude-other', metadata: { b: 2 } });
    expect(await family.child(1).get()).toMatchObject({ approval: ['hold'], title: null, model, metadata: { b: 2 } });
    family.script('A', { tools: [family.app.hold.call()] });
    runs[0].finish();
    expect((await family.root.wait(turn)).waiting_for).toMatchObject([{ name: 'hold', for: 'approval' }]);
  });

  test('is deleted with its children, at work or not', async () => {
    const family = await startFamily();
    const { root, app } = family;
    const ended = canary('ended');
    await (await family.busy([ended])).finish();
    const { runs } = await family.busy();
    const streams = await Promise.all([1, 2].map((n) => family.child(n).events()));
    await root.ok('DELETE', '', undefined, 204);
    expect(await Promise.all(streams.map(({ ended }) => ended))).toEqual(['closed', 'closed']);
    for (const n of [1, 2]) expectProblem(await family.child(n).call('GET', '/events'), 404, 'not_found');
    expect([runs[0].context.signal.aborted, await app.gauge('live_sessions')]).toEqual([true, 0]);
    app.assertNotWritten(ended);
  });

  test('is forked without its children, and the fork has its own', async () => {
    const family = await startFamily();
    await (await family.busy()).finish();
    const fork = new Family(family.app, family.app.wrap(await family.root.ok('POST', '/fork', {}, 201)));
    expectProblem(await fork.child(1).call('GET', ''), 404, 'not_found');
    await family.root.ok('DELETE', '', undefined, 204);
    await (await fork.busy(['B'])).finish();
    expect(fork.last('go').raw).toMatch(/A is done.*B is done/);
  });

  test("has its children's changes to files, which a steer takes back", async () => {
    const family = await startFamily({}, { checkpoints: 'on' });
    const { root, app } = family;
    const write = (file_path) => ({ name: 'write', input: { file_path, content: 'x' } });
    family.script('go', { tools: [task('A')] }, { tools: [task('B')] });
    family.script('A', { tools: [write('kept')] });
    family.script('B', { tools: [bash('echo x > undone'), app.hold.call()] });
    const turn = await root.start();
    await app.hold.started(1);
    const changed = async () => (await root.get(`/changes?turn_id=${turn.id}`)).data.map(({ path }) => path);
    expect(await changed()).toEqual(['kept', 'undone']);
    const undo = { text: 'back', intent: 'redirect', undo_from_step: 2 };
    expectProblem(await family.child(2).post('/steer', undo), 409, 'child_session');
    await root.steer('back', undo);
    await root.ended(turn);
    expect([root.has('kept'), root.has('undone'), await changed()]).toEqual([true, false, ['kept']]);
  });
});

describe('a child', () => {
  test("refuses what is its root's to do, at work or not, and a steer once it has ended", async () => {
    const family = await startFamily();
    const { finish } = await family.busy();
    const child = family.child(1);
    const refusesAll = async () => {
      for (const [method, route, body] of [
        ['POST', '/turns', { text: 'more' }],
        ['POST', '/messages', { text: 'more' }],
        ['POST', '/compact', {}],
        ['POST', '/fork', {}],
        ['PATCH', '', { approval: [] }],
        ['GET', '/changes'],
        ['DELETE', ''],
      ])
        expectProblem(await child.call(method, route, body), 409, 'child_session');
    };
    await refusesAll();
    expect(endOf(await finish())).toBe('completed answered');
    await refusesAll();
    expectProblem(await child.post('/steer', { text: 'late' }), 409, 'no_active_turn');
  });

  test('has a stream that goes to the end of its turn, and is replayed from the store', async () => {
    const family = await startFamily();
    const { finish } = await family.busy();
    const stream = await family.child(1).events();
    await finish();
    const { $id, turn } = await stream.next('turn.ended');
    expect(turn.output).toBe('A is done');
    expect(story(await resumed(family.child(1), '0', $id))).toEqual(story(stream.events));
  });

  test('is listed only under its root, and is reached by just the tokens that reach that', async () => {
    const family = await startFamily({ owner: 'acme' });
    const { root, app } = family;
    const [child, other] = [family.child(1), await app.session()];
    await family.busy();
    expect((await app.list('/sessions')).map(({ id }) => id)).toEqual([other.id, root.id]);
    const answersTo = async (route: string, fields: object) => {
      const { token } = await app.ok('POST', route, fields, 201);
      const listed = await app.call('GET', `/sessions?parent=${root.id}`, undefined, { token });
      if (listed.status === 200) expect(listed.body.data).toMatchObject([{ id: child.id, owner: 'acme' }]);
      const steered = await child.post('/steer', { text: 'hi', intent: 'note' }, { token });
      return [listed.status, (await child.call('GET', '/messages', undefined, { token })).status, steered.status];
    };
    const scopes = ['steer'];
    expect(await answersTo(`${root.path}/tokens`, { scopes })).toEqual([200, 200, 202]);
    expect(await answersTo(`${root.path}/tokens`, { scopes: [] })).toEqual([200, 200, 403]);
    expect(await answersTo('/tokens', { owner: 'acme', scopes })).toEqual([200, 200, 202]);
    expect(await answersTo(`${child.path}/tokens`, { scopes })).toEqual([404, 200, 202]);
    expect(await answersTo(`${other.path}/tokens`, { scopes })).toEqual([404, 404, 404]);
    expect(await answersTo('/tokens', { owner: 'globex', scopes })).toEqual([404, 404, 404]);
    expectProblem(
      await app.call('GET', `/sessions?parent=${root.id}`, undefined, { token: null }),
      401,
      'unauthorized',
    );
  });
});
