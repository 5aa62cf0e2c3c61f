import { sql } from 'drizzle-orm';
import { digest } from '../../ids.ts';
import { sharedRun } from '../../shared-run.ts';
import { termsOf } from '../passages.ts';
import { MAX_CANDIDATES, type Passage, passagesIn, queryTerms, type Recall, type Search } from '../recall.ts';
import { messages, passages, sessions, terms } from './schema.ts';
import type { PostgresStore } from './store.ts';

const MESSAGES_AT_ONCE = 8;
const TYPICAL_TERMS = 40;

/** The half of BM25 that a passage decides by itself: how much each of its terms counts. */
function weigh(all: string[]): Record<string, number> {
  const counts = new Map<string, number>();
  for (const term of all) counts.set(term, (counts.get(term) ?? 0) + 1);
  const damping = 0.3 + (0.9 * all.length) / TYPICAL_TERMS;
  return Object.fromEntries([...counts].map(([term, count]) => [term, count / (count + damping)]));
}

/** A scope is indexed when one of its sessions asks. Nodes that do so together write the same rows, and one set stays. */
export class PostgresRecall implements Recall {
  readonly #store: PostgresStore;
  readonly #runs = new Map<string, Promise<void>>();

  constructor(store: PostgresStore) {
    this.#store = store;
  }

  async catchUp(scope?: string): Promise<void> {
    if (scope === undefined) return;
    return sharedRun(this.#runs, scope, () => this.#indexScope(scope));
  }

  /** Checksums can collide, so it is the session's own scope that decides. Forks repeat texts, hence the grouping. */
  async search(text: string, { scope, asker, limit }: Search): Promise<Passage[]> {
    const found = await this.#rows<Passage>(sql`
      with matches as (
        select passage, weight, count(*) over (partition by wanted) as matched
        from unnest(${sql.param(queryTerms(text, scope))}::text[]) wanted, lateral (
          select passage, weight from ${terms} where term = wanted order by passage desc limit ${MAX_CANDIDATES}) latest),
      scores as (select passage, sum(weight * ln(1 + ${MAX_CANDIDATES}::real / matched)) as score from matches group by 1)
      select p.role, max(p.created_at) as created_at, p.text
      from scores join ${passages} p on p.id = passage join ${sessions} s on s.id = p.session_id
      where s.id <> ${asker} and s.scope = ${digest(scope)} and p.scope = s.scope
        and s.owner is not distinct from (select owner from ${sessions} where id = ${asker})
      group by p.text, p.role order by max(score) desc, 2 desc limit ${limit}`);
    return found.map((passage) => ({ ...passage, text: String(passages.text.mapFromDriverValue(passage.text)) }));
  }

  async #indexScope(scope: string): Promise<void> {
    const behind = await this.#rows<{ id: string; indexed: string; length: string }>(sql`
      select * from (
        select id,
          (select coalesce(max(position), 0) from ${passages} where session_id = s.id and scope = s.scope) as indexed,
          (select max(position) from ${messages} where session_id = s.id) as length
        from ${sessions} s where scope = ${digest(scope)} order by seq desc) progress
      where indexed < length`);
    for (const { id, indexed, length } of behind)
      for (let from = Number(indexed) + 1; from <= Number(length); from += MESSAGES_AT_ONCE)
        await this.#indexMessages(id, scope, from);
  }

  async #indexMessages(id: string, scope: string, from: number): Promise<void> {
    const batch = await this.#store.read.messagesBetween(id, from, from + MESSAGES_AT_ONCE - 1);
    const given = batch.flatMap((message) => {
      const { position, role, created_at } = message;
      const texts = passagesIn(message);
      if (texts.length === 0 && message === batch.at(-1)) texts.push('');
      return texts.map((text, part) => {
        const weights = weigh(termsOf(text, scope));
        return { position, part, role, created_at, text: passages.text.mapToDriverValue(text), weights };
      });
    });
    await this.#rows(sql`
      with given as (
        select * from json_to_recordset(${JSON.stringify(given)})
        as (position bigint, part bigint, role text, created_at text, text text, weights json)),
      session as (select id from ${sessions} where id = ${id} for key share),
      added as (
        insert into ${passages} (session_id, scope, position, part, role, created_at, text)
        select id, ${digest(scope)}, position, part, role, created_at, text from session, given
        on conflict do nothing returning id, position, part)
      insert into ${terms} (term, passage, weight)
      select key, id, value::real from added join given using (position, part), json_each_text(weights)`);
  }

  async #rows<Row>(query: ReturnType<typeof sql>): Promise<Row[]> {
    return (await this.#store.guard('recall', () => this.#store.db.execute(query))).rows as Row[];
  }
}
