import { setImmediate } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { Journal } from '../../src/db/journal.ts';
import { Watch } from '../support/gate.ts';

/** A journal on a store whose commits last until the test ends them. */
function heldJournal() {
  const commits = [];
  const watch = new Watch();
  const commit = (changes) =>
    new Promise((succeed, fail) => {
      commits.push({ changes, succeed, fail });
      watch.changed();
    });
  const onFailure = vi.fn();
  const sent = (number: number) => watch.until(`commit ${number}`, () => commits[number - 1]);
  return { journal: new Journal({ commit }, onFailure), commits, sent, onFailure };
}

const event = (position: number) => ({ type: 'event', row: { position } });
const turn = (id: string, status: string) => ({ type: 'turn', row: { id, status } });

/** A batch that is free to go is sent within one turn of the event loop. */
async function timeEnoughToSend() {
  for (let n = 0; n < 3; n++) await setImmediate();
}

test('changes made together are one commit, in order, with only the last version of a row', async () => {
  const { journal, sent } = heldJournal();
  for (const change of [turn('a', 'queued'), event(1), turn('b', 'queued'), turn('a', 'running'), event(2)])
    journal.add(change);
  expect((await sent(1)).changes).toEqual([turn('a', 'running'), event(1), turn('b', 'queued'), event(2)]);
});

test('changes added during a commit go in the next batch, which waits for that commit', async () => {
  const { journal, commits, sent } = heldJournal();
  const done = [];
  journal.add(turn('a', 'queued'));
  journal.afterCommit(() => done.push('first'));
  const first = await sent(1);
  journal.add(turn('a', 'running'));
  await timeEnoughToSend();
  journal.add(event(1));
  journal.afterCommit(() => done.push('second'));
  expect([commits.length, done]).toEqual([1, []]);

  first.succeed();
  const second = await sent(2);
  expect(done).toEqual(['first']);
  second.succeed();
  await journal.committed();
  expect(done).toEqual(['first', 'second']);
  expect(commits.map(({ changes }) => changes)).toEqual([[turn('a', 'queued')], [turn('a', 'running'), event(1)]]);
});

test('a heavy batch takes no more changes, and keeps what it was told to wait for', async () => {
  const { journal, commits, sent } = heldJournal();
  const hold = vi.fn();
  journal.add(turn('a', 'queued'));
  journal.holdFor(hold);
  journal.endHeavyBatch();
  journal.add(turn('a', 'running'));
  (await sent(1)).succeed();
  expect(hold).toHaveBeenCalledOnce();
  (await sent(2)).succeed();
  await journal.committed();
  expect(commits.map(({ changes }) => changes)).toEqual([[turn('a', 'queued')], [turn('a', 'running')]]);
  expect(hold).toHaveBeenCalledOnce();
});

test('a journal is clean only once the store has every change', async () => {
  const { journal, sent } = heldJournal();
  expect(journal.isClean).toBe(true);
  journal.add(event(1));
  expect(journal.isClean).toBe(false);
  const first = await sent(1);
  expect(journal.isClean).toBe(false);

  journal.add(event(2));
  first.succeed();
  const second = await sent(2);
  expect(journal.isClean).toBe(false);
  second.succeed();
  expect([await journal.tryCommitted(), journal.isClean]).toEqual([true, true]);
});

test('after a commit fails, no batch is sent, whether it was waiting or came later', async () => {
  const { journal, commits, sent, onFailure } = heldJournal();
  const act = vi.fn();
  journal.add(event(1));
  const first = await sent(1);
  journal.add(event(2));
  journal.afterCommit(act);
  first.fail(new Error('disk is full'));
  await timeEnoughToSend();
  journal.add(event(3));
  await timeEnoughToSend();

  expect(commits).toHaveLength(1);
  await expect(journal.committed()).rejects.toThrow('disk is full');
  expect([await journal.tryCommitted(), journal.isClean]).toEqual([false, false]);
  expect(onFailure).toHaveBeenCalledOnce();
  expect(act).not.toHaveBeenCalled();
});
