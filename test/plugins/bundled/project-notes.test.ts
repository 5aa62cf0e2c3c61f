import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { beforeEach, expect, it } from 'vitest';
import { projectNotes } from '../../../src/plugins/bundled/project-notes.ts';
import { start } from '../../support/harness.ts';

const NOTES = 'Use pnpm.\nÜbrigens: 不要 🙂';

let workdir: string;
let file: string;
const read = (from = workdir) => projectNotes.hooks.pre_llm_call({ workdir: from });

beforeEach(() => {
  const dir = fs.mkdtempSync(path.join(os.tmpdir(), 'midturn-notes-'));
  workdir = path.join(dir, 'work');
  file = path.join(workdir, 'AGENTS.md');
  fs.mkdirSync(workdir);
  return () => fs.rmSync(dir, { recursive: true });
});

it('adds nothing for a missing or blank file', async () => {
  expect(await read()).toBeUndefined();
  fs.writeFileSync(file, '\ufeff\r\n');
  expect(await read()).toBeUndefined();
});

it.each([
  ['UTF-8', Buffer.from(NOTES)],
  ['UTF-8 with a BOM and CRLF', Buffer.from(`\ufeff${NOTES.replace('\n', '\r\n')}`)],
  ['UTF-16LE', Buffer.from(`\ufeff${NOTES}`, 'utf16le')],
  ['UTF-16BE', Buffer.from(`\ufeff${NOTES}`, 'utf16le').swap16()],
])('reads %s', async (_, bytes) => {
  fs.writeFileSync(file, bytes);
  expect(await read()).toBe(`AGENTS.md in the working directory says:\n\n${NOTES}`);
});

it('follows a link inside the workdir, and a link to the workdir', async () => {
  fs.writeFileSync(path.join(workdir, 'CONTRIBUTING.md'), NOTES);
  fs.symlinkSync('CONTRIBUTING.md', file);
  fs.symlinkSync(workdir, `${workdir}-link`);
  expect(await read(`${workdir}-link`)).toContain(NOTES);
});

it('does not follow a link out, even to a name that begins like the workdir', async () => {
  fs.writeFileSync(`${workdir}-secrets`, 'private');
  fs.symlinkSync('../work-secrets', file);
  await expect(read()).rejects.toThrow('outside the workdir');
});

it('does not wait for a FIFO', async () => {
  execFileSync('mkfifo', [file]);
  await expect(read()).rejects.toThrow('not a file');
});

it('reads only the head of a huge file, which is whole for longer than the turn will show', async () => {
  fs.writeFileSync(file, '字'.repeat(30_000));
  fs.truncateSync(file, 3 * 2 ** 30);
  expect(await read()).toMatch(/\n字{10001,29999}[^字]?$/);
});

it('shows the model the file as it is at each turn', async () => {
  const app = await start({ plugins: ['project-notes'] });
  const session = await app.session({ workdir });
  for (const rule of ['Use tabs.', 'Use spaces.']) {
    fs.writeFileSync(file, rule);
    await session.run();
    expect(app.model.last.raw.match(/Use (tabs|spaces)\./g)).toEqual([rule]);
  }
});
