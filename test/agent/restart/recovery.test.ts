import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { start, startProcess } from '../../support/harness.ts';
import { textOf } from '../../support/prompt.ts';
import { bash } from '../../support/tools.ts';

const resultsIn = (messages) => messages.flatMap(({ content }) => content).filter(({ type }) => type === 'tool_result');

describe('after a crash', () => {
  test('a finished call keeps its result, a running one is unknown, the rest are skipped, and none runs again', async () => {
    const app = await start();
    const session = await app.session();
    app.model.script({ tools: [app.hold.returns('kept'), app.hold.call(), app.hold.returns('never')] });
    const turn = await session.start();
    await app.hold.started(2);
    await app.crash();
    expect(await session.wait(turn)).toMatchObject({ status: 'interrupted', reason: 'server_restart' });
    expect(resultsIn(await session.list('/messages')).map(({ content }) => textOf(content))).toEqual([
      'kept',
      expect.stringContaining('outcome unknown'),
      expect.stringContaining('Skipped'),
    ]);
    expect(await session.run()).toMatchObject({ status: 'completed' });
    expect(textOf(app.model.last.last)).toContain('[Notice from the server');
    expect(app.hold.runs).toHaveLength(2);
  });

  test('steers are settled, and the queue runs without being asked, persisted steers first', async () => {
    const app = await start();
    const session = await app.session();
    await session.busy();
    await session.start('queued', { client_id: 'queued' });
    await session.start('needs its context', { client_id: 'with context', context: 'only in memory' });
    await session.note('forgotten');
    await session.note('kept', { persist: true, client_id: 'steer' });
    await session.note('pinned', { persist: true, expected_turn_id: (await session.get()).active_turn_id });
    await app.crash();
    await app.model.request(3);
    expect(app.model.requests.slice(1).map(({ last }) => last.at(-1).text)).toEqual(['kept', 'queued']);
    expect(await session.idle()).toMatchObject([
      { status: 'interrupted', reason: 'server_restart' },
      { client_id: 'queued', status: 'completed' },
      { client_id: 'with context', status: 'interrupted', reason: 'server_restart', started_at: null },
      { client_id: 'steer', status: 'completed' },
    ]);
    expect(await session.list('/steers')).toMatchObject([
      { status: 'dropped', reason: 'server_restart', text: null },
      { status: 'promoted', text: 'kept' },
      { status: 'dropped', reason: 'turn_ended' },
    ]);
  });

  test('a paused turn with a call that waited for approval is over, and the call never runs', async () => {
    const app = await start();
    const session = await app.session({ approval: ['hold'] });
    app.model.script({ tools: [{ ...app.hold.returns('ran'), id: 'call_1' }] });
    const turn = await session.run();
    await session.pause();
    await app.crash();
    expect(await session.wait(turn)).toMatchObject({ status: 'interrupted', waiting_for: [] });
    expect((await session.post('/tool_calls/call_1/approval', { approved: true })).status).toBe(409);
    expect(await session.run()).toMatchObject({ status: 'completed' });
    expect(app.hold.runs).toEqual([]);
  });

  test('a second crash changes nothing', async () => {
    const app = await start();
    const session = await app.session();
    await session.busy();
    await app.crash();
    const recovered = await session.get();
    await app.crash();
    expect(await session.get()).toEqual({ ...recovered, status: 'idle', active_turn_id: null });
  });

  test.for(['auto', 'off'])("a command's processes are dead too, with the sandbox %s", async (sandbox) => {
    const app = await startProcess({ MIDTURN_SANDBOX: sandbox });
    const session = await app.session();
    const fifo = path.join(session.workdir, 'fifo');
    execFileSync('mkfifo', [fifo]);
    app.model.script({ tools: [bash("exec > fifo; trap '' TERM HUP; sleep 600 & echo started; sleep 600")] });
    await session.start();
    const pipe = fs.createReadStream(fifo, 'utf8');
    expect(await once(pipe, 'data')).toEqual(['started\n']);
    // A pipe ends only when every process that could write to it has.
    await Promise.all([once(pipe, 'end'), app.kill()]);
  });
});
