import fs from 'node:fs';
import { setImmediate as nextTurnOfLoop } from 'node:timers/promises';
import fc from 'fast-check';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { passagesOf, termsOf } from '../../src/db/passages.ts';
import { Erasures } from '../../src/db/sqlite/erasures.ts';
import { openDatabase } from '../../src/db/sqlite/open.ts';
import { SqliteRecall } from '../../src/db/sqlite/recall.ts';
import { SqliteWriter } from '../../src/db/sqlite/writer.ts';
import { createLogger } from '../../src/log.ts';
import { start } from '../support/harness.ts';

const MESSAGES = 1500;

/** The database of a stopped server, in which one session has said "note 1" to "note 1500". */
async function backlog() {
  const app = await start();
  const { id } = await app.session({ metadata: { memory_scope: 'ann' } });
  await app.stop();
  const db = openDatabase(app.dataDir, 'normal');
  const writer = new SqliteWriter(db.$client, createLogger('silent'), 2 ** 20);
  onTestFinished(() => writer.checkpoints.close());
  db.$client.exec(`
    with n(i) as (select 1 union all select i + 1 from n where i < ${MESSAGES})
    insert into messages (session_id, position, id, role, created_at, content)
    select '${id}', i, i, 'user', '2027-01-01', json_array(json_object('type', 'text', 'text', 'note ' || i)) from n`);
  const count = (table: string) => db.$client.prepare(`select count(*) from ${table}`).pluck().get();
  return { id, db, count, writer, index: new SqliteRecall(writer) };
}

const search = async (index, text: string) =>
  (await index.search(text, { scope: 'ann', asker: 'ses_other', limit: 2 })).map((passage) => passage.text);

it('lets other work run while it catches up, and indexes each message once', async () => {
  const { index, count, writer } = await backlog();
  const runs = [index.catchUp(), new SqliteRecall(writer).catchUp()];
  await nextTurnOfLoop();
  expect(count('recall_passages')).toBeLessThan(MESSAGES);
  await Promise.all(runs);
  expect(count('recall_passages')).toBe(MESSAGES);
});

it('finds an old passage by its rare word, among more than it will rank', async () => {
  const { index } = await backlog();
  await index.catchUp();
  expect(await search(index, 'note 7')).toEqual(['note 7']);
  expect(await search(index, 'note')).toHaveLength(2);
});

it('stops quietly when the database closes', async () => {
  const { index, db } = await backlog();
  const run = index.catchUp();
  db.$client.close();
  await expect(run).resolves.toBeUndefined();
});

describe('erasing', () => {
  /** The backlog, indexed, with a second session `ses_few` that has said "secret 1" to "secret 3". */
  async function indexed() {
    const parts = await backlog();
    const sqlite = parts.db.$client;
    sqlite.exec(`
      create temp table copy as select * from sessions; update copy set seq = null, id = 'ses_few';
      insert into sessions select * from copy;
      insert into messages (session_id, position, id, role, created_at, content)
      select 'ses_few', position, id, role, created_at, replace(content, 'note', 'secret') from messages limit 3`);
    await parts.index.catchUp();
    const remove = (id: string) => sqlite.prepare('delete from sessions where id = ?').run(id);
    const entries = (word: string) => parts.count(`recall_index('${termsOf(word, 'ann')}')`);
    const spares = () => parts.count("sqlite_master where name like 'recall_spare%'");
    const isInFile = async (word: string) => {
      await parts.writer.checkpoints.run('TRUNCATE');
      return fs.readFileSync(sqlite.name).includes(termsOf(word, 'ann')[0]);
    };
    return { ...parts, sqlite, remove, entries, spares, isInFile, erasures: new Erasures(parts.writer) };
  }

  it('forgets a session at once, and leaves the work to later', async () => {
    const { id, index, count, remove } = await indexed();
    remove(id);
    expect([count('recall_passages'), await search(index, 'note 7')]).toEqual([MESSAGES + 3, []]);
  });

  it('takes a few passages out of the index in place', async () => {
    const { erasures, remove, entries, isInFile, sqlite } = await indexed();
    const schema = sqlite.pragma('schema_version');
    remove('ses_few');
    await erasures.erase('ses_few');
    expect([entries('secret'), entries('note'), await isInFile('secret')]).toEqual([0, MESSAGES, false]);
    expect(sqlite.pragma('schema_version')).toEqual(schema);
  });

  it('makes the index anew without many passages, in fewer commits than there are passages', async () => {
    const { id, erasures, remove, entries, spares, isInFile, writer, index, count, sqlite } = await indexed();
    const settings = () => sqlite.prepare('select * from recall_index_config').all();
    const [before, write] = [settings(), vi.spyOn(writer, 'write')];
    expect(await isInFile('note')).toBe(true);
    remove(id);
    await erasures.erase(id);
    expect([entries('note'), await isInFile('note'), spares(), count('recall_passages')]).toEqual([0, false, 0, 3]);
    expect([await search(index, 'secret 2'), settings()]).toEqual([['secret 2', expect.any(String)], before]);
    expect(write.mock.calls.length).toBeLessThan(MESSAGES / 2);
  });

  it('does not hold a small session behind a large one, and leaves it in neither index', async () => {
    const { id, erasures, remove, entries, spares, isInFile, count, sqlite, writer } = await indexed();
    // The rebuild goes by id, and must have copied these when they are deleted.
    sqlite.exec(`
      update recall_passages set id = id + 20000 where session_id <> 'ses_few';
      insert into recall_index (recall_index) values ('delete-all');
      insert into recall_index (rowid, terms) select id, terms from recall_passages`);
    remove(id);
    const large = erasures.erase(id);
    while (!spares() || count('recall_spare_docsize') < 3) await writer.inTurn(async () => undefined);
    remove('ses_few');
    await erasures.erase('ses_few');
    expect(count('recall_passages')).toBeGreaterThan(0);
    await large;
    expect([entries('secret'), await isInFile('secret'), count('recall_passages')]).toEqual([0, false, 0]);
  });

  it('goes on after a crash at any step', async () => {
    const { id, remove, entries, spares, isInFile, writer, count } = await indexed();
    remove(id);
    const write = writer.write.bind(writer);
    let isDone = false;
    for (let life = 1; !isDone; life *= 2) {
      let steps = life;
      writer.write = (...values) => (steps-- > 0 ? write(...values) : Promise.reject(new Error('killed')));
      isDone = await new Erasures(writer).eraseAll().catch(() => false);
    }
    expect([entries('note'), entries('secret'), await isInFile('note')]).toEqual([0, 3, false]);
    expect([spares(), count('recall_forgotten')]).toEqual([0, 0]);
  });
});

it('passages are short and whole, and lose nothing but the space between them', () => {
  const piece = fc.oneof(fc.lorem({ mode: 'sentences' }), fc.constantFrom('\n', '。', '🙂'.repeat(450), 'x'));
  const property = fc.property(fc.array(piece, { maxLength: 30 }), (pieces) => {
    const passages = passagesOf(pieces.join(''));
    expect(passages.filter((text) => !text || text.length > 800 || !text.isWellFormed())).toEqual([]);
    expect(passages.join('').replace(/\s/g, '')).toBe(pieces.join('').replace(/\s/g, ''));
  });
  fc.assert(property, { seed: 7 });
});
