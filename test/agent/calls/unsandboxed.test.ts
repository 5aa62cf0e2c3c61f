import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { expectProblem, prepare, start } from '../../support/harness.ts';
import { firstResultOf } from '../../support/jobs.ts';
import { bash } from '../../support/tools.ts';

/** A server that finds no bubblewrap. Its commands have the shell's own programs alone. */
function withoutSandbox(options = {}) {
  vi.stubEnv('PATH', '/nowhere');
  return start(options);
}

async function asked(app, session) {
  app.model.script({ tools: [bash(': > ran')] });
  return (await session.run()).waiting_for[0];
}

const answer = (session, { call_id }, body, options?) => session.post(`/tool_calls/${call_id}/approval`, body, options);

describe('with no working sandbox', () => {
  test('each command waits for an approval that says why, and other tools do not', async () => {
    const app = await withoutSandbox();
    const session = await app.session();
    const call = await asked(app, session);
    expect(call).toMatchObject({
      for: 'approval',
      can_remember: true,
      reason: expect.stringContaining('no working sandbox'),
    });
    expect(session.has('ran')).toBe(false);
    app.model.script({ tools: [app.hold.returns('free')] });
    await answer(session, call, { approved: true });
    await session.idle();
    expect([session.has('ran'), firstResultOf(app.model.last)]).toEqual([true, 'free']);
    expect(await asked(app, session)).toMatchObject({ for: 'approval' });
  });

  test('an approval can be remembered for its session, across a restart, and for no other or fork', async () => {
    const app = await withoutSandbox();
    const session = await app.session();
    const call = await asked(app, session);
    expectProblem(await answer(session, call, { approved: false, remember: true }), 400, 'invalid_request');
    expect((await answer(session, call, { approved: true, remember: true })).status).toBe(200);
    await session.idle();
    await app.restart();
    expect(await asked(app, session)).toBeUndefined();
    for (const other of [await app.session(), app.wrap(await session.ok('POST', '/fork', {}, 201))])
      expect(await asked(app, other)).toMatchObject({ for: 'approval' });
  });

  test("remembering lifts neither the session's approval nor a plugin's", async () => {
    const plugins = [{ name: 'guard', hooks: { pre_tool_call: ({ metadata }) => ({ ask: metadata.ask }) } }];
    const app = await withoutSandbox({ plugins });
    for (const fields of [{ approval: ['bash'] }, { metadata: { ask: 'It writes.' } }]) {
      const session = await app.session(fields);
      await answer(session, await asked(app, session), { approved: true, remember: true });
      await session.idle();
      const { reason, can_remember } = await asked(app, session);
      expect([reason, can_remember]).toEqual([fields.metadata?.ask, undefined]);
    }
  });

  test.for([{ sandbox: 'off' }, { model: 'demo', demoSeconds: 1 }])('nothing waits with %j', async (options) => {
    const app = await withoutSandbox(options);
    const session = await app.session();
    expect(await asked(app, session)).toBeUndefined();
    expect((await session.event('tool.started')).name).toBe('bash');
  });

  test('start-up names the cause and the cure', async () => {
    const app = await (await prepare()).spawn({ PATH: '/nowhere' });
    await app.logged(/each command waits for an approval.*no bwrap on PATH\. Install bubblewrap/);
    expect((await (await app.session()).get()).sandboxed).toBe(false);
  });
});

test('remember is refused to a scoped token, and for any other kind of wait', async () => {
  const app = await start({ sandbox: 'off' });
  const session = await app.session({ approval: ['bash'] });
  const { token } = await session.ok('POST', '/tokens', { scopes: ['approve'] }, 201);
  const [call, body] = [await asked(app, session), { approved: true, remember: true }];
  expectProblem(await answer(session, call, body, { token }), 403, 'forbidden');
  expect(expectProblem(await answer(session, call, body), 400, 'invalid_request').detail).toContain('approval list');
  expect((await session.get()).status).toBe('waiting');
});

test('only a session that is made records its workdir, which could cost the sandbox its bubblewrap', async () => {
  const app = await start();
  const [workdir, record] = [fs.mkdtempSync(path.join(app.dir, 'project-')), path.join(app.dataDir, 'workdirs')];
  expectProblem(await app.call('POST', '/sessions', { workdir, tools: ['none'] }), 400, 'invalid_request');
  await app.ok('POST', '/tokens', { owner: 'acme', scopes: ['sessions'], session: { workdir, tools: [] } }, 201);
  expect(fs.existsSync(record)).toBe(false);
  await app.session({ workdir });
  expect(fs.readFileSync(record, 'utf8')).toContain(workdir);
});
