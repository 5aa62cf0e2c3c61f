import fs from 'node:fs';
import { setImmediate as nextTurnOfLoop } from 'node:timers/promises';
import Sqlite from 'better-sqlite3';
import { expect, onTestFinished, test, vi } from 'vitest';
import { openDatabase } from '../../src/db/sqlite/open.ts';
import { SqliteWriter } from '../../src/db/sqlite/writer.ts';
import { createLogger } from '../../src/log.ts';
import { prepare } from '../support/harness.ts';

const MB = 2 ** 20;

async function open() {
  const sqlite = openDatabase((await prepare()).dir, 'normal').$client.exec('create table blobs (value)');
  const writer = new SqliteWriter(sqlite, createLogger('silent'), MB);
  const other = new Sqlite(sqlite.name);
  onTestFinished(async () => {
    other.close();
    await writer.checkpoints.close();
  });
  const add = (bytes: number) => sqlite.prepare('insert into blobs values (zeroblob(?))').run(bytes);
  const sizeOf = (end: string) => fs.statSync(sqlite.name + end).size;
  return { sqlite, writer, other, add, sizeOf };
}

test('a long log is copied by a thread, and commits go on meanwhile', async () => {
  const { sqlite, writer, add, sizeOf } = await open();
  const sizes: number[] = [];
  const pragma = sqlite.pragma.bind(sqlite);
  vi.spyOn(sqlite, 'pragma').mockImplementation((source) => {
    if (source.startsWith('wal_checkpoint')) sizes.push(sizeOf(''));
    return pragma(source);
  });
  writer.attempt(() => add(10 * MB));
  writer.attempt(() => add(1));
  expect(sizes).toEqual([]);
  await writer.checkpoints.running;
  expect(sizes.map((size) => size > 10 * MB)).toEqual([true]);
});

test('slices do not outrun the checkpoints, so the log stays short', async () => {
  const { writer, add, sizeOf } = await open();
  let left = 100;
  await writer.writeSlices(() => add(MB / 4).changes > 0 && --left > 0);
  expect(sizeOf('-wal')).toBeLessThan(6 * MB);
});

test('a reader is not waited for, and the log is emptied once it has gone', async () => {
  const { sqlite, writer, other, add, sizeOf } = await open();
  other.exec('begin; select count(*) from blobs');
  await writer.write(() => add(MB));
  expect([sqlite.pragma('busy_timeout', { simple: true }), await writer.checkpoints.run('TRUNCATE')]).toEqual([
    0,
    false,
  ]);
  other.exec('commit');
  expect([await writer.checkpoints.run('TRUNCATE'), sizeOf('-wal')]).toEqual([true, 0]);
});

test("a write waits for another program's lock without holding the event loop, and not for ever", async () => {
  const { writer, other, add } = await open();
  other.exec('begin immediate');
  await expect(writer.write(() => add(1))).rejects.toThrow('locked');
  const writing = writer.write(() => add(1));
  await nextTurnOfLoop();
  other.exec('commit');
  expect((await writing).changes).toBe(1);
});
