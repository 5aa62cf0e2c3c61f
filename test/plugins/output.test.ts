// `post_tool_call`, which all output has to pass.
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { LineBuffer } from '../../src/effects/line-buffer.ts';
import { gate } from '../support/gate.ts';
import { start } from '../support/harness.ts';
import { background, firstResultOf, jobCall } from '../support/jobs.ts';
import { resultsOf, textOf } from '../support/prompt.ts';
import { bash, canary, IMAGE } from '../support/tools.ts';

const hide = ({ content }) => ({ content: textOf(content).replace(/sk_live_\w+/g, '[hidden]') });
const LOOKUP = { name: 'lookup', input_schema: { type: 'object' } };

async function setUp(post_tool_call = hide, fields = {}) {
  const app = await start({ plugins: [{ name: 'redact', hooks: { post_tool_call } }] });
  const [session, secret] = [await app.session(fields), canary('sk_live_')];
  const events = await session.events();
  session.write('key', secret);
  const shown = () =>
    events
      .of('tool.output')
      .map(({ text }) => text)
      .join('');
  const assertHidden = () => {
    const digits = secret.slice(-8);
    expect(events.raw + app.model.requests.map(({ raw }) => raw).join()).not.toContain(digits);
    app.assertNotWritten(digits);
  };
  return { app, session, events, secret, shown, assertHidden };
}

test('sees live output in whole lines and then the result, and nobody sees what it hides', async () => {
  const seen = [];
  const { app, session, events, secret, shown, assertHidden } = await setUp(
    (output) => seen.push(output) && hide(output),
  );
  const { run, turn } = await session.busy();
  run.context.output(`one\nkey ${secret.slice(0, 5)}`);
  await events.next('tool.output');
  expect((await session.get(`/tool_calls/${seen[0].call_id}`)).output).toBe('one\n');
  run.context.output(`${secret.slice(5)}\nlast ${secret}`);
  await events.next('tool.output', 2);
  run.fail(new Error(`bad key ${secret}`));
  await session.wait(turn);
  await events.next('turn.ended');
  expect(seen.map(({ name, content, partial, is_error }) => [name, textOf(content), partial, is_error])).toEqual([
    ['hold', 'one\n', true, false],
    ['hold', `key ${secret}\n`, true, false],
    ['hold', `last ${secret}`, true, false],
    ['hold', `bad key ${secret}`, false, true],
  ]);
  expect([shown(), firstResultOf(app.model.last)]).toEqual(['one\nkey [hidden]\nlast [hidden]', 'bad key [hidden]']);
  assertHidden();
});

test('an interrupted call keeps only the lines that have passed', async () => {
  const { session, events, secret, assertHidden } = await setUp();
  const { run } = await session.busy();
  run.context.output(`${secret}\n${secret}`);
  await events.next('tool.output');
  await session.interrupt();
  expect((await events.next('tool.finished')).result[0].text).toBe('[hidden]\n');
  assertHidden();
});

test("a job's output passes, for viewers, the store and the model", async () => {
  const { app, session, events, assertHidden } = await setUp(hide, { background_jobs: true });
  app.model.script({ tools: [background('cat key; echo; cat key; exit 3')] });
  await session.run();
  const { job } = await events.next('job.ended');
  app.model.script({ tools: [jobCall('read', job.id)] });
  await session.run();
  const output = '[hidden]\n[hidden]\n[exit status 3]';
  expect([(await session.get(`/jobs/${job.id}`)).output, firstResultOf(app.model.last)]).toEqual([
    output,
    expect.stringContaining(output),
  ]);
  assertHidden();
});

test("a client's result passes, whether or not its call was moved", async () => {
  const { app, session, events, secret, assertHidden } = await setUp(hide, { client_tools: [LOOKUP] });
  for (const id of ['first', 'moved']) {
    app.model.script({ tools: [{ name: 'lookup', id }] });
    const turn = await session.run();
    if (id === 'moved') await session.settled(await session.note('now', { max_wait_ms: 0 }));
    await session.ok('POST', `/tool_calls/${id}/result`, { text: secret });
    await session.ended(turn);
  }
  const { job } = await events.next('job.ended');
  expect([(await session.get('/tool_calls/first')).output, (await session.get(`/jobs/${job.id}`)).output]).toEqual([
    '[hidden]',
    '[hidden]',
  ]);
  assertHidden();
});

describe('a secret of several lines', () => {
  const hideBlock = ({ content }) => ({ content: textOf(content).replace(/BEGIN\n.*?END/gs, '[hidden]') });
  const PRINT = 'echo BEGIN; for i in $(seq 200); do cat key; echo; done; echo END';

  test('is hidden in a long result, though it lies where that is cut', async () => {
    const { app, session, secret } = await setUp(hideBlock);
    app.model.script({ tools: [bash(`yes filler | head -n 3400; ${PRINT}; yes filler | head -n 9000`)] });
    await session.run();
    expect(firstResultOf(app.model.last)).toMatch(/\[hidden\].*characters cut/s);
    app.assertNotWritten(secret);
  });

  test("is hidden in an ended job's output", async () => {
    const { app, session, events, secret } = await setUp(hideBlock, { background_jobs: true });
    app.model.script({
      tools: [background('echo BEGIN; until [ -e go ]; do sleep 0.02; done; cat key; echo; echo END')],
    });
    await session.run();
    await events.next('tool.output');
    session.write('go', '');
    expect((await session.get(`/jobs/${(await events.next('job.ended')).job.id}`)).output).toBe('[hidden]\n');
    app.assertNotWritten(secret);
  });
});

test('each plugin is given what the one before it made, and returning nothing changes nothing', async () => {
  const hooks = [
    ({ content }) => ({ content: [...content, IMAGE] }),
    () => undefined,
    ({ content }) => ({ content: content.toReversed() }),
  ];
  const app = await start({
    plugins: hooks.map((post_tool_call, n) => ({ name: `p${n}`, hooks: { post_tool_call } })),
  });
  app.model.script({ tools: [app.hold.returns('plain')] });
  await (await app.session()).run();
  expect(resultsOf(app.model.last)[0].content).toMatchObject([IMAGE, { text: 'plain' }]);
});

test.for([
  ['threw', ({ content }) => Promise.reject(new Error(textOf(content)))],
  ['invalid_result', ({ content }) => content],
  ['invalid_result', ({ content }) => ({ content: content[0] })],
])('if it fails (%s), the output is withheld, and the model is told that the call ran', async ([reason, hook]) => {
  const { app, session, events, secret, shown, assertHidden } = await setUp(hook, { client_tools: [LOOKUP] });
  const { run, turn } = await session.busy({ others: [{ name: 'lookup', id: 'client' }] });
  run.context.output(`${secret}\n`);
  await events.next('tool.output');
  run.context.output(`${secret}\n`);
  run.finish(secret);
  await session.wait(turn);
  await session.ok('POST', '/tool_calls/client/result', { text: secret });
  await events.next('turn.ended');
  const withheld = expect.stringMatching(
    /^\[The call ran, but its output is withheld: the plugin "redact" [^\]]+\]\n?$/,
  );
  expect([shown(), ...resultsOf(app.model.last).map(({ content }) => textOf(content))]).toEqual([
    withheld,
    withheld,
    withheld,
  ]);
  expect(events.of('plugin.failed')).toMatchObject(Array(3).fill({ hook: 'post_tool_call', reason }));
  assertHidden();
});

describe('whole lines', () => {
  test('come in order and with nothing lost, however the text is split', () =>
    fc.assert(
      fc.asyncProperty(fc.array(fc.tuple(fc.stringMatching(/^[ab\n]*$/), fc.boolean())), async (pieces) => {
        const taken = [];
        const lines = new LineBuffer(async (text) => void taken.push(text));
        for (const [piece, yields] of pieces) {
          lines.add(piece);
          if (yields) await null;
        }
        await lines.end();
        expect(taken.join('')).toBe(pieces.map(([piece]) => piece).join(''));
        expect(taken.slice(0, -1).filter((text) => !text.endsWith('\n'))).toEqual([]);
      }),
      { seed: 1 },
    ));

  test('are left out whole, with a note, if one has no end or the reader is too slow', async () => {
    const [taken, slow] = [[], gate()];
    const lines = new LineBuffer(async (text) => void (taken.push(text) && (await slow)));
    lines.add('first\n');
    await null;
    for (let n = 0; n < 50; n++) lines.add('x'.repeat(100_000));
    for (let n = 0; n < 50; n++) lines.add('line\n'.repeat(20_000));
    lines.add('last');
    slow.open();
    await lines.end();
    const all = taken.join('');
    expect(all.length).toBeLessThan(1_100_000);
    expect([...new Set(all.split('\n'))]).toEqual(['first', expect.stringContaining('left out'), 'line', 'last']);
  });
});
