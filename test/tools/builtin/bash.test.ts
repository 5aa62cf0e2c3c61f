import fs from 'node:fs';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { findSandbox } from '../../../src/exec/sandbox/sandbox.ts';
import { RESULT_BUDGET } from '../../../src/tools/budget.ts';
import { bashTool } from '../../../src/tools/builtin/bash.ts';
import { contextIn, folder, hasBubblewrap, lifeline, setVariables } from '../fixtures/host.ts';

const failure = (content) => ({ content, is_error: true });

/** On a busy machine, cleaning up may take longer than the usual grace. */
const PATIENT = { graceMs: 10_000 };

/** Waits in bash itself, on a FIFO that nobody writes, so that no child can miss a signal. */
const IDLE = 'mkfifo idle; echo began; while :; do read -r -t 0.05 <> idle; done';

async function shellIn(mode, options = {}) {
  const sandbox = await findSandbox({ mode, dataDir: folder(), readable: [] });
  const tool = bashTool({ sandbox, secrets: [], ...options });
  const context = contextIn(folder());
  return { tool, context, run: async (command, more = {}) => tool.run({ command, ...more }, context) };
}

describe.for(['off', 'required'])('with the sandbox %s', (mode) => {
  const it = test.skipIf(mode === 'required' && !hasBubblewrap);

  it('gives stdout and stderr in the order they were written, and nothing else', async () => {
    const { run, context } = await shellIn(mode);
    expect(await run('echo a; echo b >&2; echo c >/dev/stderr; echo d >/dev/stdout; pwd')).toBe(
      `a\nb\nc\nd\n${context.workdir}\n`,
    );
    expect(await run('true')).toBe('');
  });

  it('keeps the output of a command that fails, and adds its status', async () => {
    const { run } = await shellIn(mode);
    expect(await run('printf half; exit 3')).toEqual(failure('half\n[exit status 3]'));
    expect(await run('false')).toEqual(failure('[exit status 1]'));
    expect(await run('echo "open')).toEqual(failure(expect.stringContaining('unexpected EOF')));
    expect(await run('-x')).toEqual(failure(expect.stringContaining('-x: command not found')));
  });

  it('has no stdin, no other descriptor and no children but its own', async () => {
    const { run } = await shellIn(mode);
    expect(await run('cat; { : <&3; } 2>/dev/null || echo closed; true & wait; echo done')).toBe('closed\ndone\n');
  });

  it('streams output while the command runs, and joins a character that arrives in two pieces', async () => {
    const { run, context } = await shellIn(mode);
    const result = run("mkfifo go; printf 'a\\xf0\\x9f'; cat go; printf '\\x99\\x82'");
    await context.firstOutput;
    expect(context.chunks).toEqual(['a']);
    await fs.promises.writeFile(`${context.workdir}/go`, '');
    expect(await result).toBe('a🙂');
    expect(context.chunks.join('')).toBe('a🙂');
  });

  it('turns binary output into well-formed text', async () => {
    const { run } = await shellIn(mode);
    expect(await run("printf 'a\\xff\\0\\xed\\xa0\\x80b\\xf0'")).toBe('a\ufffd\0\ufffd\ufffd\ufffdb\ufffd');
  });

  it('keeps the head, the tail and the status of a flood within the budget', async () => {
    const { run } = await shellIn(mode);
    const { content } = await run('echo first; yes 🙂 | head -c 20000000; echo last; exit 1');
    expect(content).toMatch(/^first\n🙂[\s\S]*characters cut[\s\S]*🙂\nlast\n\[exit status 1\]$/);
    expect(content.length).toBeLessThanOrEqual(RESULT_BUDGET);
    expect(content.isWellFormed()).toBe(true);
  });

  it('runs a command that is longer than the kernel allows an argument to be', async () => {
    const { run, context } = await shellIn(mode);
    const text = `${'é $HOME \\ "\' '.repeat(20_000)}${`${'🙂'.repeat(140_000)}.`.repeat(2)}\n`;
    await run(`cat > big <<'END'\n${text}END`);
    expect(fs.readFileSync(`${context.workdir}/big`, 'utf8')).toBe(text);
  });

  it('kills what a command leaves behind, even if that ignores signals and holds the output open', async () => {
    const [{ run }, { hold, released }] = [await shellIn(mode), await lifeline()];
    expect(await run(`${hold}; trap '' TERM HUP; sleep 1000 & echo left`)).toBe('left\n');
    await released;
  });

  it('kills the whole group at a time-out, and keeps the output', async () => {
    const [{ run, context }, { hold, released }] = [await shellIn(mode), await lifeline()];
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    onTestFinished(() => void vi.useRealTimers());
    const result = run(`${hold}; sleep 1000 & echo began; wait`, { timeout_ms: 5000 });
    await context.firstOutput;
    vi.advanceTimersByTime(5000);
    expect(await result).toEqual(failure('began\n[timed out after 5000 ms]'));
    await released;
  });

  it('kills a command that ignores SIGTERM, and its children', async () => {
    const [{ run, context }, { hold, released }] = [await shellIn(mode), await lifeline()];
    const result = run(`${hold}; trap '' TERM; sleep 1000 & echo began; wait`);
    await context.firstOutput;
    context.abort();
    expect(await result).toEqual(failure('began\n[interrupted]'));
    await released;
  });

  it('sends a stopped command one SIGTERM, and reports the stop whatever its exit status', async () => {
    const { run, context } = await shellIn(mode, PATIENT);
    const result = run(`trap 'echo cleaning; /bin/echo cleaned; exit 0' TERM; ${IDLE}`);
    await context.firstOutput;
    context.abort();
    expect(await result).toEqual(failure('began\ncleaning\ncleaned\n[interrupted]'));
  });

  it.for([
    ['is stopped', 'echo began; wait'],
    ['has ended', 'true'],
  ])('lets a child that writes elsewhere clean up when its command %s', async ([, rest]) => {
    const [{ run, context }, { hold, released }] = [await shellIn(mode, PATIENT), await lifeline()];
    const child = `(${hold}; trap 'rm lock; exit' TERM; : > lock; ${IDLE}) >ready 2>&1`;
    const result = run(`mkfifo ready; ${child} & read -r < ready; ${rest}`);
    void context.firstOutput.then(context.abort);
    await Promise.all([result, released]);
    expect(fs.existsSync(`${context.workdir}/lock`)).toBe(false);
  });

  it('starts a command with no signal ignored', async () => {
    expect(await (await shellIn(mode)).run('grep SigIgn /proc/self/status')).toMatch(/^SigIgn:\s0+\n$/);
  });

  it('does not run a command whose turn was already interrupted', async () => {
    const { run, context } = await shellIn(mode);
    context.abort();
    expect(await run('touch ran')).toEqual(failure('[interrupted]'));
    expect(fs.readdirSync(context.workdir)).toEqual([]);
  });

  it('passes on allowed and listed variables, but no secret under any name', async () => {
    const secret = 'sk-test-0123456789';
    setVariables({ ANTHROPIC_BASE_URL: 'x', MIDTURN_PORT: '1', DATABASE_URL: 'x', BASH_ENV: 'x', LC_COPY: secret });
    setVariables({ HTTPS_PROXY: 'http://u:p@proxy.test', HTTP_PROXY: 'http://proxy.test', TZ: 'UTC' });
    setVariables({ LISTED: 'yes', HEADER: `Bearer ${secret}` });
    const { run } = await shellIn(mode, { secrets: [secret, 'b', ''], passed: ['LISTED', 'HEADER', 'MIDTURN_PORT'] });
    const lines = (await run('env')).split('\n');
    const wanted = ['LISTED=yes', 'TZ=UTC', 'HTTP_PROXY=http://proxy.test', `PATH=${process.env.PATH}`];
    expect(lines).toEqual(expect.arrayContaining(wanted));
    expect(lines.filter((line) => /^(ANTHROPIC|MIDTURN|DATABASE|BASH_ENV|HTTPS_PROXY)|sk-test/.test(line))).toEqual([]);
  });
});

test.skipIf(!hasBubblewrap)('in the sandbox, SIGTERM also reaches a process that has left the group', async () => {
  const { run, context } = await shellIn('required', PATIENT);
  const result = run(`setsid bash -c "trap 'echo cleaned; exit' TERM; ${IDLE}" & wait`);
  await context.firstOutput;
  context.abort();
  expect(await result).toEqual(failure('began\ncleaned\n[interrupted]'));
});

test('the call ends although a process that left the group still holds its output', async () => {
  const { run } = await shellIn('off');
  const pid = Number(await run('set -m; sleep 1000 & echo $!'));
  // Process 0 would be the test runner's own group.
  expect(pid).toBeGreaterThan(1);
  expect(process.kill(pid, 'SIGKILL')).toBe(true);
});

test("the user's .bashrc is not run", async () => {
  setVariables({ HOME: folder({ '.bashrc': 'echo from-bashrc' }) });
  expect(await (await shellIn('off')).run('echo hi')).toBe('hi\n');
});

test('a command that dies of a signal says which', async () => {
  expect(await (await shellIn('off')).run('kill -USR1 $$')).toEqual(failure('[killed by SIGUSR1]'));
});

test('bad input is refused with the name of its field, and null counts as absent', async () => {
  const { run } = await shellIn('off');
  expect(await run(7)).toEqual(failure(expect.stringContaining('command must be string')));
  await expect(run('echo a\0b')).rejects.toThrow('cannot hold a NUL');
  for (const timeout_ms of [0, 2 ** 31, '5'])
    expect(await run('true', { timeout_ms })).toEqual(failure(expect.stringContaining('timeout_ms')));
  expect(await run('echo ok', { timeout_ms: null })).toBe('ok\n');
});

test('without a sandbox, a session whose network is off runs nothing', async () => {
  const { tool, context } = await shellIn('off');
  await expect(tool.run({ command: 'touch ran' }, { ...context, network: false })).rejects.toThrow('needs a sandbox');
  expect(fs.readdirSync(context.workdir)).toEqual([]);
});

test('a workdir that is gone, or has become a symlink, is refused', async () => {
  const { run, context } = await shellIn('off');
  fs.rmdirSync(context.workdir);
  await expect(run('true')).rejects.toThrow('has been removed');
  fs.symlinkSync(folder(), context.workdir);
  await expect(run('true')).rejects.toThrow('replaced by a symlink');
});
