import type Sqlite from 'better-sqlite3';
import { yieldToEventLoop } from '../../event-loop.ts';
import { TermBatch } from '../recall-index.ts';
import type { Statement } from './writer-thread.ts';

const PASSAGES_PER_SLICE = 50;
const MAX_SLICES_PER_BATCH = 40;

const SELECT_PASSAGES = `select id, terms from recall_passages where session_id = ?
  order by scope, position, part limit ${PASSAGES_PER_SLICE} offset ?`;
const DELETE_TERMS =
  'delete from recall_terms where (term, passage) in (select value ->> 0, value ->> 1 from json_each(?))';
const DELETE_PASSAGES = 'delete from recall_passages where id in (select value from json_each(?))';

/**
 * The slices that erase a deleted session from the recall index, which on PostgreSQL a cascade does. Each must be
 * committed before the next is asked for. A passage outlasts its terms, since it has the only list of them.
 */
export async function* erasePassages(reader: Sqlite.Database, session: string): AsyncGenerator<Statement> {
  const select = reader.prepare<[string, number], { id: number; terms: string }>(SELECT_PASSAGES);
  while (select.get(session, 0)) {
    const [batch, slicesOfIds] = [new TermBatch<[term: string, passage: number]>(), [] as number[][]];
    while (!batch.isFull && slicesOfIds.length < MAX_SLICES_PER_BATCH) {
      await yieldToEventLoop();
      const passages = select.all(session, slicesOfIds.length * PASSAGES_PER_SLICE);
      if (passages.length === 0) break;
      for (const { id, terms } of passages) for (const term of terms.split(' ')) batch.add([term, id]);
      slicesOfIds.push(passages.map(({ id }) => id));
    }
    for (const terms of batch.takeSlices()) yield { sql: DELETE_TERMS, params: [JSON.stringify(terms)] };
    for (const ids of slicesOfIds) yield { sql: DELETE_PASSAGES, params: [JSON.stringify(ids)] };
  }
}
