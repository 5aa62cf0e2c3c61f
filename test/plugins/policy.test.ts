// The hooks that decide whether a turn or a call goes ahead.
import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { Watch } from '../support/gate.ts';
import { expectProblem, prepare, start } from '../support/harness.ts';
import { firstResultOf } from '../support/jobs.ts';
import { markersOf } from '../support/prompt.ts';
import { bash, canary } from '../support/tools.ts';

const plugin = (hooks, name = 'policy') => ({ name, hooks });

/** A `pre_turn` that answers when the test lets it. */
function slowCheck() {
  const [answers, watch] = [[], new Watch()];
  const pre_turn = () =>
    new Promise((answer) => {
      answers.push(answer);
      watch.changed();
    });
  return { plugins: [plugin({ pre_turn })], asked: (n: number) => watch.until('pre_turn', () => answers[n - 1]) };
}

test('every hook about a turn, and every tool, is told whose it is', async () => {
  const names = ['pre_turn', 'pre_llm_call', 'pre_tool_call', 'post_tool_call'];
  const given = [];
  const app = await start({
    plugins: [plugin(Object.fromEntries(names.map((name) => [name, (facts) => void given.push(facts)])))],
  });
  const session = await app.session({ owner: 'acme', metadata: { plan: { seats: 5 } } });
  const { turn, run, finish } = await session.busy({ fields: { sender_id: 'u7' } });
  await finish();
  const origin = {
    session_id: session.id,
    turn_id: turn.id,
    owner: 'acme',
    metadata: { plan: { seats: 5 } },
    sender_id: 'u7',
  };
  expect([...given, run.context]).toMatchObject([origin, origin, origin, origin, origin]);
  expect(() => run.context.metadata.plan.seats++).toThrow();
});

describe('pre_turn', () => {
  test('blocks a turn and a promoted steer, which leave nothing in the history, and the next turn runs', async () => {
    const asked = [];
    const pre_turn = ({ user_message }) => (user_message.includes('no') ? { block: 'Over quota.' } : null);
    const app = await start({
      plugins: [plugin({ pre_turn }), plugin({ pre_turn: (turn) => void asked.push(turn.user_message) }, 'later')],
    });
    const session = await app.session();
    await session.run('no');
    await session.wait((await session.note('no again')).promoted_turn_id);
    const blocked = {
      status: 'failed',
      reason: 'blocked',
      error: { code: 'blocked', message: 'Over quota.' },
      steps: 0,
    };
    expect(await session.idle()).toMatchObject([blocked, blocked]);
    expect([app.model.requests, await session.list('/messages')]).toEqual([[], []]);
    expect((await session.run('yes')).reason).toBe('answered');
    expect([asked, app.model.last.messages]).toMatchObject([['yes'], [{ content: [{ text: 'yes' }] }]]);
  });

  test.for([
    ['threw', () => Promise.reject(new Error('private'))],
    ['timeout', () => new Promise(() => undefined)],
    ['invalid_result', () => ({ ask: 'Only a call can.' })],
    ['invalid_result', () => false],
  ])('blocks the turn if it fails: %s', async ([reason, pre_turn]) => {
    const app = await start({ plugins: [plugin({ pre_turn })], hookTimeoutMs: 50 });
    const session = await app.session();
    const turn = await session.run();
    expect([turn.reason, turn.error.message]).toEqual([
      'blocked',
      expect.stringMatching(/^Blocked: the plugin "policy" [^:]+$/),
    ]);
    expect(await session.event('plugin.failed')).toMatchObject({ hook: 'pre_turn', reason });
    expect(app.model.requests).toEqual([]);
  });

  test('while it decides, the turn can be steered or interrupted', async () => {
    const { plugins, asked } = slowCheck();
    const app = await start({ plugins });
    const session = await app.session();
    await session.start('never');
    await session.interrupt();
    (await asked(1))();
    const turn = await session.start('go');
    await session.note('briefly');
    expect(await session.get(`/turns/${turn.id}`)).toMatchObject({ status: 'running', input: [{ text: 'go' }] });
    (await asked(2))();
    await session.wait(turn);
    expect([markersOf(app.model.last), app.model.last.raw.includes('never')]).toEqual([
      [{ intent: 'note', text: 'briefly' }],
      false,
    ]);
  });

  test.for(['crash', 'restart'])(
    'is asked again after a %s, so that the prompt is neither lost nor unchecked',
    async (how) => {
      const { plugins, asked } = slowCheck();
      const app = await start({ plugins });
      const session = await app.session();
      const turn = await session.start('kept');
      await asked(1);
      await app[how]();
      const answer = await asked(2);
      expect(await session.list('/messages')).toEqual([]);
      answer();
      expect([(await session.wait(turn)).reason, app.model.last.last[0].text]).toEqual(['answered', 'kept']);
    },
  );

  test('a crash that loses a steer meanwhile ends the turn as it would any, and the queue goes on', async () => {
    const { plugins, asked } = slowCheck();
    const app = await start({ plugins });
    const session = await app.session();
    await session.start();
    await session.note('do not deploy');
    await session.start('queued');
    await asked(1);
    await app.crash();
    (await asked(2))();
    expect((await session.idle()).map(({ reason }) => reason)).toEqual(['server_restart', 'answered']);
  });

  test("a persisted steer that was a session's first prompt at a crash still counts toward their limit", async () => {
    const { plugins, asked } = slowCheck();
    const app = await start({ plugins, contextWindow: 50_000, maxOutputTokens: 1000 });
    const session = await app.session({ persist_steers: true });
    const text = 'word '.repeat(8000);
    await session.note(text);
    await asked(1);
    await app.crash();
    (await asked(2))();
    await session.idle();
    expect(expectProblem(await session.post('/steer', { text }), 413, 'too_large').detail).toContain('Forget one');
  });

  test('is not asked about a compaction, or again when a turn resumes', async () => {
    let asked = 0;
    const app = await start({ plugins: [plugin({ pre_turn: () => void asked++ })] });
    const session = await app.session({ on_restart: 'resume' });
    const { turn } = await session.busy();
    await app.crash();
    await session.ended(turn);
    await session.ok('POST', '/compact?wait=true');
    expect(asked).toBe(1);
  });
});

describe('pre_tool_call', () => {
  test('asks for an approval of one call, with every reason, and once though the server restarts', async () => {
    const asking = (ask) => ({ pre_tool_call: ({ input }) => (input.output === 'risky' ? { ask } : undefined) });
    const app = await start({ plugins: [plugin(asking('It pushes.')), plugin(asking('It is Friday.'), 'calendar')] });
    const session = await app.session({ on_restart: 'resume' });
    app.model.script({ tools: [app.hold.returns('safe'), app.hold.returns('risky')] });
    const turn = await session.run();
    const waiting = { for: 'approval', input: { output: 'risky' }, reason: 'It pushes.\nIt is Friday.' };
    await app.crash();
    expect([turn.waiting_for, await session.event('tool.waiting'), app.hold.runs.length]).toMatchObject([
      [waiting],
      waiting,
      1,
    ]);
    await session.ok('POST', `/tool_calls/${turn.waiting_for[0].call_id}/approval`, { approved: true });
    await session.ended(turn);
    expect(await session.list('/tool_calls')).toMatchObject([
      { outcome: 'ok', reason: null },
      { outcome: 'ok', reason: waiting.reason },
    ]);
  });

  test('is asked for its variables again after an approval', async () => {
    let issued = 0;
    const app = await start({
      plugins: [plugin({ pre_tool_call: () => ({ ask: 'Sure?', env: { KEY: `key ${++issued}` } }) })],
    });
    const session = await app.session();
    app.model.script({ tools: [bash('echo $KEY')] });
    const turn = await session.run();
    await session.ok('POST', `/tool_calls/${turn.waiting_for[0].call_id}/approval`, { approved: true });
    await session.ended(turn);
    expect(firstResultOf(app.model.last)).toBe('key 2\n');
  });

  test('a block wins over an earlier ask', async () => {
    const app = await start({
      plugins: [
        plugin({ pre_tool_call: () => ({ ask: 'Sure?' }) }),
        plugin({ pre_tool_call: () => ({ block: 'No.' }) }, 'strict'),
      ],
    });
    app.model.script({ tools: [app.hold.call()] });
    expect((await (await app.session()).run()).reason).toBe('answered');
    expect(firstResultOf(app.model.last)).toBe('Blocked by the plugin "strict": No.');
  });

  test('gives one command variables that are in no file, log or command line, even across a restart', async () => {
    const [app, secret] = [await prepare(), canary('secret')];
    const file = path.join(app.dir, 'plugin.mjs');
    const env = JSON.stringify({ KEY: `${secret} é\n"$x=`, EMPTY: '' });
    fs.writeFileSync(
      file,
      `export default { name: 'keys', hooks: { pre_tool_call: ({ input }) => input.command.includes('wc') ? { ask: 'Keys.', env: ${env} } : null } }`,
    );
    await app.spawn({ MIDTURN_PLUGINS: file, MIDTURN_LOG_LEVEL: 'debug' });
    const session = await app.session({ on_restart: 'resume' });
    const seen =
      'cat /proc/[0-9]*/cmdline 2>/dev/null | tr "\\0" "\\n" | { read -r word <<<"$KEY"; grep -cFf <(echo "$word"); }';
    app.model.script(
      { tools: [bash(`printenv KEY | wc -c; printenv EMPTY; ${seen}; true`)] },
      { tools: [bash('echo "[$KEY]"')] },
    );
    const turn = await session.run();
    await app.crash();
    await session.ok('POST', `/tool_calls/${turn.waiting_for[0].call_id}/approval`, { approved: true });
    await session.ended(turn);
    expect(app.model.requests.slice(1).map(firstResultOf)).toEqual([`${secret.length + 9}\n\n0\n`, '[]\n']);
    app.assertNotWritten(secret);
  });

  test.for([{ 'A B': 'x' }, { A: 1 }, { A: undefined }, { A: 'x\0B=y' }, ['x'], { A: 'x'.repeat(100_001) }])(
    'blocks the call if its variables are wrong (%#)',
    async (env) => {
      const app = await start({ plugins: [plugin({ pre_tool_call: () => ({ env }) })] });
      app.model.script({ tools: [app.hold.call()] });
      await (await app.session()).run();
      expect([firstResultOf(app.model.last), app.hold.runs]).toEqual([expect.stringContaining('invalid result'), []]);
    },
  );
});
