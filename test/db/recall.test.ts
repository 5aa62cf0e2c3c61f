import fc from 'fast-check';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { passagesOf, termsOf } from '../../src/db/passages.ts';
import { Recall } from '../../src/db/recall.ts';
import { Refusal } from '../../src/protocol/errors.ts';
import { start } from '../support/harness.ts';
import { StoreSpy } from '../support/store.ts';
import { select, storedText } from './connect.ts';

const PASSAGES = 'recall_passages where part >= 0';
const NOTES = 1500;
const numbered = (count: number, text: (n: number) => string) => Array.from({ length: count }, (_, i) => text(i + 1));

/** A server with the plugin off, and an index on its store. */
async function setUp() {
  const store = new StoreSpy();
  const app = await start({ wrapStore: store.wrap });
  const index = new Recall(store.wrap(store.real));
  async function say(texts: string[]) {
    const session = await app.session({ metadata: { memory_scope: 'ann' } });
    const row = {
      session_id: session.id,
      turn_id: null,
      role: 'user',
      cut_short: null,
      ...{ reruns: null, model: null, usage: null, cost: null, step: null, stop_reason: null, output_schema: null },
      created_at: '2027',
    };
    const rows = texts.map((text, i) => ({
      ...row,
      id: `msg_${i}`,
      position: i + 1,
      content: [{ type: 'text', text }],
    }));
    await store.real.commit(rows.map((row) => ({ type: 'message', row })));
    return session;
  }
  const search = async (text: string) =>
    (await index.search(text, { scope: 'ann', asker: 'ses_other', limit: 2 })).map((passage) => passage.text);
  const count = (table: string) => select(app, `select count(*) as count from ${table}`)[0].count;
  return { app, store, index, say, search, count };
}

describe('indexing', () => {
  it('takes many commits, and has each message once though two runs overlap', async () => {
    const { store, index, say, count } = await setUp();
    await say(numbered(NOTES, (n) => `note ${n}`));
    await Promise.all([index.catchUp(), index.catchUp('ann')]);
    expect([count(PASSAGES), count('recall_terms')]).toEqual([NOTES, 2 * NOTES]);
    expect(store.changes.filter(({ passages, terms }) => (passages ?? terms)?.length > 400)).toEqual([]);
    store.changes.length = 0;
    await index.catchUp();
    expect(store.changes).toEqual([]);
  });

  it('finishes a long message that a failure left half done', async () => {
    const { store, index, say, search } = await setUp();
    await say([numbered(2000, (n) => `w${n}`).join(' ')]);
    let commits = 0;
    store.beforeCommit = () => {
      if (++commits === 3) throw new Refusal('unavailable', 'The test failed this commit.');
    };
    await expect(index.catchUp('ann')).rejects.toThrow('failed this commit');
    await index.catchUp('ann');
    for (const word of ['w1', 'w1000', 'w2000']) expect(await search(word), word).toHaveLength(1);
  });

  it('reaches every session of a scope that has several pages of them', async () => {
    const { index, say, count } = await setUp();
    await Promise.all(numbered(210, String).map((text) => say([text])));
    await index.catchUp('ann');
    expect(count(PASSAGES)).toBe(210);
  });

  it('looks only at what has changed in a large scope, allows for a slow clock, and finds the rest in an hour', async () => {
    const { store, index, say, count } = await setUp();
    const now = Date.now();
    onTestFinished(() => void vi.useRealTimers());
    const sayAt = (seconds: number, sessions: number) => {
      vi.setSystemTime(now + seconds * 1000);
      return Promise.all(numbered(sessions, String).map((text) => say([text])));
    };
    const catchUpAt = async (seconds: number) => {
      vi.setSystemTime(now + seconds * 1000);
      store.reads.length = 0;
      await index.catchUp('ann');
      return count(PASSAGES);
    };
    await sayAt(0, 201);
    expect(await catchUpAt(600)).toBe(201);
    await catchUpAt(600);
    expect(store.reads).toEqual(['indexProgressAfter']);

    await sayAt(570, 201);
    await sayAt(300, 1);
    store.beforeCommit = () => Promise.reject(new Refusal('unavailable', 'The test failed this commit.'));
    await expect(catchUpAt(900)).rejects.toThrow('failed this commit');
    store.beforeCommit = undefined;
    expect(await catchUpAt(900)).toBe(402);
    expect(await catchUpAt(600 + 3600)).toBe(403);
  });

  it('adds nothing for a session that is deleted meanwhile', async () => {
    const { store, index, say, count } = await setUp();
    const session = await say(['note']);
    store.beforeCommit = ([{ terms }]) => terms && session.ok('DELETE', '', undefined, 204);
    await index.catchUp('ann');
    expect([count('recall_passages'), count('recall_terms')]).toEqual([0, 0]);
  });
});

it('finds an old passage by its rare word, among more than it will rank, and ranks by common words too', async () => {
  const { index, say, search } = await setUp();
  await say([...numbered(NOTES, (n) => `note ${n}`), 'memo 7']);
  await index.catchUp();
  expect(await search('note 7')).toEqual(['note 7', 'memo 7']);
  expect(await search('note')).toHaveLength(2);
});

it("erases a large session's words and terms, and keeps those of its neighbours", async () => {
  const { app, index, say, search, count } = await setUp();
  await say(numbered(300, (n) => `before ${n}`));
  const session = await say(numbered(600, (n) => `secret${n} `.repeat(1 + (n % 40))));
  await say(numbered(300, (n) => `later ${n}`));
  await index.catchUp();
  await session.ok('DELETE', '', undefined, 204);
  expect(storedText(app).match(/secret\d+/g)).toBeNull();
  expect(select(app, `select * from recall_terms where term = '${termsOf('secret7', 'ann')}'`)).toEqual([]);
  expect([count(PASSAGES), await search('secret7 299')]).toEqual([
    600,
    expect.arrayContaining(['before 299', 'later 299']),
  ]);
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
