import fs from 'node:fs';
import { describe, expect, test } from 'vitest';
import { findGitDir } from '../../../src/exec/sandbox/worktree.ts';
import { start } from '../../support/harness.ts';
import { resultsOf, textOf } from '../../support/prompt.ts';
import { bash } from '../../support/tools.ts';
import { GIT, shellIn } from '../../tools/fixtures/git.ts';
import { contextIn, folder, hasBubblewrap } from '../../tools/fixtures/host.ts';
import { machine } from '../../tools/fixtures/machine.ts';

const REPOSITORY = 'git init -qb main repo; git -C repo commit -q --allow-empty -m first; echo SECRET > repo/.env';
const PLAIN = `${REPOSITORY}; git -C repo worktree add -q ../feature; git -C repo worktree add -q ../other`;
const BARE = `${REPOSITORY}; git clone -q --bare repo bare`;
const GIT_DIR = 'repo/.git/worktrees/feature';

async function worktree(setup = PLAIN, name = 'feature') {
  const { at, dataDir, run, visibleText } = await machine();
  const outside = shellIn(at(''));
  outside(setup);
  const place = { workdir: at(name), gitDir: await findGitDir(at(name), { dataDir }) };
  const inside = (command, more = {}) => run(`${GIT}; ${command}`, { ...place, ...more });
  return { at, outside, inside, visibleText: () => visibleText(place) };
}

describe('finding the repository', () => {
  const forged = (at) => `mkdir -p ${at}/objects ${at}/worktrees/x; echo ../.. > ${at}/worktrees/x/commondir
    echo $PWD/feature/.git > ${at}/worktrees/x/gitdir; echo "gitdir: $PWD/${at}/worktrees/x" > feature/.git`;

  test("a worktree's is found", async () => {
    const root = folder();
    shellIn(root)(PLAIN);
    expect(await findGitDir(`${root}/feature`, { dataDir: `${root}/data` })).toBe(`${root}/${GIT_DIR}`);
  });

  test.for([
    ['is missing', 'rm feature/.git'],
    ['is a folder', 'rm feature/.git; git init -q feature'],
    ['is a FIFO', 'rm feature/.git; mkfifo feature/.git'],
    ["is a link to another worktree's", 'ln -sf ../other/.git feature/.git'],
    ["is a copy of another worktree's", 'cp other/.git feature/.git'],
    ['is pointed back at only through a link', 'cp other/.git feature/.git; rm -r other; ln -s feature other'],
    ['names the repository itself', 'echo "gitdir: ../repo/.git" > feature/.git'],
    ['names what is no path', 'printf "gitdir: a\\0b" > feature/.git'],
    ['names a folder whose commondir leads elsewhere', `echo $PWD/other > ${GIT_DIR}/commondir`],
    ['names a repository in the workdir', forged('feature/fake')],
    ["names a repository in the worktree's git folder", forged(GIT_DIR)],
    ['names a repository among the objects', forged('repo/.git/objects/fake')],
    ['names a repository in the data folder', forged('data/workspaces/a')],
    ['names a repository around the data folder', forged('.')],
  ])('there is none if .git %s', async ([, change]) => {
    const root = folder();
    shellIn(root)(`${PLAIN}; ${change}`);
    expect(await findGitDir(`${root}/feature`, { dataDir: `${root}/data` })).toBeNull();
  });
});

describe.skipIf(!hasBubblewrap)('in a sandboxed worktree', () => {
  const relative = `echo "gitdir: ../${GIT_DIR}" > feature/.git; echo ../../../../feature/.git > ${GIT_DIR}/gitdir`;

  test.for([
    ['a plain repository', PLAIN, 'feature'],
    ['packed refs', `${PLAIN}; git -C repo gc -q`, 'feature'],
    ['relative paths', `${PLAIN}; ${relative}`, 'feature'],
    ['a place in the main checkout', `${REPOSITORY}; git -C repo worktree add -q trees/feature`, 'repo/trees/feature'],
    ['a bare repository', `${BARE}; git -C bare worktree add -q ../feature`, 'feature'],
    ['a place in a bare repository', `${BARE}; git -C bare worktree add -q feature; cp repo/.env bare`, 'bare/feature'],
  ])('git works with %s, and the files around stay hidden', async ([, setup, name]) => {
    const { inside, outside, visibleText } = await worktree(setup, name);
    const result = await inside(`echo 1 > a; git status --short; git add a; git commit -qm second
      git branch kept; git branch gone; git update-ref -d refs/heads/gone
      echo 2 > a; git stash >/dev/null; git stash pop >/dev/null; git commit -qam third
      git switch -qc copy main; git cherry-pick kept >/dev/null; git switch -q feature; git log --format=%s`);
    expect(result).toBe('?? a\nthird\nsecond\nfirst\n');
    expect(outside(`cd ${name}; git fsck --no-dangling; git status -s; git log --format=%s kept`)).toBe(
      'second\nfirst\n',
    );
    expect(await visibleText()).not.toContain('SECRET');
  });

  test('hooks, config, and whatever leads to others can be neither changed, made nor moved', async () => {
    const { at, inside } = await worktree(`${PLAIN}; mkdir -p repo/.git/modules/a; touch repo/.git/modules/a/config`);
    const files = [
      ...['config', 'config.worktree', 'commondir', 'hooks/pre-commit', 'info/attributes', 'HEAD', 'index'],
      ...['config', 'commondir', 'hooks/pre-commit', 'packed-refs', 'modules/a/config'].map((name) => `.live/${name}`),
      ...[
        'packed-refs',
        'shallow',
        'modules/a/config',
        'modules/b/config',
        'objects/info/alternates',
        'worktrees/new/gitdir',
      ],
      ...['commondir', 'gitdir', 'config.worktree', 'modules/a/config'].map((name) => `worktrees/feature/${name}`),
      ...['commondir', 'config.worktree', 'HEAD'].map((name) => `worktrees/other/${name}`),
    ];
    const changed = await inside(`set +e; exec 2>/dev/null; git config a.b c && echo git config; cd ${at('repo/.git')}
      for f in ${files.join(' ')}; do mkdir -p $(dirname $f); { echo x >> $f || mv $f $f.old; } && echo $f; done
      for f in hooks worktrees worktrees/feature worktrees/feature/modules; do mv $f $f.old && echo $f; done; true`);
    expect(changed).toBe('');
  });

  test('a merge and a rebase work', async () => {
    const { inside } = await worktree(`${PLAIN}; cd other; touch b; git add b; git commit -qm theirs`);
    const history = `touch a; git add a; git commit -qm mine; git merge -q --no-edit other; git rebase -q other`;
    expect(await inside(`${history}; git log --format=%s`)).toBe('mine\ntheirs\nfirst\n');
  });

  test("the repository's hooks run", async () => {
    const hook = 'repo/.git/hooks/pre-commit';
    const { inside } = await worktree(`${PLAIN}; printf '#!/bin/sh\\necho checked' > ${hook}; chmod +x ${hook}`);
    expect(await inside('git commit -q --allow-empty -m second')).toBe('checked\n');
  });

  test('packing the refs fails, and loses no branch', async () => {
    const { inside, outside } = await worktree();
    expect(await inside('git pack-refs --all')).toMatchObject({ is_error: true });
    expect(outside('git -C repo branch --format="%(refname:short)"')).toBe('feature\nmain\nother\n');
  });

  const SHALLOW = `${REPOSITORY}; git -C repo commit -q --allow-empty -m second; mv repo origin
    git clone -q --depth 1 file://$PWD/origin repo; git -C repo worktree add -q ../feature`;
  const COMMIT = 'git commit -q --allow-empty -m mine; git log --format=%s';

  test.for([
    ['packed-refs is made', PLAIN, 'pack-refs --all', COMMIT, 'mine\nfirst\n'],
    ['packed-refs changes', `${PLAIN}; git -C repo pack-refs`, 'gc -q', COMMIT, 'mine\nfirst\n'],
    ['shallow goes', SHALLOW, 'fetch -q --unshallow', COMMIT, 'mine\nsecond\nfirst\n'],
    ['config changes', PLAIN, 'config a.b new', 'git config a.b', 'new\n'],
    [
      'HEAD changes',
      PLAIN,
      'switch -qc next',
      'git rev-parse --symbolic-full-name main-worktree/HEAD',
      'refs/heads/next\n',
    ],
  ])('a running command sees it when %s outside', async ([, setup, change, command, expected]) => {
    const { at, inside, outside } = await worktree(`${setup}; mkfifo feature/go`);
    const { output, firstOutput } = contextIn('');
    const result = inside(`echo waiting; cat go; ${command}`, { output });
    await firstOutput;
    outside(`git -C repo ${change}`);
    await fs.promises.writeFile(at('feature/go'), '');
    expect(await result).toBe(`waiting\n${expected}`);
  });

  test('the repository can be cloned', async () => {
    const { inside } = await worktree(`${PLAIN}; git -C repo gc -q`);
    expect(await inside('git clone -q ../repo/.git /tmp/copy; git -C /tmp/copy log --format=%s')).toBe('first\n');
  });

  test('a command that ends leaves another guarded, and after the last git can remove the worktree', async () => {
    const { at, inside, outside } = await worktree(`${PLAIN}; mkfifo feature/go`);
    const { output, firstOutput } = contextIn('');
    const waiting = inside(`echo waiting; cat go; rm go; mkdir -p ${at(GIT_DIR)}/modules/a`, { output });
    await firstOutput;
    await inside('true');
    await fs.promises.writeFile(at('feature/go'), '');
    expect((await waiting).content).toContain('Read-only file system');
    outside('git -C repo worktree remove ../feature');
    expect(fs.existsSync(at('feature'))).toBe(false);
  });

  test('a part of the repository that has become a link shows nothing', async () => {
    const { outside, visibleText } = await worktree();
    outside('cd repo/.git; rm -r hooks logs; ln -s ../../home/.ssh hooks; ln -s ../../home/.ssh logs');
    expect(await visibleText()).not.toContain('SECRET');
  });

  test('a session keeps its repository over a restart, whatever is written into .git', async () => {
    const [root, elsewhere] = [folder(), folder()];
    for (const place of [root, elsewhere]) shellIn(place)(PLAIN);
    const app = await start();
    const session = await app.session({ workdir: `${root}/feature` });
    const run = async (command) => {
      app.model.script({ tools: [bash(command)] });
      await session.run();
      return textOf(resultsOf(app.model.last).at(-1).content);
    };
    expect(await run('git log --format=%s')).toBe('first\n');
    fs.writeFileSync(`${root}/feature/.git`, `gitdir: ${elsewhere}/${GIT_DIR}\n`);
    const look = `ls -d ${root}/${GIT_DIR} ${elsewhere} 2>/dev/null; true`;
    await app.restart();
    expect(await run(look)).toBe(`${root}/${GIT_DIR}\n`);
  });
});
