import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { delegate } from '../../support/delegate.ts';
import { gate } from '../../support/gate.ts';
import { start } from '../../support/harness.ts';
import { background } from '../../support/jobs.ts';
import { LONG_WAIT } from '../../support/session.ts';
import { bash, IMAGE, PNG } from '../../support/tools.ts';
import { hasBubblewrap } from '../../tools/fixtures/host.ts';
import { pricedServer, usage } from '../prices.ts';
import { connect, open, openWith, outputOf, projectIn } from './editor.ts';

describe('updates', () => {
  test("have thoughts and text, and mark a retry's discarded text", async () => {
    const { app, editor } = await open();
    app.model.script({ thinking: 'Hmm.', text: 'Wrong', cut: 'error' }, { text: ['Ri', 'ght.'] });
    await editor.prompt();
    expect(editor.lines).toEqual([
      'thought: Hmm.',
      'agent: Wrong',
      expect.stringContaining('> The unfinished reply was discarded'),
      expect.stringContaining('> Trying the model again'),
      'agent: Right.',
    ]);
  });

  test('give calls a kind, a title, a location, and a diff or a result', async () => {
    const { app, editor, session } = await open();
    const tools = [
      { name: 'write', input: { file_path: 'a.md', content: '```one' } },
      { name: 'edit', input: { file_path: 'a.md', old_string: 'one', new_string: 'two' } },
      { name: 'edit', input: { file_path: 'a.md', old_string: 'absent', new_string: 'x' } },
      { name: 'read', input: { file_path: 'a.md' } },
      { name: 'grep', input: { pattern: 'two' } },
      { name: 'read', input: { file_path: 7 } },
      app.hold.returns([IMAGE]),
    ];
    app.model.script({ tools });
    await editor.prompt();
    const file = path.join(session.workdir, 'a.md');
    const locations = [{ path: file }];
    expect(editor.calls).toMatchObject([
      { kind: 'edit', title: 'write a.md', locations, content: [{ content: { text: '````\n```one\n````' } }] },
      { kind: 'edit', status: 'completed', content: [{ type: 'diff', path: file, oldText: 'one', newText: 'two' }] },
      { kind: 'edit', status: 'failed', content: [{ type: 'content' }] },
      { kind: 'read', locations, content: [{ content: { text: expect.stringMatching(/^````\n.*```two\n````$/s) } }] },
      { kind: 'search', title: 'grep two', status: 'completed' },
      { title: 'read', locations: [], status: 'failed' },
      { kind: 'other', content: [{ content: { type: 'image', data: PNG, mimeType: 'image/png' } }] },
    ]);
  });

  test('have the plan and the cost', async () => {
    const { app, editor } = await openWith({ model: 'priced' }, pricedServer());
    const steps = [{ text: 'Look', status: 'in_progress' }];
    app.model.script({ tools: [{ name: 'plan', input: { steps } }], usage }, { text: 'Done.', usage });
    await editor.prompt();
    const entries = [{ content: 'Look', status: 'in_progress', priority: 'medium' }];
    expect(editor.updates).toContainEqual({ sessionUpdate: 'plan', entries });
    expect(editor.lines.at(-1)).toBe('agent: > The turn cost 4.00.');
  });

  test("have a child's calls, and its receipt for a steer, in its task", async () => {
    const { app, editor, session } = await openWith({ steer_max_wait_ms: LONG_WAIT });
    delegate(app, { One: { tools: [app.hold.call()] } });
    const turn = editor.prompt();
    const shows = (text) => editor.until(text, () => editor.calls[0] && outputOf(editor.calls[0]).includes(text));
    await shows('hold: running');
    await session.note('use pnpm');
    await shows('↳ steer pending');
    app.hold.runs[0].finish();
    await turn;
    expect(outputOf(editor.calls[0])).toMatch(/hold: ok\n↳ steer delivered.*Did One/s);
  });

  test.runIf(hasBubblewrap)('offer commands, a link to a preview, and the reason for a request for hosts', async () => {
    const { app, editor, session } = await open({ sandbox: 'auto' });
    await editor.prompt('/preview 3000');
    expect(editor.updates[0].availableCommands.map(({ name }) => name)).toContain('preview');
    expect(editor.lines).toEqual([`agent: > <${(await session.list('/previews'))[0].url}>`]);
    app.model.script({ tools: [{ name: 'bash', input: { command: 'true', hosts: ['registry.example'] } }] });
    const turn = editor.prompt();
    const { toolCall, choose } = await editor.question();
    expect(outputOf(toolCall)).toContain('lets this session reach registry.example');
    choose('reject_once');
    await turn;
  });

  test('have the end of live output, and never all of it again', async () => {
    const { app, editor } = await open();
    app.model.script({ tools: [app.hold.call()] });
    const turn = editor.prompt();
    const run = await app.hold.started(1);
    for (const round of [1, 2, 3]) {
      for (let line = 0; line < 100; line++) run.context.output(`${'x'.repeat(99)}\n`);
      run.context.output(`\x1b[32mround ${round}\x1b[0m\n`);
      await editor.until(
        'the output',
        () => editor.calls[0] && outputOf(editor.calls[0]).endsWith(`\nround ${round}\n\`\`\``),
      );
    }
    expect(editor.calls[0].status).toBe('in_progress');
    run.finish('built');
    await turn;
    expect(Math.max(...editor.updates.map((update) => JSON.stringify(update).length))).toBeLessThan(4500);
    expect(outputOf(editor.calls[0])).toBe('```\nbuilt\n```');
  });

  test('keep a call that a steer moved in progress, until its job ends', async () => {
    const { app, editor } = await openWith({ steer_max_wait_ms: 0 });
    app.model.script({ tools: [app.hold.call()] }, { text: 'Noted.' });
    const turn = editor.prompt();
    const run = await app.hold.started(1);
    await editor.steer('meanwhile');
    await editor.shows('Noted.');
    expect(editor.lines).toEqual(['hold (in the background): in_progress', 'agent: Noted.']);
    run.finish('built');
    await turn;
    expect([editor.lines[0], outputOf(editor.calls[0])]).toEqual(['hold: completed', '```\nbuilt\n```']);
  });

  test('follow a detached command past its turn', async () => {
    const { app, editor, session } = await openWith({ background_jobs: true });
    app.model.script({ tools: [background('echo serving; tail -f /dev/null')] });
    await editor.prompt();
    await editor.until('its output', () => outputOf(editor.calls[0]).includes('serving'));
    await session.ok('DELETE', `/jobs/${(await session.list('/jobs'))[0].id}`);
    await editor.shows('(killed): failed');
    expect(outputOf(editor.calls[0])).toContain('serving');
  });

  test("have another client's prompts and steers, once each, and how its turn ended", async () => {
    const { app, editor, session } = await open();
    const { release } = await session.busy({ prompt: 'Build' });
    const rest = gate();
    app.model.script({ text: ['Noted.', rest] }, { text: ['Also', gate()] });
    await session.note('use pnpm');
    release();
    await editor.shows('Noted.');
    await session.note('and test');
    rest.open();
    await editor.shows('Also');
    await session.note('never read');
    await editor.cancel();
    await editor.shows('> The turn was interrupted.');
    expect(editor.lines).toEqual([
      ...['user: Build', 'agent: Working.', 'hold: completed', 'user: use pnpm', 'agent: Noted.', 'user: and test'],
      'agent: Also',
      'agent: > The reply was cut off here.',
      'agent: > The model did not read a steer, because the turn was interrupted.',
      'agent: > The turn was interrupted.',
    ]);
  });
});

describe('session/load', () => {
  test('shows each steer that was stored as a message once, as an editor that watched saw them', async () => {
    const { app, editor: watching, session } = await open();
    const rest = gate();
    app.model.script({ text: ['First.', rest] }, { text: 'Second.' });
    await session.start();
    await watching.shows('First.');
    await session.note('a');
    await session.note('b');
    rest.open();
    await watching.shows('Second.');
    await session.idle();
    const editor = await connect(app);
    await editor.load(session);
    const lines = ['user: go', 'agent: First.', 'user: a', 'user: b', 'agent: Second.'];
    expect([watching.lines, editor.lines]).toEqual([lines, lines]);
  });

  test('replays the history before it answers, with true outcomes and steers, and asks no old question', async () => {
    const app = await start();
    const session = await app.session({ approval: ['bash'] });
    app.model.script({ text: 'Lost', cut: 'error' }, { thinking: 'Hmm.', text: 'First.', tools: [bash('make')] });
    const [{ call_id }] = (await session.run('Build')).waiting_for;
    await session.ok('POST', `/tool_calls/${call_id}/approval`, { approved: false });
    await session.idle();
    const { finish } = await session.busy({ prompt: 'Again', others: [bash('deploy')] });
    await session.steer('no deploys', { intent: 'constraint', max_wait_ms: LONG_WAIT });
    await session.note('a secret');
    await finish();

    const editor = await connect(app);
    await editor.load(session);
    expect(editor.lines).toEqual([
      ...['user: Build', 'thought: Hmm.', 'agent: First.', 'make (denied): failed', 'agent: ok', 'user: Again'],
      ...['agent: Working.', 'hold: completed', 'deploy (skipped): failed', 'user: no deploys'],
      'user: (A steer was delivered here. Its words were not kept.)',
      'agent: ok',
    ]);
    expect([await editor.prompt(), editor.questions]).toEqual([{ stopReason: 'end_turn' }, []]);
  });

  test('replays the history that a fork was given', async () => {
    const app = await start();
    const source = await app.session();
    app.model.script({ text: 'Looking.', tools: [app.hold.returns('found'), bash('exit 1')] });
    await source.run();
    const editor = await connect(app);
    await editor.load(await source.ok('POST', '/fork', {}, 201));
    expect(editor.lines).toEqual(['user: go', 'agent: Looking.', 'hold: completed', 'exit 1: failed', 'agent: ok']);
  });

  test('picks up a reply in mid-sentence, and a second load leaves one follower', async () => {
    const { app, editor: first, session } = await open();
    const rest = gate();
    app.model.script({ text: ['Half', rest, ' and whole.'] });
    await session.start();
    await first.shows('Half');
    const editor = await connect(app);
    await editor.load(session);
    await editor.load(session);
    rest.open();
    await session.idle();
    await editor.prompt();
    expect(editor.lines).toEqual(['user: go', 'agent: Half', 'user: go', 'agent: Half and whole.', 'agent: ok']);
  });

  test('picks up a running call with its output so far, and says that its turn is paused', async () => {
    const app = await start();
    const [session, editor] = [await app.session(), await connect(app)];
    const { run } = await session.busy();
    run.context.output('50%\n');
    await session.pause();
    await editor.load(session);
    expect(editor.lines.slice(2)).toEqual(['hold: in_progress', expect.stringContaining('The turn is paused')]);
    expect(outputOf(editor.calls[0])).toContain('50%');
  });

  test('refuses an unknown session, and warns of one that works elsewhere', async () => {
    const app = await start();
    const [session, editor, workdir] = [await app.session(), await connect(app), projectIn(app)];
    await expect(editor.load({ id: 'ses_none', workdir })).rejects.toMatchObject({ code: -32002 });
    await editor.load({ id: session.id, workdir });
    await editor.prompt();
    expect(editor.lines[0]).toContain(`works in ${session.workdir}`);
  });
});
