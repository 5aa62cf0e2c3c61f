import { setImmediate as nextTurnOfLoop } from 'node:timers/promises';
import type Sqlite from 'better-sqlite3';
import type { Message } from '../../protocol/content.ts';
import { termsOf } from '../passages.ts';
import { MAX_CANDIDATES, type Passage, passagesIn, queryTerms, type Recall, type Search, scopeOf } from '../recall.ts';
import type { SqliteWriter } from './writer.ts';

// The driver is synchronous, so every session waits while this file works. These bound each wait.
const BATCH_MS = 4;
const MESSAGES_NOTED_AT_ONCE = 500;

type Behind = { session_id: string; position: number; metadata: string };
type StoredMessage = Pick<Message, 'role' | 'created_at'> & { position: number; content: string };

/** Plain SQL, because drizzle's schema cannot describe FTS5 or triggers. The tables are in the `recall` migration. */
const prepare = (sqlite: Sqlite.Database) => ({
  unnoted: sqlite.prepare<[], { after: number; through: number | null }>(`
    select c.seq as after,
      (select max(seq) from (select seq from messages where seq > c.seq order by seq limit ${MESSAGES_NOTED_AT_ONCE}))
      as through
    from recall_cursor c`),
  markBehind: sqlite.prepare<[number, number]>(`
    insert into recall_sessions (session_id)
    select id from sessions
    where id in (select session_id from messages where seq > ? and seq <= ?) and metadata ->> 'memory_scope' is not null
    on conflict do update set behind = 1`),
  moveCursor: sqlite.prepare<[number]>('update recall_cursor set seq = ?'),
  behind: sqlite.prepare<[], Behind>(`
    select session_id, position, metadata from recall_sessions cross join sessions on id = session_id
    where behind limit 1`),
  messageAfter: sqlite.prepare<[string, number], StoredMessage>(`
    select position, role, created_at, content from messages where session_id = ? and position > ?
    order by position limit 1`),
  addPassage: sqlite.prepare<[string, string, string, string, string]>(
    'insert into recall_passages (session_id, role, created_at, text, terms) values (?, ?, ?, ?, ?)',
  ),
  addTerms: sqlite.prepare<[number | bigint, string]>('insert into recall_index (rowid, terms) values (?, ?)'),
  markIndexed: sqlite.prepare<[number, string]>('update recall_sessions set position = ? where session_id = ?'),
  markCaughtUp: sqlite.prepare<[string]>('update recall_sessions set behind = 0 where session_id = ?'),
  count: sqlite.prepare<[string], { count: number }>(
    `select count(*) as count from (select 1 from recall_index where recall_index match ? limit ${MAX_CANDIDATES})`,
  ),
  // Checksums can collide, so it is the session's own scope that decides. Forks repeat texts, hence the grouping.
  best: sqlite.prepare<Search & { match: string }, Passage>(`
    with found as materialized (
      select rowid, rank from recall_index where recall_index match @match order by rowid desc limit ${MAX_CANDIDATES})
    select p.role, max(p.created_at) as created_at, p.text
    from found cross join recall_passages p on p.id = found.rowid cross join sessions s on s.id = p.session_id
    where s.id <> @asker and cast(s.metadata ->> 'memory_scope' as text) = @scope
      and s.owner is (select owner from sessions where id = @asker)
    group by p.text, p.role order by min(found.rank), 2 desc limit @limit`),
});

export class SqliteRecall implements Recall {
  readonly #writer: SqliteWriter;
  readonly #sql: ReturnType<typeof prepare>;
  #catchingUp: Promise<void> | undefined;

  constructor(writer: SqliteWriter) {
    this.#writer = writer;
    this.#sql = prepare(writer.sqlite);
  }

  /** Indexes what is new, giving way to other work between batches. All callers share one run. */
  catchUp(): Promise<void> {
    this.#catchingUp ??= this.#runBatches();
    return this.#catchingUp;
  }

  async search(text: string, { scope, asker, limit }: Search): Promise<Passage[]> {
    const terms = this.#rarest(queryTerms(text, scope));
    return terms.length ? this.#sql.best.all({ match: terms.join(' OR '), scope, asker, limit }) : [];
  }

  async #runBatches(): Promise<void> {
    try {
      await nextTurnOfLoop();
      await this.#writer.writeSlices(() => this.#batch());
    } catch (error) {
      if (this.#writer.sqlite.open) throw error;
    } finally {
      this.#catchingUp = undefined;
    }
  }

  /** False once nothing is left to do. */
  #batch(): boolean {
    const deadline = performance.now() + BATCH_MS;
    while (this.#noteNewMessages() || this.#indexOneMessage()) if (performance.now() > deadline) return true;
    return false;
  }

  #noteNewMessages(): boolean {
    const unnoted = this.#sql.unnoted.get();
    if (!unnoted?.through) return false;
    this.#sql.markBehind.run(unnoted.after, unnoted.through);
    this.#sql.moveCursor.run(unnoted.through);
    return true;
  }

  #indexOneMessage(): boolean {
    const session = this.#sql.behind.get();
    if (!session) return false;
    const { session_id, position, metadata } = session;
    const scope = scopeOf(JSON.parse(metadata));
    const message = scope && this.#sql.messageAfter.get(session_id, position);
    if (!message) {
      this.#sql.markCaughtUp.run(session_id);
      return true;
    }
    for (const passage of passagesIn({ role: message.role, content: JSON.parse(message.content) })) {
      const terms = termsOf(passage, scope).join(' ');
      const added = this.#sql.addPassage.run(session_id, message.role, message.created_at, passage, terms);
      this.#sql.addTerms.run(added.lastInsertRowid, terms);
    }
    this.#sql.markIndexed.run(message.position, session_id);
    return true;
  }

  /** As many terms as can be ranked quickly. The rare ones say the most, and match the fewest passages. */
  #rarest(terms: string[]): string[] {
    const counted = terms.map((term) => ({ term, count: this.#sql.count.get(term)?.count ?? 0 }));
    let candidates = 0;
    return counted
      .filter(({ count }) => count > 0)
      .sort((a, b) => a.count - b.count)
      .filter(({ count }) => {
        candidates += count;
        return candidates <= MAX_CANDIDATES;
      })
      .map(({ term }) => term);
  }
}
