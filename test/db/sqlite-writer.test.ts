import fs from 'node:fs';
import { Worker } from 'node:worker_threads';
import Sqlite from 'better-sqlite3';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { NO_PAGE_LIMIT } from '../../src/db/sqlite/disk-space.ts';
import { openDatabase } from '../../src/db/sqlite/open.ts';
import { SqliteWriter } from '../../src/db/sqlite/writer.ts';
import { gate } from '../support/gate.ts';
import { prepare, start } from '../support/harness.ts';
import { StoreSpy } from '../support/store.ts';
import { databaseOf, select, withDatabase } from './connect.ts';

const MB = 2 ** 20;

async function open() {
  const reader = openDatabase((await prepare()).dir).$client;
  const writer = new SqliteWriter(reader.name);
  const other = new Sqlite(reader.name).exec('create table items (value unique)');
  onTestFinished(async () => {
    other.close();
    reader.close();
    await writer.close();
  });
  const commit = (...sql: string[]) =>
    writer.run({ type: 'commit', statements: sql.map((sql) => ({ sql })), sync: true, maxPages: NO_PAGE_LIMIT });
  const add = (...values: (string | number)[]) =>
    commit(...values.map((value) => `insert into items values (${value})`));
  const stored = () => reader.prepare('select value from items order by 1').pluck().all();
  const walBytes = () => fs.statSync(`${reader.name}-wal`).size;
  return { reader, writer, other, add, stored, walBytes };
}

describe('the writer thread', () => {
  test('puts the commits that wait into one transaction', async () => {
    const { writer, add, stored, walBytes } = await open();
    await writer.run({ type: 'truncate_wal' });
    await add(0);
    const one = walBytes();
    await writer.run({ type: 'truncate_wal' });
    await Promise.all([1, 2, 3, 4].map((value) => add(value)));
    expect([stored(), walBytes()]).toEqual([[0, 1, 2, 3, 4], one]);
  });

  test('undoes all of a commit that fails, and none of those beside it', async () => {
    const { add, stored } = await open();
    const outcomes = await Promise.allSettled([add(1), add(2, 1), add(3)]);
    expect(outcomes.map(({ reason }) => reason?.code)).toEqual([undefined, 'SQLITE_CONSTRAINT_UNIQUE', undefined]);
    expect(stored()).toEqual([1, 3]);
  });

  test('keeps the write-ahead log short', async () => {
    const { add, walBytes } = await open();
    for (let n = 0; n < 50; n++) await add(`randomblob(${MB / 4})`);
    expect(walBytes()).toBeLessThan(6 * MB);
  });

  test('commits while a reader holds the log, and empties the log once the reader has gone', async () => {
    const { writer, other, add, walBytes } = await open();
    other.exec('begin; select count(*) from items');
    await add(1);
    const truncating = writer.run({ type: 'truncate_wal' });
    await Promise.all([add(2), expect(truncating).rejects.toThrow('is being read')]);
    other.exec('commit');
    await writer.run({ type: 'truncate_wal' });
    expect(walBytes()).toBe(0);
  });

  test("waits for another program's lock, and not for ever", async () => {
    const { writer, other, add, stored } = await open();
    other.exec('begin immediate');
    await expect(add(1)).rejects.toThrow('locked');
    const writing = add(2);
    await expect(writer.run({ type: 'truncate_wal' })).rejects.toMatchObject({ code: 'SQLITE_BUSY' });
    other.exec('commit');
    await writing;
    expect(stored()).toEqual([2]);
  });

  test('fails its commits if it dies, and is started again', async () => {
    const { add, stored } = await open();
    const post = Worker.prototype.postMessage;
    vi.spyOn(Worker.prototype, 'postMessage').mockImplementationOnce(function () {
      post.call(this, 'not a request');
    });
    await expect(add(1)).rejects.toThrow();
    await add(2);
    expect(stored()).toEqual([2]);
  });

  test('finishes what was sent before it closes, and refuses the rest', async () => {
    const reader = openDatabase((await prepare()).dir).$client.close();
    const writer = new SqliteWriter(reader.name);
    const statements = [{ sql: 'create table last (value)' }];
    const commit = () => writer.run({ type: 'commit', statements, sync: false, maxPages: NO_PAGE_LIMIT });
    await Promise.all([commit(), writer.close(), expect(commit()).rejects.toThrow('closed')]);
    expect(fs.existsSync(`${reader.name}-wal`)).toBe(false);
    expect(fs.readFileSync(reader.name).includes('last (value)')).toBe(true);
  });

  test('goes on to another database once its writer has closed, and leaves the first alone', async () => {
    const post = vi.spyOn(Worker.prototype, 'postMessage');
    const first = await open();
    await first.add(1);
    await first.writer.close();
    const second = await open();
    await second.add(2);
    await first.writer.close();
    await second.add(3);
    expect([first.stored(), second.stored()]).toEqual([[1], [2, 3]]);
    expect(new Set(post.mock.contexts).size).toBe(1);
  });

  test('is the only one that can write', async () => {
    const { reader } = await open();
    expect(() => reader.exec('insert into items values (1)')).toThrow('readonly');
  });
});

test.for([
  [undefined, 2],
  ['normal', 1],
])("with the setting %s, a commit runs at SQLite's synchronous level %i", async ([synchronous, level]) => {
  const app = await start({ synchronous });
  const run = SqliteWriter.prototype.run;
  withDatabase(app, (sqlite) => sqlite.exec('create table levels (level)'));
  vi.spyOn(SqliteWriter.prototype, 'run').mockImplementation(function (request) {
    request.statements?.push({ sql: 'insert into levels select * from pragma_synchronous' });
    return run.call(this, request);
  });
  await (await app.session()).run();
  expect(select(app, 'select distinct level from levels')).toEqual([{ level }]);
});

test('no tool starts until its start is committed, and the server answers reads meanwhile', async () => {
  const store = new StoreSpy();
  const app = await start({ wrapStore: store.wrap });
  const session = await app.session();
  const [sent, other] = [gate(), new Sqlite(databaseOf(app))];
  onTestFinished(() => void other.close());
  store.beforeCommit = (changes) => {
    if (changes.some(({ row }) => row?.type === 'tool.started')) sent.open(other.exec('begin immediate'));
  };
  app.model.script({ tools: [app.hold.returns('ran')] });
  const turn = session.run();
  await sent;
  expect([(await app.ok('GET', '/sessions')).data.length, app.hold.runs]).toEqual([1, []]);
  other.exec('commit');
  expect([(await turn).reason, app.hold.runs.length]).toEqual(['answered', 1]);
});

test('a large commit finds the write-ahead log empty, so that others do not also wait for its checkpoint', async () => {
  const app = await start();
  const session = await app.session();
  for (let n = 0; n < 5; n++) await session.ok('POST', '/messages', { text: 'x'.repeat(MB) }, 201);
  expect(fs.statSync(`${databaseOf(app)}-wal`).size).toBeLessThan(2 * MB);
});
