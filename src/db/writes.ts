// What can be written, whatever the database. Each store has only to save rows and to run statements.
import { eq, lt, type SQLWrapper, sql } from 'drizzle-orm';
import type { Dialect } from './dialect.ts';
import type * as schema from './schema.ts';

interface Rows {
  settings: schema.SettingsRow;
  listing: schema.ListingRow;
  counters: schema.CountersRow;
  turn: schema.TurnRow;
  message: schema.MessageRow;
  summary: schema.SummaryRow;
  steer: schema.SteerRow;
  call: schema.CallRow;
  job: schema.JobRow;
  event: schema.EventRow;
  token: schema.TokenRow;
  idempotency_key: schema.IdempotencyRow;
}

export type RowType = keyof Rows;

/** A write that is more than saving one row. */
export type Operation =
  | { type: 'delete_session'; id: string }
  | { type: 'copy_history'; from: string; to: string; state: schema.HistoryState }
  | { type: 'forget_steer'; id: string }
  | { type: 'delete_token'; id: string }
  | { type: 'delete_expired'; now: string };

export type Change = Readonly<{ [Type in RowType]: { type: Type; row: Rows[Type] } }[RowType] | Operation>;

/** Rows are inserted. Given a `key`, a row that exists is updated, save for the `fixed` columns and their indexes. */
export interface Save {
  table: keyof schema.Tables;
  key?: string[];
  fixed?: string[];
}

export const SAVES: Record<RowType, Save> = {
  settings: { table: 'sessions', key: ['id'] },
  listing: { table: 'listings', key: ['session_id'] },
  counters: { table: 'counters', key: ['session_id'] },
  turn: { table: 'turns', key: ['id'], fixed: ['session_id', 'position'] },
  steer: { table: 'steers', key: ['id'], fixed: ['session_id', 'position'] },
  call: { table: 'calls', key: ['session_id', 'call_id'] },
  job: { table: 'jobs', key: ['session_id', 'id'], fixed: ['position'] },
  summary: { table: 'summaries', key: ['session_id', 'through'] },
  message: { table: 'messages' },
  event: { table: 'events' },
  token: { table: 'tokens' },
  idempotency_key: { table: 'idempotencyKeys' },
};

/** `check` is given the number of rows that the query changed, and throws to undo the commit. */
type Statement = { query: SQLWrapper; check?(changed: number): void };

export function statementsOf(operation: Operation, dialect: Dialect): Statement[] {
  if (operation.type === 'copy_history') return copyHistory(operation, dialect);
  return queriesOf(operation, dialect).map((query) => ({ query }));
}

function queriesOf(operation: Exclude<Operation, { type: 'copy_history' }>, { db, tables }: Dialect): SQLWrapper[] {
  const { sessions, idempotencyKeys, ...ofSessions } = tables;
  const { steers, tokens } = tables;
  switch (operation.type) {
    case 'delete_session':
      return [
        ...Object.values(ofSessions).map((table) => db.delete(table).where(eq(table.session_id, operation.id))),
        db.delete(sessions).where(eq(sessions.id, operation.id)),
      ];
    case 'forget_steer':
      return [db.update(steers).set({ persist: false, content: null }).where(eq(steers.id, operation.id))];
    case 'delete_token':
      return [db.delete(tokens).where(eq(tokens.id, operation.id))];
    case 'delete_expired':
      return [tokens, idempotencyKeys].map((table) => db.delete(table).where(lt(table.expires_at, operation.now)));
  }
}

/** Each copied message gets its event too, so that a fork's stream replays its whole history. */
function copyHistory({ from, to, state }: Operation & { type: 'copy_history' }, { tables }: Dialect): Statement[] {
  const { messages, events, summaries, calls } = tables;
  const copySummary = sql`
    insert into ${summaries} (session_id, through, task, last_steer, last_reply, jobs, text)
    select ${to}, through, task, last_steer, last_reply, jobs, text
    from ${summaries} where session_id = ${from} and through = ${state.summarised}`;
  const copyMessages = sql`
    insert into ${messages} (session_id, position, id, turn_id, role, cut_short, created_at, content)
    select ${to}, position, id, turn_id, role, cut_short, created_at, content
    from ${messages} where session_id = ${from} and position <= ${state.length} order by position`;
  const copyCalls = sql`
    insert into ${calls} (session_id, call_id, turn_id, reply, place, name, state, outcome, reason, approved_by)
    select ${to}, call_id, turn_id, reply, place, name, state, outcome, reason, approved_by
    from ${calls} where session_id = ${from} and reply <= ${state.length}`;
  const addEvents = sql`
    insert into ${events} (session_id, position, type, turn_id, created_at, message, data)
    select session_id, position, 'message.completed', turn_id, created_at, position, '{}'
    from ${messages} where session_id = ${to}`;
  // If the messages are all there, so was everything that was read before them.
  const check = (copied: number) => {
    if (copied !== state.length) throw new Error(`session ${from} was deleted while it was being forked`);
  };
  return [{ query: copySummary }, { query: copyCalls }, { query: copyMessages, check }, { query: addEvents }];
}
