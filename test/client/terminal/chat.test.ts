import { EventEmitter } from 'node:events';
import { PassThrough, Readable } from 'node:stream';
import { describe, expect, test } from 'vitest';
import { chat } from '../../../src/client/terminal/chat.ts';
import { listSessions, pickSession } from '../../../src/client/terminal/sessions.ts';
import { delegate } from '../../support/delegate.ts';
import { gate } from '../../support/gate.ts';
import { start } from '../../support/harness.ts';
import { count, markersOf } from '../../support/prompt.ts';
import { LONG_WAIT } from '../../support/session.ts';
import { bash, HeldTool } from '../../support/tools.ts';
import { FlakyProxy } from '../proxy.ts';
import { attach, open } from './attach.ts';
import { Terminal } from './terminal.ts';

const CTRL_C = '\x03';
const CTRL_D = '\x04';

describe('in a terminal', () => {
  test('a steer goes past a queued line, and its receipt moves from pending to delivered', async () => {
    const { app, session, terminal } = await open();
    const { run, release } = await session.busy();
    app.model.script({ text: 'Switched.' }, { text: 'Documented.' });
    terminal.type('/queue then the docs\r/note use pn');
    run.context.output('50%\n');
    await terminal.shows(/│ 50%.*\n> \/note use pn$/s);
    terminal.type('pm\r');
    await terminal.shows('running · 1 steer pending · 1 turn queued');
    release();
    await terminal.shows(/Documented\.\n\nidle/);
    expect(markersOf(app.model.requests[1])).toEqual([{ intent: 'note', text: 'use pnpm' }]);
    expect(terminal.text).toMatch(/pending: use pnpm.*delivered at step 2: use pnpm.*Switched.*» then the docs/s);
    expect(count(terminal.text, 'Switched.')).toBe(1);
  });

  test('each intent has a command, and the last steer can be retracted', async () => {
    const { session, terminal } = await open({ steer_max_wait_ms: LONG_WAIT });
    await session.busy();
    terminal.type('/constraint --persist a\r/correct b\r/finish\r/retract\r');
    await terminal.shows('stop retracted');
    expect(await session.list('/steers')).toMatchObject([
      { intent: 'constraint', persist: true, text: 'a', status: 'pending' },
      { intent: 'correction', persist: false, text: 'b', status: 'pending' },
      { intent: 'stop', status: 'retracted' },
    ]);
  });

  test('Ctrl-C interrupts the turn, then clears the draft, then leaves', async () => {
    const { session, terminal, left } = await open();
    await session.busy();
    await terminal.shows('running');
    terminal.type(`draft${CTRL_C}`);
    await terminal.shows(/The turn was interrupted\.\n\nidle.*\n> draft$/);
    terminal.type(CTRL_C);
    await terminal.shows(/\n>$/);
    terminal.type(CTRL_C);
    await left;
    await terminal.shows(`midturn chat ${session.id}`);
    expect(terminal.stdin.isRaw).toBe(false);
  });

  test('Ctrl-C straight after Enter interrupts the turn that is on its way', async () => {
    const { app, terminal } = await open();
    app.model.script({ text: gate() });
    terminal.type(`oops\r${CTRL_C}`);
    await terminal.shows(/The turn was interrupted\.\n\nidle/);
  });

  test('/pause, /resume and /stop act on the turn, and Ctrl-D leaves one running', async () => {
    const { session, terminal, left } = await open();
    await session.busy();
    terminal.type('/pause\r');
    await terminal.shows('paused · /resume');
    terminal.type('/resume\r/queue next\r/stop all\r');
    await terminal.shows(/Resumed.*idle/s);
    expect((await session.list('/turns')).map(({ status }) => status)).toEqual(['interrupted', 'cancelled']);
    await session.busy();
    terminal.type(CTRL_D);
    await left;
    expect((await session.get()).status).toBe('running');
  });

  test('an approval shows the whole input, and an answer is only for the call that was shown', async () => {
    const { app, terminal } = await open({ approval: ['hold'] });
    const long = `${'x '.repeat(200)}\x1b[8mthe end`;
    app.model.script({ tools: [app.hold.returns(long)] }, { tools: [app.hold.returns('second')] });
    terminal.type('go\r');
    await terminal.shows(/␛\[8mthe end\n\nAllow hold\? y or n/);
    terminal.type('y\ry\r');
    await terminal.shows('✗ y');
    await terminal.shows(/output: second.*Allow hold/s);
    terminal.type('/deny not today\r');
    await terminal.shows(/hold: denied.*idle/s);
    expect(app.hold.runs).toHaveLength(1);
    expect(app.model.last.raw).toContain('not today');
  });

  test('attaching shows the recent past and the reply so far, each once', async () => {
    const app = await start();
    const session = await app.session();
    for (let i = 1; i <= 12; i++) await session.run(`prompt ${i}.`);
    const rest = gate();
    app.model.script({ text: ['Half a ', rest, 'sentence.'] });
    await session.start('the latest');
    await session.event('text.delta', (event) => event.text.includes('Half'));
    await session.note('waiting words');
    const { terminal } = await attach(app, session);
    await terminal.shows(/Half a\n\nrunning · 1 steer pending/);
    rest.open();
    await terminal.shows('idle');
    const counts = ['prompt 1.', 'prompt 12.', 'the latest', 'Half a sentence.', 'pending: waiting words'];
    expect(counts.map((text) => count(terminal.text, text))).toEqual([0, 1, 1, 1, 1]);
  });

  test('attaching to a session that waits asks for the approval', async () => {
    const app = await start();
    const session = await app.session({ approval: ['hold'] });
    app.model.script({ tools: [app.hold.returns('it ran')] }, { text: 'Done.' });
    await session.run();
    const { terminal } = await attach(app, session);
    await terminal.shows(/output: it ran\n\nAllow hold/);
    terminal.type('yes\r');
    await terminal.shows('Done.');
  });

  test('attaching shows how each past call ended', async () => {
    const app = await start();
    const session = await app.session({ approval: ['hold'] });
    app.model.script({ tools: [app.hold.call()] });
    const [{ call_id }] = (await session.run()).waiting_for;
    await session.ok('POST', `/tool_calls/${call_id}/approval`, { approved: false });
    await session.idle();
    const { terminal } = await attach(app, session);
    expect(terminal.text).toContain('• hold {} (step 1)\n  │ The user denied this call.\n  └ hold: denied\n');
  });

  test('an approved call says that it waits for its client, until a steer moves it to the background', async () => {
    const client_tools = [{ name: 'ask', input_schema: { type: 'object' } }];
    const { app, terminal } = await open({ approval: ['ask'], client_tools });
    app.model.script({ tools: [{ name: 'ask', input: {} }] }, { text: ['Meanwhile', gate()] });
    terminal.type('go\r');
    await terminal.shows('Allow ask');
    terminal.type('y\r');
    await terminal.shows(/ask waits for its client.*waiting for a client tool's result/s);
    terminal.type('/steer carry on\r');
    await terminal.shows('Meanwhile');
    expect(await terminal.drawn()).toMatch(/ask: background.*\nrunning · /s);
  });

  test('a burst of tool output is cut to its end, and says so', async () => {
    const { session, terminal } = await open();
    const { run } = await session.busy();
    await terminal.shows('• hold');
    run.context.output(`first\n${'more\n'.repeat(5000)}last\n`);
    await terminal.shows(/… \d+ characters not shown.*│ last/s);
    expect(terminal.text).not.toContain('first');
  });

  test('output and results stand under their own call, without their colours', async () => {
    const reader = new HeldTool('look', { read_only: true });
    const app = await start({ tools: [reader.tool] });
    const { terminal } = await attach(app, await app.session());
    app.model.script({ tools: ['a', 'b', 'c'].map((path) => reader.call({ path })) });
    terminal.type('go\r');
    await reader.started(3);
    const [a, b, c] = ['a', 'b', 'c'].map((path) => reader.runs.find(({ input }) => input.path === path));
    b.finish('\x1b[31mof b\x1b[0m');
    await terminal.shows('of b');
    a.context.output('of \x1b[3');
    await terminal.shows(/look a\n {2}│ of\n/);
    a.context.output('2ma\x1b[0m\n');
    c.fail(new Error('of c'));
    await terminal.shows('look: error');
    a.finish('of a');
    await terminal.shows('idle');
    expect(terminal.text).toContain(
      '• look a (step 1)\n• look b (step 1)\n• look c (step 1)\n… look b\n  │ of b\n… look a\n  │ of a\n… look c\n  │ of c\n  └ look: error\n\nok',
    );
  });

  test('/now steers with a queued line, which does not wait out the tool, and /jobs and /kill reach that', async () => {
    const { app, session, terminal } = await open();
    const { run } = await session.busy();
    terminal.type('/jobs\r/queue use pnpm\r');
    await terminal.shows(/No job is running.*Type \/now/s);
    terminal.type('/now\r/now\r');
    await terminal.shows(/A queued turn was cancelled.*delivered at step 2.*\nok\n/s);
    await terminal.shows('You have queued no line');
    expect(markersOf(app.model.last)).toEqual([{ intent: 'instruction', text: 'use pnpm' }]);
    const [{ id }] = await session.list('/jobs');
    run.context.output('still here\n');
    await terminal.shows(/… hold {}\n {2}│ still here/);
    terminal.type(`/jobs\r/kill ${id}\r`);
    await terminal.shows(new RegExp(`${id} {2}hold.*has ended: killed.*idle`, 's'));
    expect((await session.list('/turns')).map(({ status }) => status)).toEqual(['completed', 'cancelled']);
  });

  test('/redirect kills the running call', async () => {
    const { session, terminal } = await open();
    const { run } = await session.busy();
    terminal.type('/redirect the other way\r');
    await terminal.shows(/hold: interrupted.*redirect delivered/s);
    expect(run.context.signal.aborted).toBe(true);
  });

  test('a call that is approved during a pause is no longer asked about', async () => {
    const { app, terminal } = await open({ approval: ['hold'] });
    app.model.script({ tools: [app.hold.call()] });
    terminal.type('go\r');
    await terminal.shows('Allow hold');
    terminal.type('/pause\ry\r');
    await terminal.shows('paused · /resume');
    expect(app.hold.runs).toEqual([]);
  });

  test('a session can be picked from a list that has those who wait first', async () => {
    const app = await start();
    const waiting = await app.session({ title: 'Deploy\x1b[2J\nnow', approval: ['hold'] });
    app.model.script({ tools: [app.hold.call()] });
    await waiting.run();
    const idle = await (await app.session({ title: 'Other' })).ok('POST', '/fork', { title: 'Docs deploy' }, 201);
    const [search, terminal] = [{ url: app.url, token: app.token, q: 'DEPLOY' }, new Terminal(120)];
    const lines = (await listSessions(search)).split('\n');
    expect(lines).toEqual([
      expect.stringMatching(`^${waiting.id}  waiting .* Deploy␛`),
      expect.stringMatching(`^${idle.id} .*\\(fork\\)$`),
    ]);
    const picked = pickSession(search, terminal);
    await terminal.shows(` 2  ${lines[1]}\nWhich`);
    terminal.type('7\r2\r');
    expect(await picked).toBe(idle.id);
    await expect(listSessions({ ...search, q: 'nothing' })).rejects.toThrow('No session has that');
  });

  test('/quit leaves, and reports no failure', async () => {
    const { terminal, left } = await open();
    terminal.type('/quit\r');
    await left;
    expect(await terminal.drawn()).toMatch(/To come back: midturn chat \w+$/);
  });

  test('a refused line is shown with its reason, and the chat goes on', async () => {
    const { terminal } = await open();
    terminal.type('/pause\r/stere hello\r/help\r');
    await terminal.shows(/✗ \/pause\n {2}\S.*✗ \/stere hello\n {2}There is no command.*\/deny \[REASON\]/s);
  });

  test('it rides out a restart with no line lost, and ends when the session is deleted', async () => {
    const app = await start();
    const session = await app.session();
    const { terminal, left } = await attach(app, session, await FlakyProxy.start(app));
    terminal.type('still he');
    await app.stop();
    await terminal.shows('reconnecting');
    app.model.script({ text: 'Welcome back.' });
    terminal.type('re\r');
    await terminal.shows('still trying to send your line');
    await app.restart();
    await terminal.shows(/» still here\n\nWelcome back\.\n\nidle/);
    await Promise.all([expect(left).rejects.toMatchObject({ code: 'not_found' }), session.call('DELETE', '')]);
    expect(terminal.stdin.isRaw).toBe(false);
  });
});

describe('with piped input', () => {
  function pipe(app, input, sessionId?: string, more = {}) {
    const host = Object.assign(new EventEmitter(), { stdin: Readable.from([input]), stdout: new PassThrough() });
    const ended = chat({ url: app.url, token: app.token, sessionId, ...more }, host).catch((error) => error.message);
    return ended.then((error) => ({ error, output: String(host.stdout.read()) }));
  }

  test('each line is a turn of a new session, and the output is plain and complete', async () => {
    const app = await start();
    app.model.script({ text: ['\x1b', '[2Jone'] }, { text: 'two' });
    const { error, output } = await pipe(app, 'first\r\n\nsecond');
    expect(error).toBeUndefined();
    expect(output).toMatch(/» first\n.*␛\[2Jone\n.*» second\n.*two\n$/s);
    expect(output).not.toContain('\x1b');
  });

  test("a child's approval is shown, and its answer is seen through the root's turn", async () => {
    const app = await start();
    const session = await app.session({ approval: ['bash'] });
    delegate(app, { One: { tools: [bash('touch ran')] } });
    await session.run();
    const { terminal } = await attach(app, session);
    await terminal.shows("Allow a sub-agent's bash touch ran? y or n");
    const shown = /task One.*a sub-agent's bash waits for your approval\n +command: touch ran.*Did One.*Done/s;
    expect(await pipe(app, 'y\n', session.id)).toEqual({ output: expect.stringMatching(shown) });
    await terminal.shows(/idle.*\n>$/);
    expect(session.has('ran')).toBe(true);
  });

  test('a steer that is promoted is seen through its turn', async () => {
    const app = await start();
    app.model.script({ text: 'Answered.' });
    expect(await pipe(app, '/steer hello\n')).toEqual({ output: expect.stringMatching(/promoted.*Answered/s) });
  });

  test('a refused line or a failed turn is an error at the end', async () => {
    const app = await start();
    expect((await pipe(app, '/nope\nhello\n')).error).toBe('Not every line was carried out.');
    app.model.script({ status: 401, message: 'bad key' });
    expect(await pipe(app, 'hello\n')).toEqual({
      error: 'Not every turn completed.',
      output: expect.stringMatching(/The turn failed: .*bad key/),
    });
  });

  test('it does not hang on an approval that nobody can give, and a later run can give it', async () => {
    const app = await start();
    const session = await app.session({ approval: ['hold'] });
    app.model.script({ tools: [app.hold.returns('ran')] }, { text: 'Done.' });
    expect((await pipe(app, 'go\n', session.id)).error).toContain('the turn is waiting');
    expect(await pipe(app, '/approve\n', session.id)).toEqual({ output: expect.stringContaining('Done.') });
  });

  test('it does not hang on a question, and the first line of a later run is the answer', async () => {
    const app = await start();
    const session = await app.session({ questions: true });
    app.model.script({ tools: [{ name: 'ask_user', input: { question: 'Which?', options: ['npm', 'pnpm'] } }] });
    expect((await pipe(app, 'go\n', session.id)).error).toContain('the turn is waiting');
    expect(await pipe(app, '2\nnext\n', session.id)).toEqual({ output: expect.stringMatching(/│ pnpm.*» next/s) });
  });

  test("a new session has the given folder, or the settings of an owner's token", async () => {
    const app = await start();
    const { token } = await app.ok(
      'POST',
      '/tokens',
      { owner: 'acme', scopes: ['sessions'], session: { tools: [] } },
      201,
    );
    for (const more of [{ workdir: '/usr/lib' }, { token }])
      expect((await pipe(app, '', undefined, more)).error).toBeUndefined();
    expect(await app.list('/sessions')).toMatchObject([
      { owner: 'acme', tools: [] },
      { workdir: '/usr/lib', owner: null, questions: false },
    ]);
  });

  test('an unknown session is named', async () => {
    expect((await pipe(await start(), 'hello\n', 'ses_nope')).error).toContain('ses_nope');
  });
});
