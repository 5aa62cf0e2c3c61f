import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { launch } from '../../src/exec/launcher/launch.ts';
import { ownProgram } from '../../src/exec/programs.ts';
import { recordWorkdir } from '../../src/exec/sandbox/workdirs.ts';
import { fileTools } from '../../src/tools/builtin/files.ts';
import { sieveFor } from '../../src/tools/builtin/search/sieve.ts';
import { contextIn, folder, lifeline, setVariables } from './fixtures/host.ts';

/** `PATH` has only these programs, so that it does not matter whether the machine has ripgrep. */
async function searching(files, programs = {}) {
  const [workdir, dataDir, bin] = [folder(files), folder(), folder(programs)];
  setVariables({ PATH: bin });
  const tools = await fileTools({ dataDir, minFreeBytes: 0 });
  const tool = tools.find(({ name }) => name === 'grep');
  const grep = async (pattern, path?, context = contextIn(workdir)) =>
    String(await tool.run({ pattern, path }, context)).replaceAll(`${workdir}/`, '');
  return { grep, workdir, dataDir, bin };
}

/** A back-reference keeps it from the engine that needs no backtracking. */
const ENDLESS = '^(a+)+\\1$';

describe('grep without ripgrep', () => {
  test('gives each matching line with its file and number, and leaves out binaries, .git and node_modules', async () => {
    const skipped = { '.git/a': 'x1', 'in/node_modules/p/a': 'x2', binary: 'x3\n\0' };
    const { grep } = await searching({ a: 'x4\r\nno\n\nx5', 'in/.b': 'é\nx6\n', ...skipped });
    expect(await grep('^x\\d$')).toBe('a:1:x4\na:4:x5\nin/.b:2:x6');
    expect(await grep('x', 'in/node_modules')).toBe('in/node_modules/p/a:1:x2');
    expect(await grep('^$|é', '.')).toBe('a:3:\nin/.b:1:é');
    expect(await grep('.*6', 'in/.b')).toBe('in/.b:2:x6');
  });

  test('says what is wrong with a pattern or a path', async () => {
    const { grep } = await searching({});
    await expect(grep('(')).rejects.toThrow(/^grep: invalid regex.*Unterminated group/);
    await expect(grep('')).rejects.toThrow('grep: pattern is required');
    await expect(grep('a', 'nothing')).rejects.toThrow('grep: nothing does not exist');
  });

  test('counts lines through a large file, and shows a huge line once, around its match', async () => {
    const huge = `${'x'.repeat(3e6)}needle${'x'.repeat(3e6)}needle`;
    const { grep } = await searching({ a: `${'some words\n'.repeat(300_000)}needle\n${huge}\nneedle` });
    expect(await grep('needle')).toMatch(/^a:300001:needle\na:300002:…x{500}needlex{1494}…\na:300003:needle$/);
  });

  test('cuts a flood of matches, and says so', async () => {
    const { grep } = await searching({ a: 'needle\n'.repeat(100_000) });
    expect(await grep('needle')).toMatch(/^a:1:needle\n[\s\S]*\n\[output truncated at 102400 bytes\]$/);
  });

  test('answers a pattern that would backtrack for ever', async () => {
    const { grep } = await searching({ a: `${'a'.repeat(100)}!\naa` });
    expect(await grep('^(a+)+$')).toBe('a:2:aa');
  });

  test("endless searches hold up no other session's, and end when they are interrupted", async () => {
    const [slow, other] = [await searching({ a: `${'a'.repeat(100)}!` }), await searching({ a: 'needle' })];
    const context = contextIn(slow.workdir);
    const endless = Promise.allSettled(Array.from({ length: 6 }, () => slow.grep(ENDLESS, '.', context)));
    expect(await other.grep('needle')).toBe('a:1:needle');
    context.abort();
    expect((await endless).map(({ status }) => status)).toEqual(Array(6).fill('rejected'));
    expect(await slow.grep('b')).toBe('no matches');
  });
});

describe('grep with ripgrep', () => {
  const rg = (script) => ({ rg: `#!/bin/bash\n${script}` });

  test('passes the pattern and the real path, and no variable of the server', async () => {
    setVariables({ ANTHROPIC_API_KEY: 'secret' });
    const { grep, workdir } = await searching({ 'in/a': '' }, rg('echo "$ANTHROPIC_API_KEY$*"'));
    fs.symlinkSync('in', `${workdir}/link`);
    expect(await grep('-$(x)', 'link')).toBe('--no-config -n --no-heading --regexp=-$(x) -- in');
  });

  test('tells no match from a failure, and does without a script that has no ripgrep behind it', async () => {
    const ending = async (script) => (await searching({ a: 'x' }, rg(script))).grep('x');
    expect(await ending('exit 1')).toBe('no matches');
    await expect(ending('echo parse error >&2; exit 2')).rejects.toThrow('grep: parse error');
    expect(await ending('exit 127')).toBe('a:1:x');
  });

  test("does not run one that another session's command may have left", async () => {
    const { grep, dataDir, bin } = await searching({ a: 'x' }, rg('echo planted'));
    recordWorkdir(bin, { dataDir });
    expect(await grep('x')).toBe('a:1:x');
  });

  test('runs 32 searches at once in all, and the next when one of them ends', async () => {
    const log = `${folder({ log: '' })}/log`;
    const started = () => fs.readFileSync(log, 'utf8').split('\n').slice(0, -1);
    const { grep } = await searching({}, rg(`echo "$4" >> ${log}; [[ $4 = *next ]] || exec /bin/sleep 60`));
    const contexts = Array.from({ length: 8 }, () => contextIn(folder()));
    const held = Promise.allSettled(contexts.flatMap((context) => [1, 2, 3, 4].map(() => grep('held', '.', context))));
    await vi.waitFor(() => expect(started()).toHaveLength(32), 20_000);
    const next = grep('next');
    // Enough for it to have started, if nothing held it back.
    await launch({ argv: ['/bin/sleep', '0.2'], cwd: '/', env: {} }, { output() {} });
    expect(started()).toHaveLength(32);
    contexts[0].abort();
    await next;
    expect(started().slice(32)).toEqual(['--regexp=next']);
    for (const context of contexts) context.abort();
    await held;
  });

  test('kills a search at its time limit, and says what to do', async () => {
    const { hold, held, released } = await lifeline();
    const { grep } = await searching({}, rg(`${hold}; read -r -u 9`));
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    onTestFinished(() => void vi.useRealTimers());
    const result = grep('x');
    await held;
    // The launcher answers in order, so by then it has said that the search began.
    await launch({ argv: ['/bin/true'], cwd: '/', env: {} }, { output() {} });
    vi.advanceTimersByTime(30_000);
    await expect(result).rejects.toThrow('grep: timed out after 30s. Give a simpler pattern');
    await released;
  });
});

const passes = (pattern, line) => sieveFor(pattern).test(Buffer.from(line).toString('latin1'));

test.for([
  ['function \\w+\\(', 'a function', 'function b'],
  ['colou?r|(é+|y\\.)z*', 'col y', 'é'],
  ['(?!long)[Tt]\\d{2}', 'long', 'T'],
])('the sieve for %s drops "%s" and keeps "%s"', ([pattern, dropped, kept]) => {
  expect([passes(pattern, dropped), passes(pattern, kept)]).toEqual([false, true]);
});

test('the sieve drops no line that its pattern matches', () => {
  const joined = (parts, maxLength) => fc.array(fc.constantFrom(...parts), { maxLength }).map((all) => all.join(''));
  const syntax = [
    ...'aab1|()[]{},*+?.^$\\é🙂',
    '(?:',
    '(?!',
    '(?<n>',
    '\\k<n>',
    '\\x61',
    '\\u0061',
    '\\1',
    '\\w',
    '[a-c]',
    '[^a]',
    '{0}',
    '\\c',
  ];
  const property = fc.property(joined(syntax, 7), joined([...'aab1|{]\\cé🙂'], 5), (pattern, line) => {
    const matches = () => {
      try {
        return new RegExp(pattern).test(line);
      } catch {
        return false;
      }
    };
    return !matches() || passes(pattern, line);
  });
  fc.assert(property, { numRuns: 20_000 });
});

test('a search waits for a slow reader, even on a pipe that Node has made non-blocking', () => {
  const path = folder({ a: 'needle\n'.repeat(20_000) });
  const [node, ...args] = ownProgram('search');
  // bash reads a byte at a time, so the pipe fills.
  const script = '"$@" | { n=0; while read -r line; do ((++n)); done; echo $n; }';
  const argv = ['-c', script, 'bash', node, '--import', 'data:text/javascript,process.stdout', ...args];
  const input = `${JSON.stringify({ tool: 'grep', pattern: 'needle', path })}\n`;
  expect(execFileSync('bash', ['--norc', ...argv], { input, encoding: 'utf8' })).toBe('20000\n');
});
