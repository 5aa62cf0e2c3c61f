import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { compact, fork, work } from '../prompt/work.ts';
import { expectProblem, start } from '../support/harness.ts';
import { assertExtends, keyOf, markersOf } from '../support/prompt.ts';

const LOOKUP = { name: 'lookup', description: 'Looks up', input_schema: { type: 'object' } };
const SETTINGS = {
  title: 'Mine',
  metadata: { team: 'a', gone: null },
  model: 'claude-sonnet-5-6',
  effort: 'low',
  instructions: 'Answer in French.',
  tools: ['hold', 'read'],
  client_tools: [LOOKUP],
  approval: ['read', 'lookup'],
  wait_timeout_seconds: 5,
  max_steps: 3,
  steer_placement: 'in_tool_result',
  persist_steers: true,
  network: false,
  allowed_hosts: ['*.example.com:443'],
  ask_for_hosts: false,
};

const folderIn = (app) => fs.mkdtempSync(path.join(app.dir, 'project-'));

describe('a new session', () => {
  test('has the documented defaults, a workspace and a key of its own', async () => {
    const app = await start();
    const [session, other] = [await app.session(), await app.session()];
    expect(await session.get()).toMatchObject({
      ...{ status: 'idle', active_turn_id: null, title: null, metadata: {}, model: 'claude-opus-5-6', effort: null },
      ...{ instructions: null, client_tools: [], approval: [], wait_timeout_seconds: 3600, max_steps: 200 },
      ...{ steer_placement: 'after_tool_results', persist_steers: false, network: true },
      ...{ allowed_hosts: [], ask_for_hosts: true, questions: false, retention_days: null },
      tools: ['bash', 'read', 'write', 'edit', 'glob', 'grep', 'hold', 'task', 'plan'],
      workdir: path.join(app.dataDir, 'workspaces', session.id),
    });
    expect(fs.readdirSync(session.workdir)).toEqual([]);
    const keys = [keyOf((await work(app, session)).first), keyOf((await work(app, other)).first)];
    expect(keys[0]).not.toBe(keys[1]);
    expect(JSON.stringify(await session.get())).not.toContain(keys[0]);
  });

  test('shows its settings and sends them to the model, after a restart too', async () => {
    const app = await start();
    const session = await app.session(SETTINGS);
    await app.restart();
    expect(await session.get()).toMatchObject(SETTINGS);
    const { body, system } = (await work(app, session)).first;
    expect(body).toMatchObject({ model: SETTINGS.model, output_config: { effort: 'low' } });
    expect(body.tools.map(({ name }) => name)).toEqual(['hold', 'read', 'lookup', 'job', 'run_skipped']);
    expect(system.endsWith(SETTINGS.instructions)).toBe(true);
  });

  test('is refused with the name of what is wrong, and leaves nothing behind', async () => {
    const app = await start({ sandbox: 'off', maxPromptTokens: 100 });
    const link = path.join(app.dir, 'link');
    fs.symlinkSync(app.dataDir, link);
    const wrong = [
      [{ titel: 'x' }, 'titel'],
      [{ tools: ['bsah'] }, 'bsah'],
      [{ tools: ['read'], approval: ['bash'] }, 'bash'],
      [{ client_tools: [{ ...LOOKUP, name: 'bash' }] }, 'bash'],
      [{ client_tools: [LOOKUP, LOOKUP] }, 'lookup'],
      [{ max_steps: 0 }, 'max_steps'],
      [{ model: '' }, 'model'],
      [{ workdir: 'relative' }, 'absolute'],
      [{ workdir: path.join(app.dir, 'missing') }, 'existing'],
      [{ workdir: `${app.dir}/a\0b` }, 'existing'],
      ...[app.dir, app.dataDir, link].map((workdir) => [{ workdir }, 'data folder']),
    ];
    const create = (body) => app.call('POST', '/sessions', body);
    for (const [body, word] of wrong) {
      expect(expectProblem(await create(body), 400, 'invalid_request').detail).toContain(word);
    }
    expectProblem(await create({ instructions: 'long '.repeat(200) }), 413, 'too_large');
    expectProblem(await create({ network: false }), 409, 'sandbox_required');
    expect(await app.list('/sessions')).toEqual([]);
    expect(fs.readdirSync(app.dataDir, { recursive: true }).filter((name) => name.includes('ses_'))).toEqual([]);
  });
});

describe('a fork', () => {
  test("has its source's settings and history, and goes its own way", async () => {
    const app = await start();
    const session = await app.session(SETTINGS);
    const { last } = await work(app, session, { calls: 1 });
    const history = await session.list('/messages');
    const copy = await fork(app, session);
    expect(await copy.get()).toMatchObject({ ...SETTINGS, status: 'idle' });
    expect(await copy.list('/messages')).toEqual(history);
    expect(await copy.list('/turns')).toEqual([]);

    await copy.run('<copy>');
    assertExtends(last, app.model.last);
    await session.run('<source>');
    expect(app.model.last.raw).not.toContain('<copy>');
    await app.ok('DELETE', session.path, undefined, 204);
    await app.restart();
    await copy.run();
    expect(app.model.last.raw.match(/task 0|<copy>|<source>/g)).toEqual(['task 0', '<copy>']);
  });

  test('replays its history as events, and follows on from there', async () => {
    const app = await start();
    const session = await app.session();
    await work(app, session, { calls: 1 });
    const copy = await fork(app, session);
    await copy.run();
    const stream = await copy.events();
    await stream.next('turn.ended');
    expect(stream.of('message.completed').map(({ message }) => message)).toEqual(await copy.list('/messages'));
    expect(new Set(stream.events.map((event) => event.session_id))).toEqual(new Set([copy.id]));
  });

  test('from an earlier turn has no later message, steer or summary', async () => {
    const app = await start();
    const session = await app.session({ persist_steers: true });
    const early = await work(app, session, { calls: 1, steers: { 1: [{ text: 'early' }] } });
    await work(app, session, { calls: 1, steers: { 1: [{ text: 'late' }] } });
    await compact(session);
    const copy = await fork(app, session, { turn_id: early.turn.id });
    expect(await copy.list('/messages')).toHaveLength(4);
    expect(await copy.list('/steers')).toMatchObject([{ session_id: copy.id, text: 'early' }]);
    const { first } = await work(app, copy, { calls: 1, steers: { 1: [{ text: 'its own' }] } });
    assertExtends(early.last, first);
    expect(markersOf(app.model.last).map(({ text }) => text)).toEqual(['early', 'its own']);
  });

  test('after a compaction has the summary and the whole history', async () => {
    const app = await start();
    const session = await app.session();
    await session.run('<old>');
    app.model.script({ text: '<summary>' });
    await compact(session);
    const copy = await fork(app, await fork(app, session));
    expect(await copy.list('/messages')).toHaveLength(2);
    expect((await work(app, copy)).first.raw.match(/<old>|<summary>/g)).toEqual(['<summary>']);
  });

  test('keeps its copy of a persisted steer when the source forgets it', async () => {
    const app = await start();
    const session = await app.session();
    await work(app, session, { calls: 1, steers: { 1: [{ text: 'standing', persist: true }] } });
    const copy = await fork(app, session);
    for (const which of [session, copy]) {
      expect(markersOf((await work(app, copy)).first)).toHaveLength(1);
      await which.ok('POST', `/steers/${(await which.list('/steers'))[0].id}/forget`);
    }
    expect(markersOf((await work(app, copy)).first)).toEqual([]);
  });

  test('of a busy session stops before the active turn', async () => {
    const app = await start();
    const session = await app.session();
    await session.ok('POST', '/messages', { text: 'a note' }, 201);
    for (const length of [1, 5]) {
      const { turn, finish } = await session.busy();
      const copy = await fork(app, session);
      expect(await copy.list('/messages')).toHaveLength(length);
      expect(await copy.run()).toMatchObject({ status: 'completed' });
      expectProblem(await session.post('/fork', { turn_id: turn.id }), 409, 'session_busy');
      expect(await finish()).toMatchObject({ status: 'completed' });
    }
  });

  test('of an interrupted turn tells the model that it was cut short', async () => {
    const app = await start();
    const session = await app.session();
    await session.busy();
    await session.interrupt();
    expect((await work(app, await fork(app, session))).first.raw).toContain('the user interrupted it');
  });

  test("is refused for another session's turn, and for one that never ran", async () => {
    const app = await start();
    const [session, other] = [await app.session(), await app.session()];
    expectProblem(await session.post('/fork', { turn_id: (await other.run()).id }), 404, 'not_found');
    await session.busy();
    const cancelled = await session.ok('DELETE', `/turns/${(await session.start()).id}`);
    expectProblem(await session.post('/fork', { turn_id: cancelled.id }), 400, 'invalid_request');
    expect(await app.list('/sessions')).toHaveLength(2);
  });

  test("copies the server's workspace, with modes, links as links and no pipe", async () => {
    const app = await start();
    const session = await app.session();
    const outside = folderIn(app);
    fs.mkdirSync(path.join(session.workdir, 'bin'));
    fs.writeFileSync(path.join(session.workdir, 'bin/run'), 'one', { mode: 0o755 });
    fs.symlinkSync('bin/run', path.join(session.workdir, 'near'));
    fs.symlinkSync(outside, path.join(session.workdir, 'far'));
    execFileSync('mkfifo', [path.join(session.workdir, 'pipe')]);
    const copy = await fork(app, session);
    session.write('bin/run', 'two');
    await app.ok('DELETE', session.path, undefined, 204);

    const inCopy = (name: string) => path.join(copy.workdir, name);
    expect(fs.readdirSync(copy.workdir).sort()).toEqual(['bin', 'far', 'near']);
    expect(fs.readFileSync(inCopy('near'), 'utf8')).toBe('one');
    expect(fs.statSync(inCopy('bin/run')).mode & 0o100).toBe(0o100);
    expect(fs.readlinkSync(inCopy('far'))).toBe(outside);
    expect(fs.existsSync(outside)).toBe(true);
  });

  test("shares a caller's folder, which outlives both sessions", async () => {
    const app = await start();
    const workdir = folderIn(app);
    const session = await app.session({ workdir });
    session.write('mine', '');
    const copy = await fork(app, session);
    expect(copy.workdir).toBe(workdir);
    for (const each of [session, copy]) await app.ok('DELETE', each.path, undefined, 204);
    expect(fs.readdirSync(workdir)).toEqual(['mine']);
  });

  test('is made once for one Idempotency-Key', async () => {
    const app = await start();
    const session = await app.session();
    const ask = () => session.post('/fork', {}, { headers: { 'idempotency-key': 'k' } });
    const [one, two] = await Promise.all([ask(), ask()]);
    expect(two.body.id).toBe(one.body.id);
    expect(fs.readdirSync(path.join(app.dataDir, 'workspaces'))).toHaveLength(2);
  });
});
