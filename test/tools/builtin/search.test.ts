import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { launch } from '../../../src/exec/launcher/launch.ts';
import { findSandbox } from '../../../src/exec/sandbox/sandbox.ts';
import { searchTools } from '../../../src/tools/builtin/search.ts';
import { contextIn, folder, hasBubblewrap, setVariables } from '../fixtures/host.ts';

const NONE = /^no matches\n\[What git ignores.*`include_ignored`.*\]$/;
const REPOSITORY = { '.git/HEAD': 'x', '.gitignore': '.env\nbuild/\ndist\n' };

async function searching(mode, files, { at = '', data = '' } = {}) {
  const root = folder(files);
  const [workdir, own] = [root + at, { dataDir: data ? root + data : folder() }];
  const tools = searchTools(own, await findSandbox({ mode, ...own, readable: [] }));
  const [glob, grep] = tools.map((tool) => async (pattern, more = {}, context = contextIn(workdir)) => {
    const result = await tool.run({ pattern, ...more }, context);
    return String(result.content ?? result).replaceAll(`${workdir}/`, '');
  });
  return { glob, grep, workdir };
}

/** ripgrep gives the files in no order. */
const sorted = async (result) => (await result).split('\n').sort();

describe.for(['off', 'required'])('with the sandbox %s', (mode) => {
  const it = test.skipIf(mode === 'required' && !hasBubblewrap);

  it('grep gives each matching line with its file and number, whatever the BOM and the line ends', async () => {
    const utf16 = Buffer.from('\ufeffx1 é\r\n', 'utf16le');
    const files = { le: utf16, be: Buffer.from(utf16).swap16(), bom: '\ufeffx2 é', '.github/a': 'no\r\n\r\nx3 é\r\n' };
    const { grep } = await searching(mode, files);
    expect(await sorted(grep('^x\\d é$'))).toEqual(['.github/a:3:x3 é', 'be:1:x1 é', 'bom:1:x2 é', 'le:1:x1 é']);
    expect(await grep('(?i)(?<=X)[[:digit:]]', { path: 'bom' })).toBe('bom:1:x2 é');
    expect(await grep('^x', { path: 'le' })).toBe('le:1:x1 é');
  });

  it('grep answers a pattern that would backtrack for ever', async () => {
    const { grep } = await searching(mode, { a: `${'a'.repeat(100)}!\naa` });
    expect(await grep('^(a+)+$')).toBe('a:2:aa');
  });

  it('a pattern is never taken for an option or a command', async () => {
    const { grep } = await searching(mode, { a: "--pre=sh\n=b\n'$(c)" });
    expect([await grep('--pre=sh'), await grep('=b'), await grep("'\\$\\(c")]).toEqual([
      'a:1:--pre=sh',
      'a:2:=b',
      "a:3:'$(c)",
    ]);
  });

  it('what git ignores, .git and node_modules are left out until they are named or asked for', async () => {
    const skipped = ['.env', '.git/a', 'build/a', 'dist/a', 'in/node_modules/p/a'];
    const files = { ...REPOSITORY, ...Object.fromEntries(skipped.map((name) => [name, 'needle'])) };
    const { grep, glob } = await searching(mode, files);
    expect(await grep('needle')).toMatch(NONE);
    expect(await glob('**')).toBe('.gitignore');
    expect(await glob('**/*.env')).toMatch(NONE);
    for (const name of skipped) {
      expect(await grep('needle', { path: name.replace(/\/a$/, '') })).toBe(`${name}:1:needle`);
    }
    expect([await glob('dist/*'), await glob('in/node_modules/**')]).toEqual(['dist/a', 'in/node_modules/p/a']);
    expect(await sorted(grep('needle', { include_ignored: true }))).toEqual(skipped.map((name) => `${name}:1:needle`));
  });

  it('an ignored file stays out when the named folder has others, however deep', async () => {
    const { glob } = await searching(mode, { ...REPOSITORY, 'app/.env': '', 'app/src/a': '' });
    expect(await glob('app/*.env')).toMatch(NONE);
  });

  it("the rules of a repository around a workdir hold, unless it is one of the server's workspaces", async () => {
    const files = { ...REPOSITORY, '.git/info/exclude': 'b', 'data/w/.env': '', 'data/w/a': '', 'data/w/b': '' };
    expect(await (await searching(mode, files, { at: '/data/w' })).glob('*')).toBe('a');
    const managed = await searching(mode, files, { at: '/data/w', data: '/data' });
    expect(await sorted(managed.glob('*'))).toEqual(['.env', 'a', 'b']);
  });

  it('the rules of a repository that was cloned into a workspace hold', async () => {
    const cloned = { 'data/w/repo/.git/HEAD': '', 'data/w/repo/.gitignore': '.env', 'data/w/repo/.env': 'needle' };
    const files = { '.git/HEAD': '', '.gitignore': 'a', ...cloned, 'data/w/repo/a': 'needle', 'data/w/a': 'needle' };
    const { grep } = await searching(mode, files, { at: '/data/w', data: '/data' });
    expect(await sorted(grep('needle'))).toEqual(['a:1:needle', 'repo/a:1:needle']);
  });

  it('the rules hold in a named folder that is not itself ignored, even if they leave nothing', async () => {
    const files = { 'conf/.env': 'needle', 'logs/a': 'needle', 'logs/.gitkeep': '' };
    const { grep } = await searching(mode, { ...REPOSITORY, '.gitignore': '.env\nlogs/*\n!logs/.gitkeep', ...files });
    for (const path of ['conf', 'logs']) expect(await grep('needle', { path })).toMatch(NONE);
    expect(await grep('needle', { path: 'logs', include_ignored: true })).toBe('logs/a:1:needle');
  });

  it('all of an ignored folder is searched when it is named, unless it is a repository', async () => {
    const cloned = { 'dist/.git/HEAD': '', 'dist/.gitignore': '.env', 'dist/.env': 'needle' };
    const files = { ...REPOSITORY, 'build/.gitignore': '*', 'build/in/a': 'needle', ...cloned };
    const { grep } = await searching(mode, files);
    for (const path of ['build', 'build/in']) expect(await grep('needle', { path })).toBe('build/in/a:1:needle');
    expect(await grep('needle', { path: 'dist' })).toMatch(NONE);
  });

  it('grep says why a line end in a pattern finds nothing', async () => {
    const { grep } = await searching(mode, { a: 'one\r\ntwo\\n\n' });
    for (const pattern of ['one\\r\\ntwo', 'one\r\ntwo']) expect(await grep(pattern)).toContain('match no line end');
    for (const pattern of ['t[^\\n]+', 'two\\\\n']) expect(await grep(pattern)).toBe('a:2:two\\n');
  });

  it('glob finds a file by its exact path, even an ignored one, and says how to escape a bracket', async () => {
    const { glob, workdir } = await searching(mode, { ...REPOSITORY, '.env': '', 'app/[id]/page.tsx': '' });
    for (const name of ['.env', 'app/[id]/page.tsx']) expect(await glob(name)).toBe(name);
    expect(await glob('app/[id]/*.tsx')).toContain('write \\[id\\]');
    fs.symlinkSync(folder({ a: '' }), `${workdir}/[out]`);
    expect(await glob('[out]/a')).toMatch(/^no matches/);
  });

  it('glob refuses the syntax that it lacks', async () => {
    const { glob } = await searching(mode, { 'a (1).ts': '' });
    for (const pattern of ['*.+(ts|js)', '!(a).ts', '*.?(t|j)s', 'a{1..3}']) {
      await expect(glob(pattern)).rejects.toThrow('not supported');
    }
    expect(await glob('*(1).ts')).toBe('a (1).ts');
  });

  it("in a worktree, the repository's info/exclude holds", async () => {
    const files = { 'repo/.git/info/exclude': 'b', 'repo/.git/worktrees/w/commondir': '../..\n', 'w/a': '', 'w/b': '' };
    const { glob, workdir } = await searching(mode, files, { at: '/w' });
    const gitDir = workdir.replace(/w$/, 'repo/.git/worktrees/w');
    fs.writeFileSync(`${workdir}/.git`, `gitdir: ${gitDir}\n`);
    expect(await glob('*', {}, contextIn(workdir, { gitDir }))).toBe('a');
  });

  it("neither ripgrep's config, its ignore files nor an rg on PATH has a say", async () => {
    const settings = folder({ rg: '#!/bin/sh\necho planted', config: '--invert-match' });
    const { grep } = await searching(mode, { a: 'needle', '.ignore': 'a', '.rgignore': 'a' });
    setVariables({ PATH: settings, RIPGREP_CONFIG_PATH: `${settings}/config` });
    expect(await grep('needle')).toBe('a:1:needle');
  });

  it('grep reports a match in a file with a NUL, and shows it when the file is named', async () => {
    const { grep } = await searching(mode, { a: 'one\0\nneedle\n' });
    expect(await grep('needle')).toMatch(/^a: binary file matches.*\n\[.*give it as `path`\.\]$/);
    expect(await grep('needle', { path: 'a' })).toBe('a:2:needle');
  });

  it('grep cuts a long line and a flood of matches, and says so', async () => {
    const { grep } = await searching(mode, { a: `${'x'.repeat(3e6)}long`, b: 'needle\n'.repeat(100_000) });
    expect(await grep('long')).toMatch(/^a:1:x{2000} \[\.\.\. cut.* column 3000001\]\n\[.*`start_column`/);
    expect(await grep('needle')).toMatch(/^(b:\d+:needle\n)+\[The search stopped at its limit of 102400 char.*\]$/);
  });

  it('a search says what is wrong with a pattern or a path', async () => {
    const { grep, glob } = await searching(mode, { a: '' });
    await expect(grep('(')).rejects.toThrow(/^grep: .*unclosed group/s);
    expect(await grep('')).toContain('pattern must NOT have fewer than 1');
    await expect(grep('a', { path: 'nothing' })).rejects.toThrow('grep: nothing does not exist');
    await expect(glob('{a,b')).rejects.toThrow(/^glob: .*unclosed/s);
    for (const pattern of ['/etc/*', '../*', '{..,a}/*']) await expect(glob(pattern)).rejects.toThrow('be relative');
  });

  it('a folder that cannot be read is named beside the matches', async ({ skip }) => {
    skip(mode === 'off' && process.getuid() === 0, 'root reads anything');
    const { grep, glob, workdir } = await searching(mode, { a: 'needle' });
    fs.mkdirSync(`${workdir}/closed`, 0);
    expect(await grep('needle')).toMatch(/^a:1:needle\n\[Not searched: closed: Permission denied/);
    expect(await glob('**')).toMatch(/^a\n\[Not searched: closed: Permission denied/);
  });

  it('glob matches from its path, and only ** crosses folders', async () => {
    const names = ['.a.ts', 'a,b.js', 'é.ts', 'in/[id].ts', 'in/b.js', 'in/deep/c\nd.ts'];
    const { glob } = await searching(mode, Object.fromEntries(names.map((name) => [name, ''])));
    expect(await sorted(glob('*.ts'))).toEqual(['.a.ts', 'é.ts']);
    expect([await glob('./?.ts'), await glob('a,*'), await glob('*/\\[id\\].*')]).toEqual(['é.ts', 'a,b.js', names[3]]);
    expect(await sorted(glob('**/[!.aé]*.{js,t{s,sx}}', { path: 'in' }))).toEqual(
      await sorted(names.slice(3).join('\n')),
    );
    expect(await glob('c*', { path: 'in' })).toMatch(NONE);
    expect(await glob('d.ts', { path: 'in/deep' })).toMatch(NONE);
  });

  it('glob gives the newest files first, and says when there are more', async () => {
    const names = Array.from({ length: 300 }, (_, i) => `${i}`);
    const { glob, workdir } = await searching(mode, Object.fromEntries(names.map((name) => [name, ''])));
    for (const name of names) fs.utimesSync(`${workdir}/${name}`, 0, Number(name));
    expect(await glob('[1-3]')).toBe('3\n2\n1');
    const more = expect.stringMatching(/^\[Only the newest 200 files/);
    expect((await glob('*')).split('\n')).toEqual([...names.slice(100).reverse(), more]);
  });
});

test.skipIf(!hasBubblewrap)('in the sandbox, an ignore file that leads out of the workdir is not read', async () => {
  const { glob, workdir } = await searching('required', { '.git/HEAD': '', a: '' });
  fs.symlinkSync(`${folder({ rules: 'a' })}/rules`, `${workdir}/.gitignore`);
  expect(await glob('*')).toBe('a');
});

describe('a search that never ends', () => {
  /** ripgrep waits for a writer when it opens a FIFO for its ignore rules. */
  async function endless() {
    const search = await searching('off', { '.git/HEAD': '', a: 'needle' });
    execFileSync('mkfifo', [`${search.workdir}/.gitignore`]);
    return search;
  }

  test("holds up no other session's, and ends when it is interrupted", async () => {
    const [slow, other] = [await endless(), await searching('off', { a: 'needle' })];
    const context = contextIn(slow.workdir);
    const held = Promise.allSettled(Array.from({ length: 40 }, () => slow.grep('needle', {}, context)));
    expect(await other.grep('needle')).toBe('a:1:needle');
    context.abort();
    expect((await held).map(({ status }) => status)).toEqual(Array(40).fill('rejected'));
    expect(await slow.grep('needle', { include_ignored: true })).toBe('a:1:needle');
  });

  test('is killed at its time limit, and says what to do', async () => {
    const { grep, workdir } = await endless();
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    onTestFinished(() => void vi.useRealTimers());
    const result = grep('needle');
    const writer = await fs.promises.open(`${workdir}/.gitignore`, 'w');
    onTestFinished(() => writer.close());
    // The launcher answers in order, so by then it has said that the search began.
    await launch({ argv: ['/bin/true'], cwd: '/', env: {} }, { output() {} });
    vi.advanceTimersByTime(30_000);
    await expect(result).rejects.toThrow('grep: The search stopped at its limit of 30 s. Give a narrower');
  });
});
