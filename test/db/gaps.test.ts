// Whether a delete leaves a piece of a row behind depends on the row's neighbours, so these take thousands of rows.
import fs from 'node:fs';
import path from 'node:path';
import Sqlite from 'better-sqlite3';
import { expect, onTestFinished, test, vi } from 'vitest';
import { PAGE_BYTES } from '../../src/db/schema.ts';
import { NO_PAGE_LIMIT } from '../../src/db/sqlite/disk-space.ts';
import { GapEraser } from '../../src/db/sqlite/gaps.ts';
import { GAPS_ARE_CLEAR } from '../../src/db/sqlite/open.ts';
import { SqliteWriter } from '../../src/db/sqlite/writer.ts';
import { gapOf } from '../../src/db/sqlite/writer-thread.ts';
import { gate } from '../support/gate.ts';
import { prepare, start } from '../support/harness.ts';
import { seeded } from '../support/random.ts';
import { databaseOf, select } from './connect.ts';

const ROWS = 4000;

const piecesIn = (file: string) => fs.readFileSync(file, 'latin1').match(/deleted-\d/g)?.length ?? 0;

/** A few rows leave no piece by themselves, so this puts one in the gap of a table that stays empty. */
function plantPiece(app) {
  const [{ rootpage }] = select(app, "select rootpage from sqlite_schema where name = 'summaries'");
  const bytes = fs.readFileSync(databaseOf(app));
  bytes.write('deleted-1', rootpage * PAGE_BYTES - 100);
  fs.writeFileSync(databaseOf(app), bytes);
}

/** A database from which four fifths of a table, and of an index with long keys, have been deleted. */
async function afterDeletes(pragmas = 'pragma page_size = 8192; pragma auto_vacuum = INCREMENTAL') {
  const [file, random] = [path.join((await prepare()).dir, 'items.db'), seeded(1)];
  const reader = new Sqlite(file).exec(`${pragmas}; pragma journal_mode = WAL; pragma secure_delete = ON;
    pragma synchronous = OFF; create table items (id integer primary key, name unique, body, batch); begin`);
  const insert = reader.prepare('insert into items (name, body, batch) values (?, ?, ?)');
  for (let n = 0; n < ROWS; n++) {
    const batch = random(10);
    const word = `${batch < 8 ? 'deleted' : 'kept'}-${n}.`;
    insert.run(random(1e6) + word.repeat(1 + random(30)), word.repeat(random(random(20) ? 60 : 2500)), batch);
  }
  // A row that grows moves its neighbours, and so does one that goes.
  for (let batch = 0; batch < 10; batch++) reader.exec(`update items set body = body || name where batch = ${batch}`);
  for (let batch = 0; batch < 8; batch++) reader.exec(`delete from items where batch = ${batch}`);
  reader.exec('commit; pragma wal_checkpoint(TRUNCATE)');
  const [writer, log] = [new SqliteWriter(file), { warn: vi.fn() }];
  const erasers: GapEraser[] = [];
  onTestFinished(async () => {
    reader.close();
    await writer.close();
    for (const eraser of erasers) await eraser.close();
  });
  expect(piecesIn(file)).toBeGreaterThan(0);
  return {
    file,
    reader,
    writer,
    log,
    newEraser: () => erasers[erasers.push(new GapEraser(reader, writer, log)) - 1],
    commit: (...statements) => writer.run({ type: 'commit', statements, sync: false, maxPages: NO_PAGE_LIMIT }),
    isClear: () => reader.pragma('user_version', { simple: true }) === GAPS_ARE_CLEAR,
    rows: () => reader.prepare('select * from items order by name').all(),
  };
}

test.each([
  ['a new database', undefined],
  ['one with small pages and no pointer maps', 'pragma page_size = 4096'],
])('no piece of a deleted row is left in %s, and the other rows are whole', async (_, pragmas) => {
  const { file, reader, newEraser, commit, isClear, rows } = await afterDeletes(pragmas);
  // This fills the writer's cache with pages whose gaps have yet to be erased.
  await commit({ sql: 'update items set batch = batch + 1' });
  const before = rows();
  await newEraser().finish();
  expect([piecesIn(file), isClear()]).toEqual([0, true]);
  expect(rows()).toEqual(before);
  await commit({ sql: 'update items set batch = batch + 1' });
  reader.pragma('wal_checkpoint(TRUNCATE)');
  expect([piecesIn(file), reader.pragma('integrity_check', { simple: true })]).toEqual([0, 'ok']);
});

test('rows that are added to the gaps during a pass are whole', async () => {
  const { reader, newEraser, commit } = await afterDeletes();
  const [added, random] = [new Map(), seeded(1)];
  let isDone = false;
  const pass = newEraser().finish();
  void pass.then(() => (isDone = true));
  while (!isDone) {
    const name = `${random(1e6)}added-${added.size}`;
    added.set(name, name.repeat(random(40)));
    await commit({ sql: 'insert into items (name, body) values (?, ?)', params: [name, added.get(name)] });
  }
  expect(new Map(reader.prepare('select name, body from items where batch is null').raw().all())).toEqual(added);
  expect(reader.pragma('integrity_check', { simple: true })).toBe('ok');
});

test.each(['during', 'after'])('a delete that lands %s a pass that it overlaps gets another', async (when) => {
  const { file, newEraser, commit, isClear } = await afterDeletes();
  const [eraser, lock] = [newEraser(), gate()];
  const deleted = eraser.after((mark) => lock.then(() => commit({ sql: 'delete from items where batch = 8' }, mark)));
  const pass = eraser.finish();
  if (when === 'during') lock.open();
  await pass;
  expect([piecesIn(file), isClear()]).toEqual([0, false]);
  lock.open();
  await deleted;
  await eraser.finish();
  expect(isClear()).toBe(true);
});

test('a piece that gets behind the search is found all the same', async () => {
  const { file, writer, newEraser } = await afterDeletes();
  const run = writer.run.bind(writer);
  const spy = vi.spyOn(writer, 'run').mockImplementation(async (request) => {
    await run(request);
    if (request.type !== 'erase_gaps') return;
    spy.mockRestore();
    const [bytes, [at]] = [fs.readFileSync(file), request.offsets];
    expect(gapOf(bytes.subarray(at, at + 8192), 0).write('deleted-1')).toBe(9);
    fs.writeFileSync(file, bytes, { flag: 'r+' });
  });
  await newEraser().finish();
  expect([vi.isMockFunction(writer.run), piecesIn(file)]).toEqual([false, 0]);
});

test('a database that is a symbolic link is erased too', async () => {
  const app = await start();
  await app.stop();
  const target = path.join(app.dir, 'elsewhere.db');
  fs.renameSync(databaseOf(app), target);
  fs.symlinkSync(target, databaseOf(app));
  plantPiece(app);
  await (await (await app.restart()).session()).ok('DELETE', '', undefined, 204);
  await app.stop();
  expect(piecesIn(target)).toBe(0);
});

test('the file is left alone while another program reads an older state of it, and erased after that', async () => {
  const { file, log, newEraser, commit, isClear } = await afterDeletes();
  const backup = new Sqlite(file, { readonly: true }).exec('begin; select count(*) from items');
  await commit({ sql: 'update items set batch = batch + 1' });
  const before = fs.readFileSync(file);
  vi.useFakeTimers({ toFake: ['setTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  newEraser();
  await vi.runOnlyPendingTimersAsync();
  await vi.waitFor(() => expect(log.warn).toHaveBeenCalled(), 20_000);
  expect([fs.readFileSync(file).equals(before), isClear()]).toEqual([true, false]);
  backup.close();
  await vi.runOnlyPendingTimersAsync();
  await vi.waitFor(() => expect(isClear()).toBe(true), 20_000);
  expect(piecesIn(file)).toBe(0);
});

test("only pages that SQLite's own list gives as a b-tree's have a gap, and it is within their unused bytes", async () => {
  const { file, reader } = await afterDeletes('pragma page_size = 512; pragma auto_vacuum = INCREMENTAL');
  const unused = new Map(reader.prepare("select pageno, unused from dbstat where pagetype <> 'overflow'").raw().all());
  const bytes = fs.readFileSync(file);
  const pages = Array.from({ length: bytes.length / 512 }, (_, n) => bytes.subarray(n * 512, (n + 1) * 512));
  expect(pages.filter((page, n) => gapOf(page, pages.length).length > (unused.get(n + 1) ?? 0))).toEqual([]);
  // Among them were pointer maps that begin as an inner page of an index does.
  expect(pages.some((page, n) => page[0] === 2 && !unused.has(n + 1))).toBe(true);
});

test('a page that could be an overflow page of a huge database has no gap', () => {
  const page = Buffer.concat([Buffer.from([2, 0, 0, 0, 1, 1, 0]), Buffer.alloc(505, 'x')]);
  expect([gapOf(page, 2 ** 25 - 1).length, gapOf(page, 2 ** 25).length]).toEqual([242, 0]);
});

test.each(['stop', 'kill'])(
  'a server reads the file only after a delete, and a %s does not lose the pass',
  async (end) => {
    const app = await start();
    const session = await app.session();
    await app.stop();
    plantPiece(app);
    await (await app.restart()).restart();
    expect(piecesIn(databaseOf(app))).toBe(1);
    await session.ok('DELETE', '', undefined, 204);
    await app[end]();
    if (end === 'kill') await app.restart();
    await vi.waitFor(() => expect(piecesIn(databaseOf(app))).toBe(0), 20_000);
  },
);
