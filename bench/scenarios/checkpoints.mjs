// What checkpoints cost in time and on disk, in a large workdir.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { compare, timed } from '../measure.mjs';

const STEPS = 20;

/** Source files of about 2 KB, each unlike the others, 50 to a folder. */
function makeFiles(workdir, count) {
  for (let i = 0; i < count; i++) {
    const folder = path.join(workdir, `part-${Math.floor(i / 1000)}`, `folder-${Math.floor(i / 50)}`);
    if (i % 50 === 0) fs.mkdirSync(folder, { recursive: true });
    const lines = Array.from({ length: 60 }, (_, line) => `export const value${line} = ${i * line};\n`);
    fs.writeFileSync(path.join(folder, `file-${i}.js`), lines.join(''));
  }
}

const megabytesIn = (folder) => Number.parseInt(execFileSync('du', ['-sk', folder]), 10) / 1024;

async function* measure(server, scratch, count) {
  const [workdir, gitDir, files] = [`${scratch}/work`, `${scratch}/git`, `${count.toLocaleString('en')} files`];
  makeFiles(workdir, count);
  // A file that is under 2 s old is read again at the next look.
  await sleep(2000);
  await server.start();
  const session = async (checkpoints) => (await server.call('/sessions', { workdir, checkpoints })).id;
  const [on, off] = [await session(true), await session(false)];
  async function turn(id, command, steps = 1) {
    let left = steps;
    server.model.plan = () => ({ deltas: 1, command: left-- > 0 ? command : undefined });
    return (await server.turn(id)).whole;
  }
  /** From the model's second request to its last, which leaves out the look at every file. */
  async function step(id) {
    const times = [];
    server.model.plan = () => ({ deltas: 1, command: times.push(performance.now()) <= STEPS && 'echo more >> notes' });
    await server.turn(id);
    return (times.at(-1) - times[1]) / (STEPS - 1);
  }
  const git = (...values) => execFileSync('git', ['--git-dir', gitDir, '--work-tree', workdir, ...values]);
  const inMs = (name, value, more) => ({ name: `${name}, ${files}`, unit: 'ms', value, ...more });

  await turn(off, 'true');
  git('init', '-q');
  const base = await timed(() => git('add', '-A'));
  yield inMs('First turn with a command', await turn(on, 'true'), { base, of: '`git add -A`', most: 1 });
  const [stored, own] = [megabytesIn(`${server.dataDir}/checkpoints`), megabytesIn(workdir)];
  yield { name: `Checkpoints on disk, ${files}`, unit: 'MB', value: stored, base: own, of: 'the workdir', most: 1 };
  const [later, again] = await compare(
    3,
    () => turn(on, 'true'),
    () => timed(() => git('add', '-A')),
  );
  yield inMs('A later turn with a command', later, { base: again, of: '`git add -A`' });
  const [value, without] = await compare(
    3,
    () => step(on),
    () => step(off),
  );
  yield inMs('A step that writes', value, { base: without, of: 'checkpoints off', most: 1.5 });

  await turn(on, "sed -i 's/value30 /changed /' part-0/*/*");
  const turn_id = (await server.call(`/sessions/${on}/turns`)).data.at(-1).id;
  // The first read starts the worker that makes diffs.
  await server.text(`/sessions/${on}/diff?path=notes`);
  for (const [name, route, body] of [
    ['A list', `changes?turn_id=${turn_id}`],
    ['A diff', `diff?turn_id=${turn_id}`],
    ['A rewind', 'rewinds', { turn_id }],
  ]) {
    const began = performance.now();
    const text = await server.text(`/sessions/${on}/${route}`, body);
    if (new Set(text.match(/file-\d+/g)).size !== 1000) throw new Error(`${name} did not have 1,000 files.`);
    yield inMs(`${name} of 1,000 changes`, performance.now() - began);
  }
}

export default async function* ({ make }) {
  for (const count of [20_000, 200_000]) {
    const [server, scratch] = [make('midturn'), fs.mkdtempSync(path.join(os.tmpdir(), 'midturn-bench-'))];
    try {
      yield* measure(server, scratch, count);
    } finally {
      await server.remove();
      fs.rmSync(scratch, { recursive: true });
    }
  }
}
