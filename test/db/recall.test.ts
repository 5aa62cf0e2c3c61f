import { setImmediate as nextTurnOfLoop } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, it, onTestFinished } from 'vitest';
import { finishErasures } from '../../src/db/erasures.ts';
import { openDatabase } from '../../src/db/open.ts';
import { passagesOf } from '../../src/db/passages.ts';
import { SqliteRecall } from '../../src/db/sqlite-recall.ts';
import { start } from '../support/harness.ts';

const MESSAGES = 1500;

/** The database of a stopped server, in which one session has said "note 1" to "note 1500". */
async function backlog() {
  const app = await start();
  const { id } = await app.session({ metadata: { memory_scope: 'ann' } });
  await app.stop();
  const db = openDatabase(app.dataDir, 'normal');
  onTestFinished(() => void db.$client.close());
  db.$client.exec(`
    with n(i) as (select 1 union all select i + 1 from n where i < ${MESSAGES})
    insert into messages (session_id, position, id, role, created_at, content)
    select '${id}', i, i, 'user', '2027-01-01', json_array(json_object('type', 'text', 'text', 'note ' || i)) from n`);
  const count = (table: string) => db.$client.prepare(`select count(*) from ${table}`).pluck().get();
  return { db, count, index: new SqliteRecall(db) };
}

const search = async (index, text: string) =>
  (await index.search(text, { scope: 'ann', asker: 'ses_other', limit: 2 })).map((passage) => passage.text);

it('lets other work run while it catches up, and indexes each message once', async () => {
  const { index, count, db } = await backlog();
  const runs = [index.catchUp(), new SqliteRecall(db).catchUp()];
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

it('forgets a deleted session at once, and erases its checksums in steps', async () => {
  const { index, count, db } = await backlog();
  await index.catchUp();
  db.$client.exec(`delete from sessions; create virtual table temp.terms using fts5vocab(main, recall_index, row)`);
  expect([count('recall_passages'), await search(index, 'note 7')]).toEqual([0, []]);
  const erasing = finishErasures(db);
  await nextTurnOfLoop();
  expect(count('terms')).toBeGreaterThan(0);
  await Promise.all([erasing, finishErasures(db)]);
  expect([count('terms'), count('recall_erasures')]).toEqual([0, 0]);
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
