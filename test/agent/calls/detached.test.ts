import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { gate } from '../../support/gate.ts';
import { start, startProcess } from '../../support/harness.ts';
import { background, firstResultOf, jobCall, noticesOf } from '../../support/jobs.ts';
import { assertExtends, textOf } from '../../support/prompt.ts';
import { bash } from '../../support/tools.ts';
import { hasBubblewrap, lifeline, WITH_LIFELINE } from '../../tools/fixtures/host.ts';

/** A session whose first turn has started a command, which goes on until the file `go` exists. */
async function setUp(app, ending = 'true') {
  const { hold, held, released } = await lifeline();
  const session = await app.session({ background_jobs: true, ...WITH_LIFELINE });
  const events = await session.events();
  const command = `${hold}; echo early; until [ -e go ]; do sleep 0.02; done; echo late; ${ending}`;
  app.model.script({ tools: [background(command)] });
  const turn = await session.run();
  await Promise.all([held, events.next('tool.output')]);
  return { session, events, turn, released, job: (await session.list('/jobs'))[0] };
}

describe('a command started in the background', () => {
  test('outlives its turn, starts no other, and is reported once in the next', async () => {
    const app = await start();
    const { session, events, turn, job } = await setUp(app, 'exit 3');
    expect([turn.reason, job.detached, job.status]).toEqual(['answered', true, 'running']);
    expect(firstResultOf(app.model.last)).toContain(job.id);
    expect(await app.gauge('running_jobs')).toBe(1);
    session.write('go', '');
    await events.next('job.ended');
    const after = events.events.slice(events.types.indexOf('turn.ended') + 1);
    expect(after.filter((event) => event.turn_id)).toEqual([]);
    expect([await app.gauge('running_jobs'), (await session.get()).status]).toEqual([0, 'idle']);

    await app.restart();
    const before = app.model.last;
    app.model.script({ tools: [jobCall('read', job.id)] });
    await session.run();
    assertExtends(before, app.model.last);
    expect(firstResultOf(app.model.last)).toMatch(/output:\nearly\nlate\n\[exit status 3\]$/);
    await session.run();
    expect(noticesOf(app.model.last)).toEqual([`${job.id} error`]);
  });

  test('outlives an interrupt and a redirect, but not kill_jobs', async () => {
    const { session, released } = await setUp(await start());
    await session.busy();
    await session.interrupt();
    const { turn } = await session.busy();
    await session.steer('no', { intent: 'redirect' });
    await session.wait(turn);
    expect(await session.list('/jobs')).toMatchObject([{ status: 'running' }]);
    await session.busy();
    await session.interrupt({ kill_jobs: true });
    await released;
    expect(await session.list('/jobs')).toMatchObject([{ status: 'killed' }]);
  });

  test('keeps its session in memory while others are evicted, and dies with it', async () => {
    const app = await start({ idleEvictMs: 5 });
    const { session, events, released } = await setUp(app);
    events.close();
    await app.session();
    await expect.poll(() => app.gauge('live_sessions')).toBe(1);
    expect(await app.gauge('running_jobs')).toBe(1);
    await session.ok('DELETE', '', undefined, 204);
    await released;
  });

  test.for([
    ['restart', 'killed'],
    ['crash', 'lost'],
  ])('dies at a %s, is %s from start-up on, and the model is told', async ([stop, status]) => {
    const app = await startProcess();
    const { session, released, job } = await setUp(app);
    await app[stop]();
    await released;
    expect(await session.list('/jobs')).toMatchObject([{ status }]);
    await session.run();
    expect(noticesOf(app.model.last)).toEqual([`${job.id} ${status}`]);
  });

  test("lets a viewer resume from a delta's id after a crash that loses both the reply and the job", async () => {
    const app = await startProcess();
    const { session, events } = await setUp(app);
    app.model.script({ text: ['Half', gate()] });
    await session.ok('POST', '/turns', { text: 'Go on' }, 202);
    const { $id } = await events.next('text.delta', ({ text }) => text === 'Half');
    await app.crash();
    const resumed = await session.events('', { headers: { 'last-event-id': $id } });
    await resumed.next('turn.ended');
    expect(resumed.types).toEqual(['message.discarded', 'job.ended', 'turn.ended']);
  });

  test('is lost to a fork, which shares the cache, and runs on in its own session', async () => {
    const app = await start();
    const { session, job } = await setUp(app);
    const before = app.model.last;
    const fork = app.wrap(await session.ok('POST', '/fork', {}, 201));
    await fork.run();
    assertExtends(before, app.model.last);
    expect(noticesOf(app.model.last)).toEqual([`${job.id} lost`]);
    expect(await session.list('/jobs')).toMatchObject([{ status: 'running' }]);
  });

  test('can be read in a fork from before the source read it', async () => {
    const app = await start();
    const { session, events, turn, job } = await setUp(app);
    session.write('go', '');
    await events.next('job.ended');
    const read = async (who) => {
      app.model.script({ tools: [jobCall('read', job.id)] });
      await who.run();
      return firstResultOf(app.model.last);
    };
    const inSource = await read(session);
    expect(await read(app.wrap(await session.ok('POST', '/fork', { turn_id: turn.id }, 201)))).toBe(inSource);
  });

  test('with bad input gets its error at once, and makes no job', async () => {
    const app = await start();
    const session = await app.session({ background_jobs: true });
    app.model.script({ tools: [background('true', { timeout_ms: 1e12 })] });
    await session.run();
    expect([firstResultOf(app.model.last), await session.list('/jobs')]).toEqual([
      expect.stringContaining('timeout_ms'),
      [],
    ]);
  });

  test('gets a clear error past the limit', async () => {
    const app = await start({ maxJobs: 1 });
    const { session, job } = await setUp(app);
    app.model.script({ tools: [background('touch ran')] });
    await session.run();
    expect(firstResultOf(app.model.last)).toMatch(new RegExp(`at most 1 jobs.*${job.id}`));
    expect(session.has('ran')).toBe(false);
  });

  test('ends at its own time-out, and its output is bounded', async () => {
    const app = await start();
    const session = await app.session({ background_jobs: true });
    app.model.script({ tools: [background('yes | head -c 1000000'), background('sleep 1000', { timeout_ms: 1 })] });
    await session.run();
    await session.event('job.ended', 2);
    const [flood, slow] = await Promise.all((await session.list('/jobs')).map(({ id }) => session.get(`/jobs/${id}`)));
    expect([flood.status, flood.output.length <= 50_000, flood.output.includes('of 1000000 characters cut')]).toEqual([
      'ok',
      true,
      true,
    ]);
    expect(slow).toMatchObject({ status: 'error', output: '[timed out after 1 ms]' });
  });

  test('is an error result, and does not run, in a session without background_jobs', async () => {
    const app = await start();
    const session = await app.session({ background_jobs: false });
    app.model.script({ tools: [background('touch ran')] });
    await session.run();
    expect(firstResultOf(app.model.last)).toContain('background jobs turned off');
    expect(await session.list('/tool_calls')).toMatchObject([{ outcome: 'error' }]);
    expect([session.has('ran'), await session.list('/jobs')]).toEqual([false, []]);
  });
});

test.skipIf(!hasBubblewrap)("a session's home is its own, is copied to a fork, and is deleted with it", async () => {
  const app = await start({ sandbox: 'required' });
  const [session, other] = [await app.session(), await app.session()];
  const said = async (who, command) => {
    app.model.script({ tools: [bash(command)] });
    await who.run();
    return textOf(app.model.last.last);
  };
  await said(session, 'git config --global user.name Kept');
  const fork = app.wrap(await session.ok('POST', '/fork', {}, 201));
  expect(await said(session, 'git config user.name; ls -A')).toBe('Kept\n');
  expect(await said(fork, 'git config user.name')).toBe('Kept\n');
  expect(await said(other, 'git config user.name')).not.toContain('Kept');
  await session.ok('DELETE', '', undefined, 204);
  expect(fs.readdirSync(path.join(app.dataDir, 'homes')).sort()).toEqual([other.id, fork.id].sort());
});
