import { describe, expect, test, vi } from 'vitest';
import { gate } from '../../support/gate.ts';
import { start } from '../../support/harness.ts';
import { markersOf } from '../../support/prompt.ts';
import { FlakyProxy } from '../proxy.ts';
import { connect, open, openWith, projectIn } from './editor.ts';

const IF_RUNNING = { _meta: { steering: { idleBehavior: 'promptRequired' } } };

/** Does something just before the adapter's first request to a route. Call it before the editor connects. */
function before(route: string) {
  const [real, hook] = [fetch, { run: undefined }];
  vi.stubGlobal('fetch', async (url, init) => {
    const run = String(url).endsWith(route) && hook.run;
    if (run) hook.run = undefined;
    if (run) await run();
    return real(url, init);
  });
  return hook;
}

const statuses = async (session) => (await session.list('/turns')).map(({ status }) => status);

describe('stop reasons', () => {
  const call = { tools: [{ name: 'hold', input: { output: 'done' } }] };

  test.for([
    ['max_turn_requests', { max_steps: 1 }, call, 'max_steps'],
    ['max_tokens', { token_budget: 1 }, call, 'token_budget'],
    ['max_tokens', {}, { text: 'Cut', stop: 'max_tokens' }, 'cut off at its length limit'],
    ['refusal', {}, { text: 'No', stop: 'refusal', explanation: 'Not that.' }, 'The model refused. Not that.'],
  ])('%s, with the settings %j', async ([stopReason, settings, reply, words]) => {
    const { app, editor } = await openWith(settings);
    app.model.script(reply);
    expect(await editor.prompt()).toEqual({ stopReason });
    expect(editor.lines.at(-1)).toContain(words);
  });

  test('a failed or blocked turn is an error with its words', async () => {
    const pre_turn = ({ user_message }) => (user_message === 'more' ? { block: 'Over your quota.' } : undefined);
    const { app, editor } = await open({ plugins: [{ name: 'quota', hooks: { pre_turn } }] });
    app.model.script({ status: 401, message: 'bad key' });
    await expect(editor.prompt()).rejects.toMatchObject({
      message: expect.stringContaining('bad key'),
      data: { reason: 'model_error' },
    });
    await expect(editor.prompt('more')).rejects.toThrow('Over your quota.');
    expect(editor.lines).toEqual([]);
    await editor.steer('more');
    await editor.shows('Over your quota.');
  });

  test('an interrupt from another client is `cancelled`', async () => {
    const { app, editor, session } = await open();
    app.model.script({ tools: [app.hold.call()] });
    const turn = editor.prompt();
    await app.hold.started(1);
    await session.interrupt();
    expect([await turn, editor.lines]).toEqual([{ stopReason: 'cancelled' }, ['hold (interrupted): failed']]);
  });
});

describe('session/cancel', () => {
  test('stops a turn whose prompt has not reached the server yet, and not the next', async () => {
    const hook = before('/turns');
    const { app, editor, session } = await open();
    app.model.fallback = (request) => ({ text: request.raw.includes('second') ? 'ok' : [gate()] });
    hook.run = async () => {
      await editor.cancel();
      // Messages are taken in order, so by this answer the cancel has been read.
      await editor.initialize();
    };
    expect(await editor.prompt('first')).toEqual({ stopReason: 'cancelled' });
    expect(await editor.prompt('second')).toEqual({ stopReason: 'end_turn' });
    expect(await statuses(session)).toEqual(['interrupted', 'completed']);
  });

  test("takes a queued prompt back, and leaves another client's turn running", async () => {
    const { editor, session } = await open();
    await session.busy();
    const turn = editor.prompt('/queue next');
    await editor.shows('this prompt is queued');
    await editor.cancel();
    expect([await turn, await statuses(session)]).toEqual([{ stopReason: 'cancelled' }, ['running', 'cancelled']]);
  });

  test('spares the turn that began while it was on its way', async () => {
    const hook = before('/interrupt');
    const { app, editor, session } = await open();
    app.model.script({ tools: [app.hold.call()] }, { text: 'Done.' });
    const turn = editor.prompt();
    const run = await app.hold.started(1);
    hook.run = async () => {
      run.finish();
      await session.idle();
      await session.busy();
    };
    await editor.cancel();
    expect([await turn, await statuses(session)]).toEqual([{ stopReason: 'cancelled' }, ['completed', 'running']]);
  });

  test('does nothing in an idle session', async () => {
    const { editor } = await open();
    await editor.cancel();
    expect([await editor.prompt(), editor.lines]).toEqual([{ stopReason: 'end_turn' }, ['agent: ok']]);
  });
});

describe('a prompt during a turn', () => {
  test.for([
    ['use pnpm', 'instruction'],
    ['/correct use pnpm', 'correction'],
  ])('such as %j steers it, and is answered when it ends', async ([prompt, intent]) => {
    const { app, editor, session } = await open();
    app.model.script({ tools: [app.hold.call()] });
    const first = editor.prompt();
    const run = await app.hold.started(1);
    const second = editor.prompt(prompt);
    await session.event('steer.delivered');
    run.finish();
    expect(await Promise.all([first, second])).toEqual([{ stopReason: 'end_turn' }, { stopReason: 'end_turn' }]);
    expect(markersOf(app.model.last)).toEqual([{ intent, text: 'use pnpm' }]);
    expect(await statuses(session)).toEqual(['completed']);
  });

  test.for([false, true])(
    'that is /finish is refused if the turn has just ended (and another begun: %s)',
    async (isNext) => {
      const hook = before('/steer');
      const { editor, session } = await open();
      const { finish } = await session.busy();
      hook.run = async () => {
        await finish();
        if (isNext) await session.busy();
      };
      await expect(editor.steer('/finish')).rejects.toThrow('nothing to stop');
      expect([(await statuses(session)).length, await session.list('/steers')]).toEqual([1 + Number(isNext), []]);
    },
  );
});

describe('_session/steering', () => {
  test('joins the turn of a prompt that was sent just before, and is not echoed', async () => {
    const { app, editor, session } = await open();
    const rest = gate();
    app.model.script({ text: ['First.', rest] }, { text: 'Noted.' });
    const turn = editor.prompt();
    expect(await editor.steer('use pnpm', IF_RUNNING)).toEqual({ outcome: 'injected' });
    rest.open();
    await turn;
    expect(app.model.last.raw).toContain('use pnpm');
    expect(await session.list('/steers')).toMatchObject([
      { status: 'delivered', intent: 'instruction', max_wait_ms: 0 },
    ]);
    expect(editor.lines.filter((line) => line.startsWith('user'))).toEqual([]);
  });

  test('in an idle session starts a turn, or asks for a prompt', async () => {
    const { editor, session } = await open();
    expect(await editor.steer('a', IF_RUNNING)).toEqual({ outcome: 'promptRequired', reason: 'noRunningTurn' });
    expect(await session.list('/turns')).toEqual([]);
    expect(await editor.steer('b')).toEqual({ outcome: 'startedNewTurn' });
    await editor.shows('agent: ok');
    expect(editor.lines).toEqual(['agent: ok']);
  });

  test.for([
    [IF_RUNNING, 'promptRequired', 1],
    [{}, 'startedNewTurn', 2],
  ])('with %j, gives %s if the turn ends while it is on its way', async ([more, outcome, turns]) => {
    const hook = before('/steer');
    const { editor, session } = await open();
    hook.run = (await session.busy()).finish;
    expect(await editor.steer('late', more)).toMatchObject({ outcome });
    expect([(await session.idle()).length, await session.list('/steers')]).toEqual([turns, []]);
  });

  test('joins a turn that began while it was on its way', async () => {
    const hook = before('/turns');
    const { app, editor, session } = await open();
    hook.run = () => session.busy();
    expect(await editor.steer('use pnpm')).toEqual({ outcome: 'injected' });
    app.hold.runs[0].finish();
    expect(await session.idle()).toHaveLength(1);
    expect(markersOf(app.model.last)).toEqual([{ intent: 'instruction', text: 'use pnpm' }]);
  });
});

describe('a restart in mid-turn', () => {
  async function behindProxy() {
    const app = await start({ onRestart: undefined });
    const proxy = await FlakyProxy.start(app);
    const [editor, workdir] = [await connect(app, { url: proxy.url }), projectIn(app)];
    const crash = async () => {
      proxy.down = true;
      proxy.cut();
      await app.crash();
      await editor.shows('Reconnecting');
      proxy.down = false;
    };
    return { app, editor, workdir, crash };
  }

  test('is ridden out, and the lost half of a reply is marked', async () => {
    const { app, editor, workdir, crash } = await behindProxy();
    await editor.create(workdir);
    app.model.script({ text: ['Half', gate()] }, { text: 'Whole.' });
    const turn = editor.prompt();
    await editor.shows('Half');
    await crash();
    expect(await turn).toEqual({ stopReason: 'end_turn' });
    expect(editor.lines.join('\n')).toMatch(
      /^agent: Half\n.*Reconnecting.*discarded: the server stopped.*\nagent: Whole\.$/s,
    );
  });

  test('that loses a steer pauses the turn, and says how to go on', async () => {
    const { app, editor, workdir, crash } = await behindProxy();
    const session = app.wrap({ id: await editor.create(workdir), workdir });
    app.model.script({ text: ['Half', gate()] }, { before: gate() });
    const turn = editor.prompt();
    await editor.shows('Half');
    await editor.steer('do not deploy');
    await app.model.request(2);
    await crash();
    await editor.shows(`midturn chat ${session.id}`);
    expect(editor.lines.at(-1)).toMatch(/lost 1 steer.*Lost: "do not deploy"/s);
    expect(editor.lines.filter((line) => line.includes('paused'))).toHaveLength(1);
    const later = await connect(app);
    await later.load(session);
    expect(later.lines.at(-1)).toContain('lost 1 steer');
    await editor.steer('do not deploy');
    await editor.prompt('/resume');
    expect(await turn).toEqual({ stopReason: 'end_turn' });
  });

  test('fails the prompt in a session that does not resume', async () => {
    const { app, editor, crash } = await behindProxy();
    await editor.load(await app.session({ on_restart: 'interrupt' }));
    app.model.script({ text: ['Half', gate()] });
    const failed = expect(editor.prompt()).rejects.toThrow('The server stopped before the turn had ended');
    await editor.shows('Half');
    await crash();
    await failed;
  });
});
