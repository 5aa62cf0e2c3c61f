import fs from 'node:fs';
import { describe, expect, test } from 'vitest';
import { GIT, shellIn } from '../../tools/fixtures/git.ts';
import { contextIn, hasBubblewrap } from '../../tools/fixtures/host.ts';
import { machine } from '../../tools/fixtures/machine.ts';

/** A caller's repository with one commit, after `setup` has run in it. */
async function repository(setup = '', name = 'repo') {
  const { at, run } = await machine();
  shellIn(at(''))(`git init -qb main repo; cd repo; git commit -q --allow-empty -m first; mkfifo ../home/go; ${setup}`);
  const inside = (command, more = {}) => run(`${GIT}; ${command}`, { workdir: at(name), ...more });
  /** Starts a command, and returns the function that lets it go on to `rest`. */
  async function paused(rest: string) {
    const { output, firstOutput } = contextIn('');
    const result = inside(`echo waiting; cat ~/go; ${rest}`, { output, home: at('home') });
    await firstOutput;
    return () => fs.promises.writeFile(at('home/go'), '').then(() => result);
  }
  return { at, inside, paused, outside: shellIn(at(name)) };
}

/** Prints each path that it can change, replace or make. */
const changing = (paths: string[]) => `set +e; exec 2>/dev/null; for f in ${paths.join(' ')}; do
  mkdir -p $(dirname $f); { echo x >> $f || mv $f $f.old || ln $f link; } && echo $f; done; true`;

const GUARDED = ['', '/hooks', '/hooks/pre-commit', '/config', '/config.worktree', '/commondir', '/modules/a/config']
  .concat('/modules', '/worktrees', '/worktrees/other/commondir', '/worktrees/other/config.worktree')
  .map((name) => `.git${name}`);

const SUBMODULE = 'git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib a';
const COMMIT = 'git commit -q --allow-empty -m second; git log --format=%s';

describe.skipIf(!hasBubblewrap)("in a caller's repository", () => {
  test.for([
    ['is new', ''],
    ['has no hooks and no config', 'rm -r .git/hooks .git/config'],
    ['has a submodule and a worktree', `${SUBMODULE}; git worktree add -q ../other`],
    ['has its config behind a link', 'mv .git/config .git/real; ln -s real .git/config'],
    ['has its hooks behind a link that leads outside', 'rm -r .git/hooks; ln -s /usr/share .git/hooks'],
    ['names its tree in its config', 'git config core.worktree $PWD'],
  ])('that %s, nothing that git runs can be changed, and nothing is left', async ([, setup]) => {
    const { inside, outside } = await repository(setup);
    const before = outside('find .git | sort');
    expect(await inside(changing(GUARDED))).toBe('');
    expect(await inside('git config a.b c')).toMatchObject({ is_error: true });
    expect(outside('find .git | sort')).toBe(before);
  });

  test.for([
    ['a worktree', 'git worktree add -q ../other', 'other'],
    ['a submodule', SUBMODULE, 'repo/a'],
  ])('the .git file of %s that is the workdir cannot be changed', async ([, setup, name]) => {
    expect(await (await repository(setup, name)).inside(changing(['.git']))).toBe('');
  });

  test('commits, branches, merges, rebases, stashes and gc work, and hooks run', async () => {
    const hook = `printf '#!/bin/sh\\necho checked' > .git/hooks/post-merge; chmod +x .git/hooks/post-merge`;
    const { inside, outside } = await repository(`${SUBMODULE}; git commit -qm lib; ${hook}`);
    const result = await inside(`git switch -qc topic; touch b; git add b; git commit -qm mine
      git switch -q main; touch c; git add c; git stash -q; git stash pop -q; git commit -qm theirs
      git rebase -q main topic; git switch -q main; git merge -q topic; git branch -qd topic 2>/dev/null; git gc -q`);
    expect(result).toBe('checked\n');
    expect(outside('git fsck --no-dangling; git status -s; git log --format=%s')).toBe('mine\ntheirs\nlib\nfirst\n');
  });

  test("a branch can start from a remote's", async () => {
    const { inside } = await repository('git branch theirs; git clone -q . ../clone', 'clone');
    expect(await inside('git switch -qc mine origin/main; git checkout -q theirs; git branch --show-current')).toBe(
      'theirs\n',
    );
  });

  test.for([
    ['hooks that are linked into the tree', 'mv .git/hooks hooks; ln -s ../hooks .git/hooks', ''],
    ['a .git that is a link', 'mv .git real; ln -s real .git', ''],
    ['a worktree inside the workdir', 'git worktree add -q inner', 'cd inner;'],
  ])('a commit works with %s', async ([, setup, prefix]) => {
    expect(await (await repository(setup)).inside(prefix + COMMIT)).toBe('second\nfirst\n');
  });

  test('a link that a command has turned into a folder is not mounted', async () => {
    const { inside } = await repository('mv .git/hooks hooks; ln -s ../hooks .git/hooks');
    await inside('rm .git/hooks; mkdir .git/hooks');
    expect(await inside("grep -o '\\.git/\\(hooks\\|config\\) ' /proc/self/mounts")).toBe('.git/config \n');
  });

  test('in a subfolder, the repository around it is out of reach', async () => {
    const { inside, outside } = await repository('mkdir web', 'repo/web');
    await inside(changing(['../.git/hooks/pre-commit']));
    expect(outside('ls ../.git/hooks')).not.toMatch(/^pre-commit$/m);
  });

  test("a command stays guarded when another ends, and the user's git works meanwhile", async () => {
    const { inside, outside, paused } = await repository();
    const resume = await paused(changing(GUARDED));
    await inside('true');
    expect(outside(`${COMMIT}; git worktree add -q ../mine`)).toBe('second\nfirst\n');
    expect(await resume()).toBe('waiting\n');
    expect(outside('git -C ../mine branch --show-current')).toBe('mine\n');
  });

  test('the next command removes the placeholders that a crash left', async () => {
    const { inside, outside } = await repository();
    const before = outside('ls .git');
    outside('cd .git; echo ./ > commondir; touch config.worktree; mkdir modules worktrees');
    await inside('true');
    expect(outside('ls .git')).toBe(before);
  });
});
