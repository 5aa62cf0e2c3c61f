import fs from 'node:fs';
import { describe, expect, test } from 'vitest';
import { expectProblem, start, startProcess } from '../../support/harness.ts';
import { descendantsOf, pidOf } from '../../support/processes.ts';
import { bash } from '../../support/tools.ts';
import { hasBubblewrap, lifeline, setVariables, WITH_LIFELINE } from '../fixtures/host.ts';

const resultsOf = async (session) =>
  (await session.list('/messages')).flatMap(({ content }) => content).filter(({ type }) => type === 'tool_result');

const textsOf = async (session) => (await resultsOf(session)).map(({ content }) => content[0].text);

describe.for(['off', 'required'])('with the sandbox %s', (sandbox) => {
  const it = test.skipIf(sandbox === 'required' && !hasBubblewrap);

  it('a command can be watched, and an interrupt kills it but keeps its output', async () => {
    const [app, { hold, released }] = [await start({ sandbox }), await lifeline()];
    const session = await app.session(WITH_LIFELINE);
    const events = await session.events();
    app.model.script({ tools: [bash(`${hold}; sleep 1000 & echo compiling; wait`)] });
    await session.start();
    expect(await events.next('tool.output')).toMatchObject({ text: 'compiling\n' });
    await session.interrupt();
    await released;
    expect(await textsOf(session)).toEqual([expect.stringContaining('compiling')]);
  });

  it('the processes that a command needs start once the model calls for one, and not for a plain turn', async () => {
    const app = await startProcess({ MIDTURN_SANDBOX: sandbox });
    const programs = () => descendantsOf(app.child.pid).flatMap(([, line]) => /\w+\.js/.exec(line) ?? []);
    const session = await app.session({ approval: ['bash'] });
    await session.run();
    expect(programs()).toEqual([]);
    app.model.script({ tools: [bash('true')] });
    expect(await session.run()).toMatchObject({ status: 'waiting' });
    await expect
      .poll(programs, { timeout: 30_000 })
      .toEqual(sandbox === 'off' ? ['launcher.js'] : ['launcher.js', 'network.js']);
  });

  it.for(['an interrupt', 'a kill -9 of the server'])('git removes its lock after %s', async (how) => {
    const [app, { hold, held, released }] = [await startProcess({ MIDTURN_SANDBOX: sandbox }), await lifeline()];
    const session = await app.session(WITH_LIFELINE);
    const hook = `printf '#!/bin/bash\\n%s' '${hold}; sleep 1000' > .git/hooks/pre-commit; chmod +x .git/hooks/*`;
    app.model.script({ tools: [bash(`git init -q; ${hook}; touch a; git add a; git commit -qam one`)] });
    await session.start();
    await held;
    const isLocked = () => fs.existsSync(`${session.workdir}/.git/index.lock`);
    expect(isLocked()).toBe(true);
    await (how === 'an interrupt' ? session.interrupt() : app.kill());
    await released;
    await expect.poll(isLocked, { timeout: 10_000 }).toBe(false);
  });

  it('a server that shuts down waits for its commands to clean up', async () => {
    const [app, { hold, held }] = [await start({ sandbox, shutdownGraceMs: 0 }), await lifeline()];
    const session = await app.session(WITH_LIFELINE);
    app.model.script({ tools: [bash(`trap 'rm lock' EXIT; touch lock; sleep 1000 & ${hold}; wait`)] });
    await session.start();
    await held;
    await app.stop();
    expect(fs.readdirSync(session.workdir)).toEqual([]);
  });

  it('no process outlives a kill -9 of the server', async () => {
    const [app, { hold, held, released }] = [await startProcess({ MIDTURN_SANDBOX: sandbox }), await lifeline()];
    app.model.script({ tools: [bash(`trap '' TERM HUP PIPE; ${hold}; sleep 1000 & sleep 1000`)] });
    await (await app.session(WITH_LIFELINE)).start();
    await held;
    await app.kill();
    await released;
  });

  it('nor one of its launcher, after which the call has an error and the next one runs', async () => {
    const [app, { hold, held, released }] = [await startProcess({ MIDTURN_SANDBOX: sandbox }), await lifeline()];
    app.model.script({ tools: [bash(`trap '' TERM HUP PIPE; ${hold}; sleep 1000 & sleep 1000`), bash('echo next')] });
    const session = await app.session(WITH_LIFELINE);
    const turn = session.run();
    await held;
    process.kill(pidOf(app, 'launcher.js'), 'SIGKILL');
    await Promise.all([released, turn]);
    expect(await textsOf(session)).toEqual([expect.stringContaining('ended (SIGKILL)'), 'next\n']);
  });
});

test("a command inherits listed variables, but never the server's token or key", async () => {
  const app = await start();
  setVariables({ LISTED: 'yes', TOKEN_COPY: app.token, KEY_COPY: app.apiKey });
  const session = await (await app.restart({ toolEnv: ['LISTED', 'TOKEN_COPY', 'KEY_COPY'] })).session();
  app.model.script({ tools: [bash('echo "$LISTED,$TOKEN_COPY,$KEY_COPY"')] });
  await session.run();
  expect(await textsOf(session)).toEqual(['yes,,\n']);
});

describe.skipIf(!hasBubblewrap)('a sandboxed session', () => {
  test('sees its own workspace alone, shares it with the file tools, and may be steered by token', async () => {
    const app = await start();
    const [session, other] = [await app.session(), await app.session()];
    other.write('theirs', '');
    const write = { name: 'write', input: { file_path: 'mine', content: '' } };
    app.model.script({ tools: [write, bash(`find ${app.dataDir} -type f`)] });
    await session.run();
    expect((await textsOf(session))[1]).toBe(`${session.workdir}/mine\n`);
    expect(await session.get()).toMatchObject({ sandboxed: true });
    expect((await session.post('/tokens', { scopes: ['steer'] })).status).toBe(201);
  });
});

describe('without bubblewrap', () => {
  test('start-up warns, sessions say so, and a token that could reach bash is refused', async () => {
    const app = await startProcess({ PATH: '/nowhere' });
    await app.logged(/sandbox/);
    const [session, reader] = [await app.session(), await app.session({ tools: ['read'] })];
    expect(await session.get()).toMatchObject({ sandboxed: false });
    expectProblem(await session.post('/tokens', { scopes: ['steer'] }), 409, 'sandbox_required');
    expect((await session.post('/tokens', { scopes: ['read'] })).status).toBe(201);
    expect((await reader.post('/tokens', { scopes: ['steer'] })).status).toBe(201);
  });

  test('a server that requires the sandbox does not start', async () => {
    await expect(startProcess({ PATH: '/nowhere', MIDTURN_SANDBOX: 'required' })).rejects.toThrow('no bwrap on PATH');
  });
});
