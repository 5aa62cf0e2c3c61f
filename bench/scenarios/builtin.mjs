// Each built-in tool, in a small workdir and in one of 100,000 files. A call is timed from one request to the next.
import { execFile } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { promisify } from 'node:util';
import { rgPath } from '@vscode/ripgrep';
import { median, repeat, timed } from '../measure.mjs';

const ROUNDS = 7;
const FILES_PER_FOLDER = 100;
const SOURCE = 'export const value = compute(1, 2, 3);\n'.repeat(25);
const NOTES = 'The needle is here.\n';

const file_path = 'notes.md';

/** In this order, `write` replaces a file that the model has read, and restores it. `rg` is ripgrep's own way to do the same. */
const CALLS = [
  { name: 'bash', input: { command: 'echo hello' } },
  { name: 'read', input: { file_path } },
  { name: 'edit', input: { file_path, old_string: 'here', new_string: 'there' } },
  { name: 'write', input: { file_path, content: NOTES } },
  { name: 'grep', input: { pattern: 'needle' }, rg: ['--line-number', 'needle'] },
  { name: 'glob', input: { pattern: '**/*.md' }, rg: ['--files', '--glob=*.md'] },
  { name: 'glob', input: { pattern: '**/*.ts' }, rg: ['--files', '--glob=*.ts', '--sortr=modified'] },
];

function fill(workdir, count) {
  for (let i = 0; i < count; i++) {
    const folder = path.join(workdir, `src/${Math.floor(i / FILES_PER_FOLDER)}`);
    if (i % FILES_PER_FOLDER === 0) fs.mkdirSync(folder, { recursive: true });
    fs.writeFileSync(`${folder}/${i}.ts`, SOURCE);
  }
  fs.writeFileSync(path.join(workdir, file_path), NOTES);
  return workdir;
}

/** Runs a new session's turn that makes each call, and gives their milliseconds. */
async function timeCalls(server, workdir) {
  const arrivals = [];
  let last;
  server.model.plan = (body) => {
    const step = arrivals.push(performance.now()) - 1;
    last = body;
    return { deltas: 1, call: CALLS[step], callId: `toolu_${step}` };
  };
  await server.turn((await server.call('/sessions', { workdir })).id);
  const blocks = JSON.parse(last).messages.flatMap(({ content }) => content);
  const failed = blocks.find((block) => block.is_error || JSON.stringify(block).includes('no matches'));
  if (failed) throw new Error(`A call failed: ${JSON.stringify(failed)}`);
  return CALLS.map((_, step) => arrivals[step + 1] - arrivals[step]);
}

function timeRipgrep(cwd, args) {
  return timed(() => promisify(execFile)(rgPath, ['--no-config', ...args, '.'], { cwd, maxBuffer: 2 ** 26 }));
}

async function* figures(server, small, large) {
  // The three take turns, so that drift hits all alike. The first round warms up.
  const [, ...rounds] = await repeat(1 + ROUNDS, async () => ({
    small: await timeCalls(server, small),
    large: await timeCalls(server, large),
    ripgrep: await repeat(CALLS.length, (step) => CALLS[step].rg && timeRipgrep(large, CALLS[step].rg)),
  }));
  for (const [step, { name, input, rg }] of CALLS.entries()) {
    const ms = (kind) => median(rounds.map((round) => round[kind][step]));
    const row = {
      name: `\`${[name, input.pattern].join(' ').trim()}\` in 100,000 files`,
      unit: 'ms',
      value: ms('large'),
    };
    yield { ...row, base: ms('small'), of: 'in 100' };
    if (rg) yield { ...row, base: ms('ripgrep'), of: `rg ${rg.join(' ')}`, most: 2 };
  }
}

export default async function* ({ make }) {
  const server = make('midturn', { MIDTURN_SANDBOX: 'required' });
  const root = fs.mkdtempSync(path.join(os.tmpdir(), 'midturn-bench-'));
  try {
    const [small, large] = [fill(`${root}/small`, 100), fill(`${root}/large`, 100_000)];
    await server.start();
    yield* figures(server, small, large);
  } finally {
    fs.rmSync(root, { recursive: true });
  }
}
