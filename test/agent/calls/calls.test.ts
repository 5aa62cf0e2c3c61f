import { describe, expect, test } from 'vitest';
import { start } from '../../support/harness.ts';
import { resultsOf, textOf } from '../../support/prompt.ts';
import { LONG_WAIT } from '../../support/session.ts';
import { bash, HeldTool, IMAGE } from '../../support/tools.ts';

async function setUp() {
  const look = new HeldTool('look', { read_only: true });
  const app = await start({ tools: [look.tool] });
  const session = await app.session();
  const events = await session.events();
  const outcomes = async () => {
    await events.next('turn.ended');
    const finished = events.of('tool.finished').sort((a, b) => a.call_id.localeCompare(b.call_id));
    return finished.map(({ outcome }) => outcome);
  };
  return { app, session, events, look, outcomes };
}

const resultTexts = (request) => resultsOf(request).map(({ content }) => textOf(content));

describe("a reply's calls", () => {
  test('run one after another, in the workdir, and their results become one message', async () => {
    const { app, session, events } = await setUp();
    const { run, finish } = await session.busy({ others: [bash('echo made > a.txt'), bash('cat a.txt')] });
    expect(run.context.workdir).toBe(session.workdir);
    expect(await events.next('tool.started')).toMatchObject({ call_id: 'toolu_1_1', name: 'hold', input: {} });
    expect(session.has('a.txt')).toBe(false);
    await finish();
    await events.next('turn.ended');
    const order = events.types.filter((type) => /tool\.(started|finished)/.test(type));
    expect(order).toEqual(Array(3).fill(['tool.started', 'tool.finished']).flat());
    const stored = (await session.list('/messages'))[2].content;
    expect(stored.map((block) => block.tool_use_id)).toEqual(['toolu_1_1', 'toolu_1_2', 'toolu_1_3']);
    expect(resultTexts(app.model.last)[2]).toContain('made');
  });

  test('run together while they are read-only neighbours, and their results keep the order of the calls', async () => {
    const { app, session, events, look } = await setUp();
    app.model.script({ tools: [look.call({ n: 1 }), look.call({ n: 2 }), app.hold.call(), look.call()] });
    const turn = await session.start();
    await look.started(2);
    const [first, second] = look.runs.toSorted((a, b) => a.input.n - b.input.n);
    second.finish('two');
    await events.next('tool.finished');
    expect(app.hold.runs).toEqual([]);
    first.finish('one');
    const write = await app.hold.started(1);
    expect(look.runs).toHaveLength(2);
    write.finish('three');
    (await look.started(3)).finish('four');
    await session.wait(turn);
    expect(resultTexts(app.model.last)).toEqual(['one', 'two', 'three', 'four']);
  });

  test('that run together all finish when a constraint skips the rest', async () => {
    const { app, session, look, outcomes } = await setUp();
    app.model.script({ tools: [look.call(), look.call(), app.hold.call(), look.call()] });
    await session.start();
    await look.started(2);
    await session.steer('change nothing', { intent: 'constraint', max_wait_ms: LONG_WAIT });
    for (const run of look.runs) run.finish();
    expect(await outcomes()).toEqual(['ok', 'ok', 'skipped', 'skipped']);
  });

  test('turn every kind of failure into an error result, and the rest still run', async () => {
    const { app, session, outcomes } = await setUp();
    const others = [
      { name: 'nonesuch' },
      { name: 'bash', input: { command: 7 } },
      app.hold.returns({ content: 'no such row', is_error: true }),
      app.hold.returns({ content: '', is_error: true }),
      app.hold.returns({ content: [IMAGE], is_error: true }),
      app.hold.returns('fine'),
    ];
    const { run } = await session.busy({ others });
    run.fail(new Error('it broke'));
    expect(await outcomes()).toEqual([...Array(6).fill('error'), 'ok']);
    expect(resultsOf(app.model.last).map((result) => Boolean(result.is_error))).toEqual([
      ...Array(6).fill(true),
      false,
    ]);
    expect(resultTexts(app.model.last).slice(0, 4).join('|')).toMatch(
      /it broke.*\|.*nonesuch.*\|.*command.*\|no such row/s,
    );
  });

  test("cannot reach a server's tool that the session was not given", async () => {
    const app = await start();
    const session = await app.session({ tools: ['read'] });
    app.model.script({ tools: [app.hold.returns('ran')] });
    await session.run();
    expect([resultsOf(app.model.last)[0].is_error, app.hold.runs]).toEqual([true, []]);
  });

  test.each([
    ['nothing', undefined],
    ['a number', 7],
    ['no blocks', []],
    ['blank text', [{ type: 'text', text: ' \n' }]],
    ['half an emoji', 'cut \ud83d'],
    ['a block of an unknown type', [{ type: 'audio', data: 'AAAA' }]],
    ['a block with a cache mark', [{ type: 'text', text: 'a', cache_control: { type: 'ephemeral' } }]],
    ['an image that is not one', [{ ...IMAGE, source: { ...IMAGE.source, data: 'AAAA' } }]],
  ])('leave the session usable when a tool returns %s', async (_, output) => {
    const app = await start({ tools: [{ name: 'odd', input_schema: { type: 'object' }, run: () => output }] });
    const session = await app.session();
    app.model.script({ tools: [{ name: 'odd' }] });
    expect(await session.run()).toMatchObject({ status: 'completed', steps: 2 });
    await app.restart();
    expect((await session.run()).status).toBe('completed');
  });

  test('are not changed in the history by a tool that changes its input', async () => {
    const { app, session } = await setUp();
    app.model.script({ tools: [app.hold.call({ options: { force: false } })] });
    const turn = await session.start();
    const run = await app.hold.started(1);
    Reflect.set(run.input.options, 'force', true);
    run.finish();
    await session.wait(turn);
    expect(app.model.last.messages[1].content.at(-1).input).toEqual({ options: { force: false } });
  });

  test('show their progress live, and a replay does not hold it', async () => {
    const { session, events } = await setUp();
    const { run, finish } = await session.busy();
    run.context.output('half way');
    expect(await events.next('tool.output')).toMatchObject({ call_id: 'toolu_1_1', text: 'half way', $id: undefined });
    await finish();
    const replay = await session.events();
    await replay.next('turn.ended');
    expect(replay.raw).not.toContain('half way');
  });
});

describe('a batch that is cut short', () => {
  async function halfWay() {
    const made = await setUp();
    const { app, session, events, look } = made;
    app.model.script({ tools: [look.call(), look.returns('finished early'), app.hold.call()] });
    await session.start();
    await events.next('tool.finished');
    await look.started(2);
    look.runs.find(({ input }) => !input.output).context.output('progress so far');
    return made;
  }

  test('by an interrupt keeps results and progress, and answers every call', async () => {
    const { app, session, look, outcomes } = await halfWay();
    await session.interrupt();
    expect(look.runs.find(({ input }) => !input.output).context.signal.aborted).toBe(true);
    expect(await outcomes()).toEqual(['interrupted', 'ok', 'skipped']);
    await session.run();
    const expected = [/progress so far/, /^finished early$/, /skipped/i];
    expect(resultTexts(app.model.last)).toEqual(expected.map((text) => expect.stringMatching(text)));
    expect(app.hold.runs).toEqual([]);
  });

  test('by a crash keeps finished results, admits what it does not know, and runs nothing again', async () => {
    const { app, session, look } = await halfWay();
    await app.crash();
    await session.run();
    const expected = [/outcome.*unknown/i, /^finished early$/, /skipped/i];
    expect(resultTexts(app.model.last)).toEqual(expected.map((text) => expect.stringMatching(text)));
    expect([look.runs.length, app.hold.runs.length]).toEqual([2, 0]);
  });
});

test('the model is told once the same call has failed three times with nothing changed in between', async () => {
  const app = await start();
  const session = await app.session();
  const failing = (content: string) => app.hold.returns({ content, is_error: true });
  const calls = [failing('a'), failing('b'), failing('a'), failing('a'), app.hold.returns('mended'), failing('a')];
  app.model.script(...calls.map((call) => ({ tools: [call] })));
  await session.run();
  const told = app.model.requests.slice(1).map(({ last }) => JSON.stringify(last).includes('has now failed 3 times'));
  expect(told).toEqual([false, false, false, true, false, false]);
});

test("a client's call that runs out of time has an unknown outcome", async () => {
  const app = await start();
  const client_tools = [{ name: 'pay', input_schema: { type: 'object' } }];
  const session = await app.session({ client_tools, wait_timeout_seconds: 0.01 });
  app.model.script({ tools: [{ name: 'pay', input: {} }] });
  await session.ended(await session.start());
  expect(app.model.last.last[0].content[0].text).toMatch(/^No result came .* outcome unknown/);
});
