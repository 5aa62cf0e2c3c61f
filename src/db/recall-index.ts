// The SQL of the index behind the `recall` plugin: passages, and a table of their terms. Both databases run all of it.
import { and, desc, eq, isNotNull, lt, type SQL, sql } from 'drizzle-orm';
import { digest } from '../ids.ts';
import type { Message } from '../protocol/content.ts';
import { isBlank } from '../protocol/text.ts';
import type { Dialect } from './dialect.ts';

export const MAX_CANDIDATES = 1000;
export const SESSIONS_PER_PAGE = 200;
const TERMS_PER_BATCH = 100_000;
const MIN_TERMS_PER_SLICE = 200;

/** The `part` of an empty passage which says that a session is wholly indexed up to its position. */
export const PROGRESS_MARK = -1;

export type Passage = Pick<Message, 'role' | 'created_at'> & { text: string };
export type NewPassage = Passage & { position: number; part: number; terms: string };
export type NewTerm = [term: string, position: number, part: number, weight: number];
export type IndexRows = { id: string; scope: string } & ({ passages: NewPassage[] } | { terms: NewTerm[] });

export type Progress = { id: string; indexed: number; length: number };
export type ChangeCursor = { updated_at: string; seq: number };

export interface Search {
  scope: string;
  /** The session that asks. Its own passages are left out, and so are those of any other owner than its own. */
  asker: string;
  limit: number;
}

/** A scope is a string or, since user ids often are, a whole number. With anything else a session has none. */
export function scopeOf({ memory_scope: scope }: Readonly<Record<string, unknown>>): string | undefined {
  if (Number.isSafeInteger(scope)) return String(scope);
  return typeof scope === 'string' && !isBlank(scope) ? scope : undefined;
}

/** The value of `sessions.scope`. */
export function scopeDigest(metadata: Readonly<Record<string, unknown>>): string | null {
  const scope = scopeOf(metadata);
  return scope === undefined ? null : digest(scope);
}

/**
 * Sorts many rows of the table of terms into slices. Checksums scatter a passage's terms over the whole table, so
 * writing them passage by passage would rewrite a page for each, and writing them in order shares the pages.
 */
export class TermBatch<Row extends [term: string, ...rest: number[]]> {
  /** Rows by the start of their term, so that no sort is long enough to stall the event loop. */
  readonly #buckets = new Map<string, Row[]>();
  #size = 0;

  get isFull(): boolean {
    return this.#size >= TERMS_PER_BATCH;
  }

  add(row: Row): void {
    const start = row[0].slice(0, 2);
    if (!this.#buckets.get(start)?.push(row)) this.#buckets.set(start, [row]);
    this.#size++;
  }

  *takeSlices(): Generator<Row[]> {
    // The larger the batch, the more terms share a page, and the more a slice can take.
    const perSlice = Math.max(MIN_TERMS_PER_SLICE, Math.ceil(this.#size / 100));
    let rows: Row[] = [];
    for (const [, bucket] of [...this.#buckets].sort(byFirst)) {
      rows = rows.concat(bucket.sort(byFirst));
      while (rows.length > perSlice) yield rows.splice(0, perSlice);
    }
    if (rows.length > 0) yield rows;
    this.#buckets.clear();
    this.#size = 0;
  }
}

const byFirst = (a: [string, ...unknown[]], b: [string, ...unknown[]]) => Number(a[0] > b[0]) - Number(a[0] < b[0]);

/** The entries of an object or a list, as rows of `key` and `value`. The SQL is the same however many there are. */
const entriesOf = (entries: object): SQL => sql`json_each(${JSON.stringify({ ...entries })})`;

/** Adds nothing that is there already, and nothing if the session has left the scope or is gone. */
export function insertIntoIndex({ id, scope, ...added }: IndexRows, { tables, forKeyShare }: Dialect): SQL {
  const { passages, sessions, terms } = tables;
  const inScope = sql`s.id = ${id} and s.scope = ${digest(scope)}`;
  // Given a join in place of the subquery, PostgreSQL may compare every term with every passage of the session.
  if ('terms' in added)
    return sql`insert into ${terms} (term, weight, passage)
      select value ->> 0, cast(value ->> 3 as real), (
        select p.id from ${passages} p where p.session_id = s.id and p.scope = s.scope
          and p.position = cast(value ->> 1 as bigint) and p.part = cast(value ->> 2 as bigint))
      from ${sessions} s cross join ${entriesOf(added.terms)} g where ${inScope} ${forKeyShare}
      on conflict do nothing`;
  const encoded = added.passages.map((passage) => ({ ...passage, text: passages.text.mapToDriverValue(passage.text) }));
  return sql`insert into ${passages} (session_id, scope, position, part, role, created_at, text, terms)
    select s.id, s.scope, cast(value ->> 'position' as bigint), cast(value ->> 'part' as bigint),
      value ->> 'role', value ->> 'created_at', value ->> 'text', value ->> 'terms'
    from ${sessions} s cross join ${entriesOf(encoded)} g where ${inScope} ${forKeyShare}
    on conflict do nothing`;
}

export function createRecallReads({ db, tables: { counters, messages, passages, sessions, terms } }: Dialect) {
  const indexed = sql`(select coalesce(max(p.position), 0) from ${passages} p
    where p.session_id = ${sessions}.id and p.scope = ${sessions}.scope and p.part = ${PROGRESS_MARK})`;
  const length = sql`(select coalesce(max(m.position), 0) from ${messages} m where m.session_id = ${sessions}.id)`;
  const progress = { id: sessions.id, indexed: indexed.mapWith(Number), length: length.mapWith(Number) };
  return {
    /** A page of the sessions in one scope or in any, newest first, with how far each is indexed. */
    async indexProgress(scope: string | undefined, before = Number.MAX_SAFE_INTEGER) {
      const isInScope = scope === undefined ? isNotNull(sessions.scope) : eq(sessions.scope, digest(scope));
      return db
        .select({ ...progress, seq: sessions.seq })
        .from(sessions)
        .where(and(isInScope, lt(sessions.seq, before)))
        .orderBy(desc(sessions.seq))
        .limit(SESSIONS_PER_PAGE);
    },

    /** A page like that of `indexProgress`, of the sessions that changed after a point, in the order of their changes. */
    async indexProgressAfter(scope: string, after: ChangeCursor) {
      const { updated_at, seq } = counters;
      const isLater = sql`(${updated_at}, ${seq}) > (${after.updated_at}, ${after.seq})`;
      // The cross join keeps SQLite from starting with the scope's sessions.
      return db
        .select({ ...progress, updated_at, seq })
        .from(counters)
        .crossJoin(sessions)
        .where(and(isLater, eq(sessions.id, counters.session_id), eq(sessions.scope, digest(scope))))
        .orderBy(updated_at, seq)
        .limit(SESSIONS_PER_PAGE);
    },

    /** How many passages have each term, counted up to `MAX_CANDIDATES`. */
    async termCounts(wanted: string[]) {
      const matches = sql`select 1 from ${terms} where term = w.key limit ${MAX_CANDIDATES}`;
      return db
        .select({ term: sql<string>`w.key`, count: sql`(select count(*) from (${matches}) m)`.mapWith(Number) })
        .from(sql`${entriesOf(Object.fromEntries(wanted.map((term) => [term, null])))} w`);
    },

    /**
     * Ranks the newest passages that have one of the `candidateTerms`. Checksums can collide, so it is the session's own
     * scope that decides. Forks repeat texts, hence the grouping.
     */
    async bestPassages(
      candidateTerms: string[],
      weights: Record<string, number>,
      { scope, asker, limit }: Search,
    ): Promise<Passage[]> {
      const best = sql`
        with candidates as materialized (
          select distinct passage from ${terms} where term in ${candidateTerms}
          order by passage desc limit ${MAX_CANDIDATES}),
        scores as materialized (
          select t.passage, sum(t.weight * cast(cast(w.value as text) as real)) as score
          from ${entriesOf(weights)} w cross join candidates c cross join ${terms} t
          where t.term = w.key and t.passage = c.passage group by t.passage)
        select p.role, max(p.created_at) as created_at, p.text, max(score) as score
        from scores cross join ${passages} p cross join ${sessions} s
        where p.id = passage and s.id = p.session_id and s.id <> ${asker} and s.scope = ${digest(scope)}
          and p.scope = s.scope and s.owner is not distinct from (select owner from ${sessions} where id = ${asker})
        group by p.text, p.role`;
      const [role, created_at] = [sql<Passage['role']>`role`, sql<string>`created_at`];
      return db
        .select({ role, created_at, text: sql`text`.mapWith(passages.text) })
        .from(sql`(${best}) best`)
        .orderBy(sql`score desc, created_at desc`)
        .limit(limit);
    },
  };
}
