import { setImmediate as nextTurnOfLoop } from 'node:timers/promises';
import type { Message } from '../protocol/content.ts';
import { isBlank, textOf, wholeCharacters } from '../protocol/text.ts';
import type { Database } from './open.ts';
import { passagesOf, termsOf } from './passages.ts';

export type Passage = Pick<Message, 'role' | 'created_at'> & { text: string };

// The driver is synchronous, so every session waits while this file works. These bound each wait.
const BATCH_MS = 4;
const MESSAGES_NOTED_AT_ONCE = 500;
const MAX_MESSAGE_LENGTH = 20_000;
const QUERY_END_LENGTH = 1000;
const QUERY_END_TERMS = 48;
const MAX_CANDIDATES = 1000;

/** A scope is a string or, since user ids often are, a whole number. With anything else a session has none. */
export function scopeOf({ memory_scope: scope }: Readonly<Record<string, unknown>>): string | undefined {
  if (Number.isSafeInteger(scope)) return String(scope);
  return typeof scope === 'string' && !isBlank(scope) ? scope : undefined;
}

/** The two ends of a text. In a long prompt, the question comes before or after what was pasted. */
function queryTerms(text: string, scope: string): string[] {
  const head = termsOf(text.slice(0, QUERY_END_LENGTH), scope).slice(0, QUERY_END_TERMS);
  const tail = termsOf(text.slice(-QUERY_END_LENGTH), scope).slice(-QUERY_END_TERMS);
  return [...new Set([...head, ...tail])];
}

type Behind = { session_id: string; position: number; metadata: string };
type StoredMessage = Pick<Message, 'role' | 'created_at'> & { position: number; content: string };
type Search = { match: string; scope: string; asker: string; limit: number };

/** Plain SQL, because drizzle's schema cannot describe FTS5 or triggers. The tables are in the `recall` migration. */
const prepare = ({ $client: sqlite }: Database) => ({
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
  best: sqlite.prepare<Search, Passage>(`
    with found as materialized (
      select rowid, rank from recall_index where recall_index match @match order by rowid desc limit ${MAX_CANDIDATES})
    select p.role, max(p.created_at) as created_at, p.text
    from found cross join recall_passages p on p.id = found.rowid cross join sessions s on s.id = p.session_id
    where s.id <> @asker and cast(s.metadata ->> 'memory_scope' as text) = @scope
    group by p.text, p.role order by min(found.rank), 2 desc limit @limit`),
});

/** Full-text search over what was said in sessions that have a memory scope. It trails the history, and catches up. */
export class RecallIndex {
  readonly #sqlite: Database['$client'];
  readonly #sql: ReturnType<typeof prepare>;
  #catchingUp: Promise<void> | undefined;

  constructor(db: Database) {
    this.#sqlite = db.$client;
    this.#sql = prepare(db);
  }

  /** Indexes what is new, giving way to other work between batches. All callers share one run. */
  catchUp(): Promise<void> {
    this.#catchingUp ??= this.#runBatches();
    return this.#catchingUp;
  }

  /** The passages of a scope's other sessions that best match a text, best first. */
  async search(text: string, { scope, asker, limit }: Omit<Search, 'match'>): Promise<Passage[]> {
    const terms = this.#rarest(queryTerms(text, scope));
    return terms.length ? this.#sql.best.all({ match: terms.join(' OR '), scope, asker, limit }) : [];
  }

  async #runBatches(): Promise<void> {
    try {
      do await nextTurnOfLoop();
      while (this.#sqlite.open && this.#sqlite.transaction(() => this.#batch()).immediate());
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
    const said = textOf(JSON.parse(message.content), message.role === 'user' ? '\n' : '');
    for (const passage of passagesOf(said.slice(0, wholeCharacters(said, MAX_MESSAGE_LENGTH)))) {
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
