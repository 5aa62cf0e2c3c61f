import fs from 'node:fs';
import os from 'node:os';
import { describe, expect, test } from 'vitest';
import { EXCESSES, limitsOf } from '../../src/exec/limits.ts';
import { findSandbox } from '../../src/exec/sandbox/sandbox.ts';
import { bashTool } from '../../src/tools/builtin/bash.ts';
import { contextIn, folder, hasBubblewrap, setVariables } from '../tools/fixtures/host.ts';

const MIB = 2 ** 20;
const LIMITS = { memoryBytes: 100 * MIB, processes: 40 };

/** Ends only when it is killed. */
const IDLE = 'sleep 1000';
/** dd fills its buffer, and then waits for a reader that never reads. */
const hog = (mib: number) => `dd if=/dev/zero bs=${mib}M count=1 2>/dev/null | ${IDLE}`;

const killedFor = (excess) => ({ content: expect.stringContaining(`[${EXCESSES[excess]}]`), is_error: true });

async function shellIn(mode) {
  const sandbox = await findSandbox({ mode, dataDir: folder(), readable: [], tmpfsBytes: LIMITS.memoryBytes });
  const tool = bashTool({ sandbox, secrets: [], limits: LIMITS });
  return (command, context = contextIn(folder())) => tool.run({ command }, context);
}

test("a command may take half of the machine's memory, unless a setting says otherwise", () => {
  expect(limitsOf({ commandProcesses: 20 }).memoryBytes).toBeLessThanOrEqual(os.totalmem() / 2);
  expect(limitsOf({ commandMemoryBytes: MIB, commandProcesses: 20 })).toEqual({ memoryBytes: MIB, processes: 20 });
});

describe.skipIf(process.platform !== 'linux').for(['off', 'required'])('with the sandbox %s', (mode) => {
  const it = test.skipIf(mode === 'required' && !hasBubblewrap);

  it.for([
    ['one process', hog(120)],
    ['several that each fit', `for i in 1 2 3 4; do ${hog(30)} & done; wait`],
    ['orphans', `for i in 1 2 3 4; do (${hog(30)} &); done; ${IDLE}`],
    ['a process that has left the group', `setsid -w bash -c '${hog(120)}'`],
  ])('a command is killed for the memory of %s, and keeps its output', async ([, command]) => {
    const result = await (await shellIn(mode))(`echo began; ${command}`);
    expect(result).toEqual(killedFor('memory'));
    expect(result.content).toMatch(/^began\n/);
  });

  it('pages that processes share count once, and the excess of another command not at all', async () => {
    const run = await shellIn(mode);
    const context = contextIn(folder());
    const sharing = `mkfifo idle; printf -v kept '%20000000s' ''; for i in {1..12}; do read <> idle & done; echo forked; wait`;
    const honest = run(sharing, context);
    await context.firstOutput;
    // Each of these ends at a poll, which measures the first command too.
    for (let i = 0; i < 3; i++) expect(await run(hog(120))).toEqual(killedFor('memory'));
    context.abort();
    expect((await honest).content).toBe('forked\n[interrupted]');
  });

  it.for([
    ['processes', `for i in {1..50}; do ${IDLE} & done; wait`],
    ['threads', `${process.execPath} --v8-pool-size=50 -e 'setInterval(() => {}, 1000)'`],
  ])('a command is killed for too many %s', async ([, command]) => {
    expect(await (await shellIn(mode))(command)).toEqual(killedFor('processes'));
  });

  it('address space that is only reserved, as for WebAssembly, does not count', async () => {
    const script = 'new WebAssembly.Memory({ initial: 16384 }).buffer.byteLength';
    expect(await (await shellIn(mode))(`${process.execPath} -p '${script}'`)).toBe(`${2 ** 30}\n`);
  });

  it('a command has less claim than the server to the CPU, and to memory that runs out', async () => {
    const run = await shellIn(mode);
    expect(await run('nice; cat /proc/self/oom_score_adj')).toBe(`${Math.min(19, os.getPriority() + 10)}\n500\n`);
  });

  it.skipIf(!fs.existsSync('/proc/self/autogroup'))("a lasting command's autogroup is lowered too", async () => {
    const run = await shellIn(mode);
    expect(await run(`until grep -o 'nice 10' /proc/self/autogroup; do :; done`)).toBe('nice 10\n');
  });
});

describe.skipIf(!hasBubblewrap)("the sandbox's folders in memory", () => {
  test('each has a size, and /dev takes no files', async () => {
    const home = folder();
    setVariables({ HOME: home });
    const run = await shellIn('required');
    expect(await run(`df -m --output=size /tmp /dev/shm ${home} | tail -n 3 | xargs`)).toBe('100 100 100\n');
    expect((await run('echo > /dev/null && touch /dev/file')).content).toContain('Read-only file system');
  });

  test("their files count with the command's processes", async () => {
    const fill = 'for at in /tmp /dev/shm; do head -c 40M /dev/zero > $at/file; done';
    expect(await (await shellIn('required'))(`${fill}; ${hog(40)}`)).toEqual(killedFor('memory'));
  });

  test('they count with a bubblewrap that cannot size them too', async () => {
    const old = `#!/bin/bash\n[[ " $* " != *" --size "* ]] && PATH='${process.env.PATH}' exec bwrap "$@"`;
    setVariables({ PATH: `${folder({ bwrap: old })}:${process.env.PATH}` });
    const run = await shellIn('required');
    expect(await run(`head -c 120M /dev/zero > /tmp/file && ${IDLE}`)).toEqual(killedFor('memory'));
  });
});
