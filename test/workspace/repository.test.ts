import fs from 'node:fs';
import { describe, expect, test } from 'vitest';
import { expectProblem, start } from '../support/harness.ts';
import { resultsOf, textOf } from '../support/prompt.ts';
import { bash } from '../support/tools.ts';
import { shellIn } from '../tools/fixtures/git.ts';
import { folder, hasBubblewrap } from '../tools/fixtures/host.ts';

const write = (file_path: string) => ({ name: 'write', input: { file_path, content: 'true' } });
const REFUSED = 'is read-only, since it decides what git runs';

async function sessionIn(workdir: string | undefined, sandbox = 'off') {
  const app = await start({ sandbox });
  const session = await app.session({ workdir });
  const call = async (tool) => {
    app.model.script({ tools: [tool] });
    await session.run();
    return textOf(resultsOf(app.model.last).at(-1).content);
  };
  return { app, session, call };
}

function repository(setup = '') {
  const workdir = folder();
  shellIn(workdir)(`git init -q; ${setup}`);
  return workdir;
}

describe("in a caller's repository", () => {
  test('the file tools change nothing that git runs, however its path is spelled', async () => {
    const workdir = repository('ln -s .git/hooks alias; ln -s .git/hooks/new dangling; mkdir web');
    const { call } = await sessionIn(workdir);
    const names = ['hooks/a', 'config', 'config.worktree', 'commondir', 'modules/a/config', 'worktrees/a/commondir'];
    const spellings = ['alias/a', 'dangling', 'web/../.git//hooks/./a', `${workdir}/.git/hooks/a`, '.GIT/Hooks/a'];
    for (const file of [...names.map((name) => `.git/${name}`), ...spellings]) {
      expect(await call(write(file)), file).toContain(REFUSED);
    }
    const edit = { file_path: '.git/config', old_string: '[core]', new_string: '[alias]' };
    expect(await call({ name: 'edit', input: edit })).toContain(REFUSED);
    expect(await call({ name: 'read', input: { file_path: '.git/config' } })).toContain('[core]');
    for (const file of ['.git/info/attributes', '.github/config']) expect(await call(write(file))).toMatch(/^wrote/);
  });

  test('nor do the files routes', async () => {
    const workdir = repository();
    const { session } = await sessionIn(workdir);
    for (const [method, file] of [
      ['PUT', 'hooks/a'],
      ['PUT', 'commondir'],
      ['DELETE', 'config'],
    ]) {
      expect(expectProblem(await session.call(method, `/files/.git/${file}`), 409, 'file_conflict').detail).toContain(
        REFUSED,
      );
    }
    expect(fs.readdirSync(`${workdir}/.git`).filter((name) => name.startsWith('co'))).toEqual(['config']);
  });

  test('a .git that is a file cannot be replaced', async () => {
    const { call } = await sessionIn(folder({ '.git': 'gitdir: /nowhere' }));
    expect(await call(write('.git'))).toContain(REFUSED);
  });
});

test('a file tool does not start a .git that no command could then use', async () => {
  expect(await (await sessionIn(folder())).call(write('.git/HEAD'))).toContain('git init');
});

describe.for(['off', 'required'])('with the sandbox %s', (mode) => {
  const it = test.skipIf(mode === 'required' && !hasBubblewrap);

  it('a repository that the agent makes is its own, over a restart, until a new session is given it', async () => {
    const workdir = folder();
    const { app, call } = await sessionIn(workdir, mode);
    await call(bash('git init -q'));
    await app.restart();
    expect(await call(bash('git config a.b c && git config a.b'))).toBe('c\n');
    expect(await call(write('.git/hooks/a'))).toMatch(/^wrote/);
    await app.session({ workdir });
    expect(await call(write('.git/hooks/b'))).toContain(REFUSED);
  });

  it("one that the user puts in its place between commands is the user's", async () => {
    const workdir = folder();
    const { call } = await sessionIn(workdir, mode);
    await call(bash('git init -q'));
    shellIn(workdir)('git init -q new; rm -rf .git; mv new/.git .');
    await call(bash('true'));
    expect(await call(write('.git/hooks/a'))).toContain(REFUSED);
  });

  it('one in a workdir that the server made has no guard', async () => {
    const { session, call } = await sessionIn(undefined, mode);
    shellIn(session.workdir)('git init -q');
    expect(await call(bash('git config a.b c && git config a.b'))).toBe('c\n');
    expect(await call(write('.git/hooks/a'))).toMatch(/^wrote/);
  });
});
