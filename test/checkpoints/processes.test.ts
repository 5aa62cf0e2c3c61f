// The bundled server with its real workers, which are killed.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { eventually } from '../support/files.ts';
import { prepare, startProcess } from '../support/harness.ts';
import { firstResultOf } from '../support/jobs.ts';
import { nodeArguments } from '../support/own-programs.ts';
import { descendantsOf } from '../support/processes.ts';
import { helpersOf } from './rig.ts';

const onLinux = test.runIf(process.platform === 'linux');
const FILES = 500;

async function start() {
  const app = await startProcess();
  const workers = () =>
    descendantsOf(app.child.pid).flatMap(([pid, line]) => (line.includes('checkpoints.js') ? pid : []));
  return { app, workers, ...helpersOf(app, await app.session()) };
}

async function killAtChange(folder: string, pids: number[]): Promise<void> {
  const watcher = fs.watch(folder);
  onTestFinished(() => watcher.close());
  await once(watcher, 'change');
  for (const pid of pids) process.kill(pid, 'SIGKILL');
}

onLinux.for(['worker', 'server'])('a rewind is finished after a kill -9 of the %s in its middle', async (victim) => {
  const { app, session, sh, turn, workers, changes } = await start();
  sh(`touch {1..${FILES}}`);
  const { id: turn_id } = await turn('rm *');
  const killed = killAtChange(session.workdir, [...(victim === 'server' ? [app.child.pid] : []), ...workers()]);
  const rewind = () => session.post('/rewinds', { turn_id }, { headers: { 'idempotency-key': 'once' } });
  const first = rewind().catch(() => undefined);
  await killed;
  if (victim === 'server') await app.crash();
  await first;
  await eventually(() => fs.readdirSync(session.workdir).filter(Number).length).toBe(FILES);
  const { body } = await rewind();
  expect([body.restored.length, body.conflicts, await changes()]).toEqual([FILES, [], []]);
  expect(fs.readdirSync(session.workdir)).toHaveLength(FILES);
});

onLinux('a worker that is killed in a capture is replaced, and no change is lost', async () => {
  const { app, session, sh, workers, rewind } = await start();
  const { turn, finish } = await session.busy();
  sh(`touch {1..${FILES}}`);
  const killed = killAtChange(`${app.dataDir}/checkpoints/store-${session.id}`, workers());
  await Promise.all([finish(), killed]);
  sh('touch later');
  const { restored, conflicts } = await rewind(turn);
  expect([...restored, ...conflicts].filter(Number)).toHaveLength(FILES);
  expect([...restored, ...conflicts]).not.toContain('later');
});

onLinux("a killed server's workers exit, and what its call had changed is uncertain", async () => {
  const { app, session, sh, workers, changes } = await start();
  await session.busy();
  sh('touch a');
  const [worker] = workers();
  await app.crash();
  await eventually(() => fs.existsSync(`/proc/${worker}/exe`)).toBe(false);
  expect(await changes()).toEqual(['added? a']);
  sh('touch later');
  expect(await changes()).toEqual(['added? a']);
});

onLinux("in a fork, a sandboxed command that uses the source's path gets the fork's files", async ({ skip }) => {
  const { app, session, turn, sh } = await start();
  skip(!(await session.get()).sandboxed, 'there is no sandbox');
  await turn('echo source > a');
  const fork = helpersOf(app, app.wrap(await session.ok('POST', '/fork', {}, 201)));
  await fork.turn(`cd ${session.workdir} && cat a && echo fork > a`);
  expect(firstResultOf(app.model.last)).toContain('source');
  expect([sh('cat a'), fork.sh('cat a'), await fork.changes()]).toEqual(['source\n', 'fork\n', ['modified a']]);
});

test.for([
  ['takes a request from the server that started it', process.pid, true],
  ['writes nothing if that server has gone by then', process.ppid, false],
])('a new worker %s', async ([, serverPid, writes]) => {
  const { dir, dataDir } = await prepare();
  const given = [JSON.stringify({ root: dataDir, isShared: false }), String(serverPid)];
  const options = { serialization: 'advanced', stdio: ['ignore', 'ignore', 'ignore', 'ipc'] };
  const worker = spawn(process.execPath, [...nodeArguments('checkpoints'), ...given], options);
  const args = [{ session: 'ses_1', workdir: dir, isManaged: true }, 'turn_1'];
  worker.send({ id: 1, name: 'prepare', args });
  await once(
    worker.on('message', () => worker.disconnect()),
    'exit',
  );
  expect(fs.existsSync(dataDir)).toBe(writes);
});
