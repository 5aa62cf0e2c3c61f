import fs from 'node:fs';
import { expect, test, vi } from 'vitest';
import { Store } from '../../src/checkpoints/worker/store.ts';
import { outcome, setUp } from './rig.ts';

test("a path that the user changed after or between the steps is a conflict, and keeps the user's work", async () => {
  const { session, sh } = setUp('echo old | tee after between before mode remade removed');
  sh('echo mine > before');
  await session.step('for file in *; do echo agent >> $file; done; rm remade');
  sh('echo mine >> between');
  await session.step('echo agent >> between');
  sh('echo mine | tee -a after > remade; chmod 600 mode; rm removed');
  expect(await session.rewind()).toEqual(outcome(['before'], ['after', 'between', 'mode', 'remade', 'removed']));
  expect(await session.rewind({ paths: ['after', 'between'] })).toEqual(outcome([], ['after', 'between']));
  expect(await session.rewind({ step: 2 })).toEqual(outcome(['between']));
  expect(sh('tail -qn1 after before between remade')).toBe('mine\n'.repeat(4));
});

test("a folder that holds a user's file stays, even where a file was", async () => {
  const { session, sh, files } = setUp('touch was-file');
  await session.step('rm was-file; mkdir -p new/in was-file; touch new/in/a');
  sh('touch new/in/mine was-file/mine');
  expect(await session.rewind()).toEqual(outcome(['new/in/a'], ['was-file']));
  expect(Object.keys(files())).toEqual(['new', 'new/in', 'new/in/mine', 'was-file', 'was-file/mine']);
});

test("a user's file comes back into the agent's folder, and an undo brings back the file that took its place", async () => {
  const { session, sh, files } = setUp();
  await session.step('mkdir d');
  sh('touch d/mine');
  await session.step('rm -r d; touch d');
  expect(await session.rewind({ id: 'back' })).toEqual(outcome(['d', 'd/mine']));
  await session.undo('back');
  expect(files()).toEqual({ d: '644 ' });
});

test('a link that has come onto a path is not followed', async () => {
  const { session, sh } = setUp('mkdir d; echo old | tee d/edited d/gone > f');
  await session.step('echo new | tee d/edited d/added > f; rm d/gone');
  sh('mv d f ..; ln -s ../d ../f .');
  expect(await session.rewind()).toEqual(outcome([], ['d/added', 'd/edited', 'd/gone', 'f']));
  expect(sh('cat ../f ../d/*')).toBe('new\n'.repeat(3));
});

test('a file is replaced, so its other names outside the workdir are not written to', async () => {
  const { session, sh } = setUp('echo old > a');
  await session.step('echo new > a');
  sh('ln a ../backup');
  await session.rewind();
  expect(sh('cat a ../backup')).toBe('old\nnew\n');
});

test('a commit stays, and so does the index', async () => {
  const commit = 'git add -A; git -c user.name=a -c user.email=a@example.com commit -qm';
  const { session, sh } = setUp(`git init -q; echo old > a; ${commit} first`);
  await session.step(`echo new > a; ${commit} second`);
  expect(await session.rewind()).toEqual(outcome(['a']));
  expect(sh('git log --format=%s; git status --short')).toBe('second\nfirst\n M a\n');
});

test('a rewind of some paths leaves the others as changes, and each undo reverses the one before', async () => {
  const { session, sh } = setUp('mkdir d; touch d/a d/b');
  await session.step('rm -r d; touch c');
  expect(await session.rewind({ paths: ['d/a'], id: 'first' })).toEqual(outcome(['d/a']));
  expect(await session.changes()).toEqual(['added c', 'deleted d/b']);
  expect(await session.undo('first', 'second')).toEqual(outcome(['d/a']));
  expect(await session.changes()).toEqual(['added c', 'deleted d/a', 'deleted d/b']);
  expect(await session.undo('second', 'third')).toEqual(outcome(['d/a']));
  expect(await session.changes()).toEqual(['added c', 'deleted d/b']);
  sh('echo mine > d/a');
  expect(await session.undo('third')).toEqual(outcome([], ['d/a']));
});

test('steps go back one by one, through a step that was made after a rewind', async () => {
  const { session, sh } = setUp('echo 0 > a');
  for (const number of [1, 2]) await session.step(`echo ${number} > a`);
  await session.rewind({ step: 2 });
  session.nextTurn();
  await session.step('echo 3 > a');
  await session.rewind({ turn: 't2' });
  expect(sh('cat a')).toBe('1\n');
  await session.rewind();
  expect([sh('cat a'), await session.changes(), await session.rewind()]).toEqual(['0\n', [], outcome([])]);
});

test('a file that cannot be written stays whole, and is not listed as restored', async () => {
  const { session, files } = setUp('echo old > a');
  await session.step('echo new > a');
  vi.spyOn(fs, 'fchmodSync').mockImplementation(() => {
    throw new Error('ENOSPC');
  });
  expect(await session.rewind()).toEqual(outcome([], ['a']));
  expect(files()).toEqual({ a: '644 new\n' });
});

test('a rewind that is cut short at any commit is finished, and a running job is not blamed for it', async () => {
  const { session, worker, files } = setUp('mkdir d; echo 1 | tee a b > d/f; chmod 700 d');
  const original = files();
  await session.step('rm -r a d; mkdir a; echo 2 | tee a/f b > d');
  const changed = files();
  // Each slice then does one piece of work.
  let time = 0;
  vi.spyOn(performance, 'now').mockImplementation(() => (time += 1000));
  const { run } = Store.prototype;
  let commitsLeft = -1;
  vi.spyOn(Store.prototype, 'run').mockImplementation(function (sql, ...values) {
    if (sql === 'commit' && commitsLeft-- === 0) throw new Error('killed');
    return run.call(this, sql, ...values);
  });
  let cuts = 0;
  for (let isCut = true; isCut; cuts++) {
    const id = `cut at ${cuts}`;
    const end = await session.begin({ isDetached: true });
    commitsLeft = cuts;
    isCut = await session.rewind({ id }).then(
      () => false,
      () => true,
    );
    commitsLeft = -1;
    if (isCut) worker.close();
    expect(await session.rewind({ id }), id).toEqual(outcome(['a', 'a/f', 'b', 'd', 'd/f']));
    expect([files(), await session.changes()], id).toEqual([original, []]);
    await session.undo(id);
    expect(files(), id).toEqual(changed);
    if (!isCut) await end();
  }
  expect(cuts).toBeGreaterThan(20);
});
