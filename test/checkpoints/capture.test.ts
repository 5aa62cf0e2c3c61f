import fs from 'node:fs';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { outcome, setUp } from './rig.ts';

/** Makes the files that are there now look a minute old. */
function letTimePass(): void {
  const now = Date.now;
  vi.spyOn(Date, 'now').mockImplementation(() => now() + 60_000);
}

describe('whose change it is', () => {
  test("what changes between steps and turns is the user's", async () => {
    const { session, sh } = setUp('touch first');
    await session.step('touch a');
    sh('rm first; touch second');
    await session.step('touch b');
    sh('touch third');
    session.nextTurn();
    await session.step('touch c');
    expect(await session.changes()).toEqual(['added a', 'added b', 'added c']);
  });

  test('a change beside only a detached job is uncertain, and goes back only if it is named', async () => {
    const { session, sh } = setUp();
    const end = await session.begin({ isDetached: true });
    sh('mkdir out; touch out/either');
    await session.step('touch sure');
    await end();
    expect(await session.changes()).toEqual(['added? out/either', 'added sure']);
    expect(await session.rewind()).toEqual(outcome(['sure'], ['out/either']));
    expect(await session.rewind({ paths: ['out'] })).toEqual(outcome(['out/either']));
  });

  test('two sessions on a workdir are sure only of what each did alone', async () => {
    const { session, newSession } = setUp();
    const other = newSession();
    await other.step('touch theirs');
    await session.step('touch ours');
    await session.step(() => other.step('touch both'));
    expect(await session.changes()).toEqual(['added? both', 'added ours']);
    expect(await other.changes()).toEqual(['added? both', 'added theirs']);
  });

  test("one session's rewind is not the work of another's running call", async () => {
    const { session, newSession, sh } = setUp('echo old > a');
    const other = newSession();
    await session.step('echo new > a; touch b');
    await other.step(() => session.rewind().then(() => sh('touch theirs')));
    expect(await other.changes()).toEqual(['added theirs']);
  });

  test('what a dead worker had not stored is uncertain', async () => {
    const { session, worker, sh } = setUp();
    const end = await session.begin();
    sh('touch a');
    worker.close();
    await end();
    expect(await session.changes()).toEqual(['added? a']);
  });

  test('a call that goes on after it was taken for dead leaves its step marked as not covered', async () => {
    const { session, worker, sh } = setUp();
    const end = await session.begin();
    worker.close();
    await worker.update(session.target, false);
    sh('touch a');
    await end();
    expect(await session.changes()).toEqual(['not_recorded .']);
  });

  test('a file that was moved out of an ignored folder or .git is not deleted, since that is its only copy', async () => {
    const { session, files } = setUp(
      'mkdir data .git; echo data/ > .gitignore; echo 1 > data/a; echo 2 > .git/HEAD; echo 3 > b',
    );
    letTimePass();
    await session.step('mv data data2; mv .git old-git; mv b c');
    const gone = ['.git', 'data'].map((path) => ({ path, reason: 'ignored' }));
    expect(await session.rewind()).toEqual(outcome(['b', 'c'], ['data2/a', 'old-git/HEAD'], gone));
    expect(files()).toMatchObject({ 'data2/a': '644 1\n', 'old-git/HEAD': '644 2\n' });
  });

  test('where case is ignored, a file that was renamed by case is not taken for a new one', async () => {
    const { session, sh, worker } = setUp('echo kept > readme');
    const { lstatSync, openSync } = fs;
    await session.step(() => {
      sh('mv readme README');
      vi.spyOn(fs, 'lstatSync').mockImplementation((at, ...more) =>
        lstatSync(at.replace(/readme$/, 'README'), ...more),
      );
      vi.spyOn(fs, 'openSync').mockImplementation((at, ...more) => openSync(at.replace(/readme$/, 'README'), ...more));
      // Such a system has no watches, so every capture is a walk.
      worker.close();
    });
    expect(await session.rewind({ paths: ['README'] })).toEqual(outcome([]));
    expect(sh('cat README')).toBe('kept\n');
  });
});

describe('what is covered', () => {
  test('ignored files are covered, and .git, node_modules and ignored folders are not', async () => {
    const folders = '.git/info node_modules a/node_modules out a/out a/tmp tmp excluded';
    const rules = String.raw`printf '.env\nout/\n' > .gitignore; printf 'tmp\n!out\n' > a/.gitignore; echo excluded > .git/info/exclude`;
    const { session } = setUp(`mkdir -p ${folders}; ${rules}`);
    await session.step(`for folder in ${folders}; do touch $folder/f; done; touch .env`);
    expect(await session.changes()).toEqual(['added .env', 'added a/out/f', 'added tmp/f']);
  });

  test('the rules of a repository around the workdir apply, unless they ignore the workdir', async () => {
    const { newSession, workdir } = setUp('mkdir -p .git app/out out/out; echo out > .gitignore');
    const [inside, ignored] = [newSession(`${workdir}/app`), newSession(`${workdir}/out`)];
    for (const session of [inside, ignored]) await session.step('touch out/f');
    expect([await inside.changes(), await ignored.changes()]).toEqual([[], ['added out/f']]);
  });

  test('the rules stay as they were when the turn started, and a change to them changes no file', async () => {
    const { session, sh } = setUp('mkdir src out; touch src/a src/b out/c; echo out > .gitignore');
    await session.step('echo src > .gitignore');
    await session.step('rm src/a; touch out/d');
    session.nextTurn();
    await session.step('touch src/e out/f');
    expect(await session.changes()).toEqual(['modified .gitignore', 'added out/f', 'deleted src/a']);
    await session.rewind();
    expect(sh('echo */*')).toBe('out/c out/d src/a src/b src/e\n');
  });

  test('a FIFO, a name that is not UTF-8, a deep folder and an ignored one that came are reported and left', async () => {
    const { session, sh } = setUp('mkfifo .gitignore');
    const deep = Array(101).fill('d').join('/');
    await session.step(String.raw`mkfifo pipe; touch $'x\xff'; mkdir -p node_modules ${deep}`);
    const reported = [`unreadable ${deep}`, 'ignored node_modules', 'special_file pipe', 'unreadable x\uFFFD'];
    expect(await session.changes()).toEqual(reported);
    expect((await session.rewind()).not_covered).toHaveLength(4);
    expect(sh('ls | wc -l')).toBe('4\n');
  });

  test('a file over the limit is reported if it changes, and is replaced only if it is named itself', async () => {
    const { session, sh } = setUp('mkdir d; seq 99 | tee moved > idle; echo small > d/grown', {
      maxCheckpointFileBytes: 100,
    });
    await session.step('mv moved d; seq 99 > d/grown');
    expect(await session.changes()).toEqual(['too_large d/grown', 'too_large d/moved', 'too_large moved']);
    for (const paths of [undefined, ['d']]) expect(await session.rewind({ paths })).toMatchObject({ restored: [] });
    expect(await session.rewind({ paths: ['d/grown'] })).toEqual(outcome(['d/grown']));
    expect(sh('cat d/grown; ls d')).toBe('small\ngrown\nmoved\n');
  });

  test('a folder that does not fit the count is reported, and its files are not new once it does', async () => {
    const { session, worker } = setUp('mkdir many; touch many/{1..20}', { maxCheckpointFiles: 10 });
    await session.step('touch a; rm many/1');
    expect(await session.changes()).toEqual(['added a', 'too_many_files many']);
    await session.step(() => {
      worker.settings.maxCheckpointFiles = 100;
      worker.close();
    });
    expect(await session.changes()).toEqual(['added a']);
  });

  test('a workdir that outgrows the count keeps what that step destroyed, and stays reported', async () => {
    const { session, sh } = setUp('echo kept > a', { maxCheckpointFiles: 10 });
    await session.step('rm a; touch {1..20}');
    sh('rm *');
    session.nextTurn();
    await session.step(':');
    expect(await session.rewind()).toEqual(outcome(['a'], [], [{ path: '.', reason: 'too_many_files' }]));
  });
});

describe('the store', () => {
  const SMALL = { maxCheckpointBytes: 2 ** 20 };
  const fill = (file: string, kilobytes: number) => `head -c ${kilobytes}000 /dev/urandom > ${file}`;
  const sizeOf = (root: string) => {
    const store = fs.readdirSync(root).find((name) => name.startsWith('store-'));
    return fs.statSync(`${root}/${store}/store.db`).size;
  };

  test('the oldest steps give way at its limit, and the newest still go back', async () => {
    const { session, files, worker, root } = setUp('', SMALL);
    for (let step = 1; step < 8; step++) await session.step(fill('a', 200));
    const before = files();
    await session.step(fill('a', 200));
    await expect(session.rewind()).rejects.toMatchObject({ code: 'no_checkpoint' });
    expect(await session.changes()).toContain('not_recorded .');
    expect(await session.rewind({ step: 8 })).toEqual(outcome(['a']));
    expect(files()).toEqual(before);
    worker.close();
    expect(sizeOf(root)).toBeLessThanOrEqual(2 ** 20);
  });

  test('a workdir that is larger than it leaves space for a step', async () => {
    const { session } = setUp(`for i in {1..40}; do ${fill('$i', 30)}; done`, SMALL);
    await session.step(`${fill('fits', 100)}; ${fill('huge', 2000)}`);
    expect(await session.changes()).toEqual(['added fits', 'store_full huge']);
  });

  test('files that a full disk kept out are covered from the next turn that has space', async () => {
    const { session, worker } = setUp('echo a > a; echo b > b', { minFreeBytes: Number.MAX_SAFE_INTEGER });
    letTimePass();
    await session.step('rm a');
    worker.settings.minFreeBytes = 0;
    session.nextTurn();
    await session.step('rm b');
    expect(await session.changes()).toEqual(['deleted b', 'store_full a']);
  });

  test('sessions share one copy of each content, which goes with the last of them', async () => {
    const { session, newSession, worker, root, sh } = setUp(`${fill('a', 500)}; cp a b`);
    const other = newSession();
    await session.step('echo first-secret > c');
    sh('rm c');
    await other.step('mv a d');
    await worker.forget(session.target);
    expect(sizeOf(root)).toBeLessThan(700_000);
    expect(sh(`grep -rl first-secret ${root} || true`)).toBe('');
    expect(await other.rewind()).toEqual(outcome(['a', 'd']));
    await worker.forget(other.target);
    expect(fs.readdirSync(root)).toEqual([]);
  });

  test('one that is damaged fails one capture, and is made anew', async () => {
    const { session, worker, sh, root } = setUp();
    await session.step('touch a');
    worker.close();
    sh(`seq 9999 | tee ${root}/store-*/store.db`);
    await expect(session.step(':')).rejects.toThrow('not a database');
    await session.step('touch b');
    expect(await session.changes()).toContain('added b');
  });
});

describe('finding what changed', () => {
  test.runIf(process.platform === 'linux')(
    'after the first capture of a turn, only changed names are looked at',
    async () => {
      const { session, workdir } = setUp('mkdir d; touch d/{1..50}');
      await session.step(':');
      const lstat = vi.spyOn(fs, 'lstatSync');
      await session.step(() => fs.writeFileSync(`${workdir}/d/7`, 'x'));
      expect(lstat.mock.calls.flatMap(([at]) => /^\/proc.*\/(.*)/.exec(at)?.[1] ?? [])).toEqual(['7']);
    },
  );

  const fail = () => {
    throw new Error('ENOSPC');
  };
  test.for([
    ['watches', () => undefined],
    ['no watches left', () => vi.spyOn(fs, 'watch').mockImplementation(fail)],
    [
      'a network file system',
      () => vi.spyOn(fs, 'statfsSync').mockReturnValue({ ...fs.statfsSync('/'), type: 0x6969 }),
    ],
  ])(
    'with %s, moved and replaced folders, hard links and edits that keep size and time are found',
    async ([, prepare]) => {
      const { session, files } = setUp('mkdir -p a/b c; echo 1 | tee a/b/f c/f same > one; ln one c/two');
      const original = files();
      prepare();
      letTimePass();
      await session.step('mv a moved; rm c/f; mkdir -p a/b');
      await session.step('echo 2 > moved/b/f; touch a/b/g');
      await session.step('touch -r same ../time; echo 3 > same; touch -r ../time same');
      await session.step('echo 4 >> one');
      const changed = async (step) =>
        (await session.page({ turn: 't1', step, only: 'step' })).data.map(({ path }) => path);
      expect(await Promise.all([2, 3, 4].map(changed))).toEqual([['a/b/g', 'moved/b/f'], ['same'], ['c/two', 'one']]);
      await session.rewind({ paths: ['a', 'c', 'moved', 'one', 'same'] });
      expect(files()).toEqual(original);
    },
  );

  test.runIf(process.platform === 'linux')(
    "a change whose event the kernel's full queue dropped is found",
    async () => {
      const { session, workdir } = setUp('touch a b last');
      const queued = Number(fs.readFileSync('/proc/sys/fs/inotify/max_queued_events', 'utf8'));
      await session.step(() => {
        // Equal events in a row are merged, so two files take turns.
        for (let i = 0; i <= queued; i++) fs.utimesSync(`${workdir}/${'ab'[i % 2]}`, i, i);
        fs.writeFileSync(`${workdir}/last`, 'x');
      });
      expect(await session.changes()).toEqual(['modified last']);
    },
  );
});

describe('as an ordinary user', () => {
  /** The user's commands may stay root's, so the agent's are made with `fs`. */
  async function setUpAsUser(script: string) {
    const rig = setUp(script);
    // The modules and the addon that are loaded late may be where only root can read.
    const warm = setUp().session;
    await warm.step(':').then(() => warm.changes());
    if (process.geteuid() === 0) {
      rig.sh(`chown -R 65534 ${rig.dir}`);
      process.seteuid(65_534);
      onTestFinished(() => process.seteuid(0));
    }
    return { ...rig, at: (file: string) => `${rig.workdir}/${file}` };
  }

  test('files in read-only folders go back, and the folders stay read-only', async () => {
    const { session, files, at } = await setUpAsUser(
      'mkdir -p kept gone/in; echo 1 | tee kept/f > gone/in/f; chmod 555 kept gone gone/in',
    );
    const original = files();
    await session.step(() => {
      fs.writeFileSync(at('kept/f'), '2');
      for (const folder of ['gone', 'gone/in']) fs.chmodSync(at(folder), 0o755);
      fs.rmSync(at('gone'), { recursive: true });
      fs.mkdirSync(at('new'));
      fs.writeFileSync(at('new/f'), '3', { mode: 0o444 });
      fs.chmodSync(at('new'), 0o555);
    });
    expect(await session.rewind()).toEqual(outcome(['gone/in/f', 'kept/f', 'new/f']));
    expect(files()).toEqual(original);
  });

  test('what cannot be read is reported, and is not taken for deleted', async () => {
    const { session, at } = await setUpAsUser('mkdir d; touch d/f f');
    await session.step(() => ['d', 'f'].map((file) => fs.chmodSync(at(file), 0)));
    expect(await session.changes()).toEqual(['unreadable d', 'unreadable f']);
  });
});
