import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { launch } from '../../src/exec/launcher/launch.ts';
import { gate } from '../support/gate.ts';
import { folder, lifeline } from '../tools/fixtures/host.ts';

async function shell(script: string, { cwd = '/', onOutput = (_text: string) => {}, ...options } = {}) {
  let text = '';
  const output = (more: string) => {
    text += more;
    onOutput(text);
  };
  const argv = ['/bin/bash', '--norc', '-c', script];
  const ending = await launch({ argv, cwd, env: { PATH: process.env.PATH } }, { output, ...options });
  return { ...ending, text };
}

const launcherId = async () => Number((await shell('echo $PPID')).text);

test('programs are started by one other process, which has none of the variables of the server', async () => {
  const id = await launcherId();
  expect(id).not.toBe(process.pid);
  expect(await launcherId()).toBe(id);
  expect(fs.readFileSync(`/proc/${id}/environ`, 'utf8')).not.toMatch(/PATH|HOME/);
});

test('a launcher that dies takes its programs with it, fails their calls, and is started again', async () => {
  const [id, { hold, held, released }] = [await launcherId(), await lifeline()];
  const running = shell(`trap '' TERM HUP PIPE; ${hold}; sleep 1000 & sleep 1000`);
  await held;
  expect(id).toBeGreaterThan(1);
  process.kill(id, 'SIGKILL');
  await expect(running).rejects.toThrow('process that runs commands ended (SIGKILL)');
  await released;
  expect(await shell('echo again')).toMatchObject({ code: 0, text: 'again\n' });
});

test('a program that cannot start fails its own call alone', async () => {
  const id = await launcherId();
  await expect(shell('true', { cwd: '/dev/null' })).rejects.toThrow('ENOTDIR');
  await expect(shell('echo \0')).rejects.toThrow('null bytes');
  expect(await launcherId()).toBe(id);
});

test('a program that is aborted before it has started never gets its input', async () => {
  const [cwd, abort] = [folder(), new AbortController()];
  const result = shell('read -r && touch ran', { cwd, input: 'go\n', signal: abort.signal });
  abort.abort();
  expect(await result).toMatchObject({ stopped: 'aborted' });
  expect(fs.readdirSync(cwd)).toEqual([]);
});

test('programs that run on hold up no others, and each gets its own input and output', async () => {
  const abort = new AbortController();
  const began = Array.from({ length: 9 }, () => gate());
  const all = began.map(({ open }, i) =>
    shell('head -c 1; sleep 1000', { input: `${i}`, signal: abort.signal, onOutput: open }),
  );
  await Promise.all(began);
  abort.abort();
  expect((await Promise.all(all)).map(({ text }) => text).join('')).toBe('012345678');
});

test('a flood waits for a server that does not read, and none of it is lost', async () => {
  const cwd = folder();
  execFileSync('mkfifo', [`${cwd}/said`]);
  let status: string | undefined;
  // Reading the FIFO blocks this process until the first flood has given up.
  const onOutput = () => (status ??= fs.readFileSync(`${cwd}/said`, 'utf8'));
  const script = 'echo began; timeout 1 head -c 20000000 /dev/zero; echo $? > said; seq 100000';
  const { text } = await shell(script, { cwd, onOutput });
  expect(status).toBe('124\n');
  expect(text.slice(text.lastIndexOf('\0') + 1) === String(execFileSync('seq', ['100000']))).toBe(true);
});

test('output that is costly to take lets the event loop run between its slices', async () => {
  const order: string[] = [];
  const onOutput = () => {
    order.push('slice');
    setImmediate(() => order.push('other work'));
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 3);
  };
  const { text } = await shell('head -c 800000 /dev/zero', { onOutput });
  expect(text).toHaveLength(800_000);
  expect(order.length).toBeGreaterThan(40);
  expect(order.join()).not.toContain('slice,slice');
});

test('a program does not start in a folder that has become a link', async () => {
  const link = `${folder({})}/link`;
  fs.symlinkSync('/', link);
  await expect(shell('true', { cwd: link })).rejects.toThrow('replaced by a symlink');
});
