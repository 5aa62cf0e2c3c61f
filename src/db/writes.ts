// What can be written, whatever the database. Each store has only to save rows and to run statements.
import { and, eq, getTableColumns, isNotNull, lt, type SQLWrapper, sql, type Table } from 'drizzle-orm';
import type { Spent } from '../protocol/usage.ts';
import type { Dialect } from './dialect.ts';
import { isChildOf, isInFamily } from './family.ts';
import { beginErasure, chargeOwner, USAGE_COLUMNS } from './owners.ts';
import { type IndexRows, insertIntoIndex, scopeDigest } from './recall-index.ts';
import * as schema from './schema.ts';
import { isInSlice, type Slice } from './slices.ts';
import { type WebhookOperation, webhookQuery } from './webhooks.ts';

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
  rewind: schema.RewindRow;
  event: schema.EventRow;
  webhook: schema.WebhookRow;
  token: schema.TokenRow;
  owner: schema.OwnerRow;
  preview: schema.PreviewRow;
  operator_token: schema.OperatorTokenRow;
  idempotency_key: schema.IdempotencyRow;
  removal: schema.RemovalRow;
}

export type RowType = keyof Rows;

/** A write that is more than saving one row. */
export type Operation =
  | { type: 'delete_session'; id: string }
  | { type: 'delete_slice'; slice: Slice }
  | { type: 'finish_removal'; id: string }
  /** Copies messages or calls, as far as they belong to a history of that length. */
  | { type: 'copy_slice'; slice: Slice; to: string; length: number }
  /** `continue_fork` and `finish_fork` fail their commit once the fork has been abandoned. */
  | { type: 'continue_fork' | 'finish_fork' | 'abandon_fork'; id: string }
  | ({ type: 'add_to_index' } & IndexRows)
  | { type: 'forget_steer'; id: string }
  | WebhookOperation
  | { type: 'delete_token' | 'delete_preview'; id: string }
  | { type: 'delete_all_tokens' }
  | ({ type: 'charge_owner'; id: string } & Spent)
  | { type: 'begin_erasure'; id: string; now: string }
  | { type: 'finish_erasure'; id: string }
  | { type: 'delete_expired'; now: string };

export type Change = Readonly<{ [Type in RowType]: { type: Type; row: Rows[Type] } }[RowType] | Operation>;

/** Rows are inserted. Given a `key`, a row that exists is updated, save for the `fixed` columns and their indexes. */
export interface Save {
  table: keyof schema.Tables;
  key?: string[];
  fixed?: string[];
  /** The SQL of a column's new value, where that is not simply the row's. */
  updates?: Record<string, string>;
}

/** An open turn that is saved with no input keeps the one that it has. */
const KEEP_INPUT = 'case when excluded.ended_at is null then coalesce(excluded.input, turns.input) end';

export const SAVES: Record<RowType, Save> = {
  settings: { table: 'sessions', key: ['id'] },
  listing: { table: 'listings', key: ['session_id'] },
  counters: { table: 'counters', key: ['session_id'] },
  turn: {
    table: 'turns',
    key: ['id'],
    fixed: ['session_id', 'position', 'output_schema'],
    updates: { input: KEEP_INPUT },
  },
  steer: { table: 'steers', key: ['id'], fixed: ['session_id', 'position'] },
  call: { table: 'calls', key: ['session_id', 'call_id'] },
  job: { table: 'jobs', key: ['session_id', 'id'], fixed: ['position'] },
  rewind: { table: 'rewinds', key: ['session_id', 'position'] },
  summary: { table: 'summaries', key: ['session_id', 'through'] },
  message: { table: 'messages' },
  event: { table: 'events' },
  webhook: { table: 'webhooks' },
  token: { table: 'tokens' },
  owner: { table: 'owners', key: ['id'], fixed: [...USAGE_COLUMNS, 'cost', 'erased_at'] },
  preview: { table: 'previews' },
  operator_token: { table: 'operatorToken', key: ['id'] },
  idempotency_key: { table: 'idempotencyKeys' },
  removal: { table: 'removals' },
};

/** The parts of a save's SQL that both databases share. */
export function describeSave(table: Table, { key, fixed = [], updates }: Save) {
  const columns = Object.values(getTableColumns(table)).filter(({ name }) => name !== 'seq');
  const changing = columns.filter(({ name }) => !key?.includes(name) && !fixed.includes(name));
  const update = changing.map(({ name }) => `"${name}" = ${updates?.[name] ?? `excluded."${name}"`}`).join();
  const names = columns.map(({ name }) => `"${name}"`).join();
  return { columns, names, onConflict: key ? `on conflict (${key.join()}) do update set ${update}` : '' };
}

/** A row with the columns that the store works out itself. A child has no user, so `recall` must not quote it. */
export function rowToStore({ type, row }: { type: RowType; row: object }): Record<string, unknown> {
  const given = row as Record<string, unknown> & schema.SettingsRow;
  if (type === 'turn' && (row as schema.TurnRow).input?.bytes_on_disk) return { ...given, input: null };
  return type === 'settings' ? { ...given, scope: given.parent ? null : scopeDigest(given.metadata) } : given;
}

/** `ifUnchanged` is the error that undoes the commit if the query changes no row. */
export function statementsOf(operation: Operation, dialect: Dialect): { query: SQLWrapper; ifUnchanged?: string }[] {
  const isChecked = operation.type === 'continue_fork' || operation.type === 'finish_fork';
  const ifUnchanged = isChecked ? 'another node took the fork for abandoned' : undefined;
  return queriesOf(operation, dialect).map((query) => ({ query, ifUnchanged }));
}

function queriesOf(operation: Operation, dialect: Dialect): SQLWrapper[] {
  const { db, tables } = dialect;
  const { counters, idempotencyKeys, listings, owners, previews, removals, sessions, steers, tokens } = tables;
  const isForking = (id: string) => and(eq(removals.session_id, id), eq(removals.status, 'forking'));
  switch (operation.type) {
    case 'delete_session':
      return [
        ...[listings, counters, tokens, previews, tables.webhooks].map((table) =>
          db.delete(table).where(isInFamily(table.session_id, operation.id)),
        ),
        db.delete(idempotencyKeys).where(and(eq(idempotencyKeys.resource_id, operation.id), schema.IS_CHAT_ID)),
        sql`insert into ${removals} (session_id, status) select id, 'deleted' from ${sessions} where ${isChildOf(sessions.id, operation.id)}`,
        db.delete(sessions).where(isInFamily(sessions.id, operation.id)),
        sql`insert into ${removals} (session_id, status) values (${operation.id}, 'deleted')`,
      ];
    case 'delete_slice':
      return [db.delete(tables[operation.slice.table]).where(isInSlice(operation.slice, dialect))];
    case 'finish_removal':
      return [db.delete(removals).where(eq(removals.session_id, operation.id))];
    case 'copy_slice':
      return operation.slice.table === 'calls' ? copyCalls(operation, dialect) : copyMessages(operation, dialect);
    case 'continue_fork':
      return [db.update(removals).set({ status: 'forking' }).where(isForking(operation.id))];
    case 'finish_fork':
      return [db.delete(removals).where(isForking(operation.id))];
    case 'abandon_fork':
      return [db.update(removals).set({ status: 'abandoned' }).where(isForking(operation.id))];
    case 'add_to_index':
      return [insertIntoIndex(operation, dialect)];
    case 'forget_steer':
      return [db.update(steers).set({ persist: false, content: null }).where(eq(steers.id, operation.id))];
    case 'claim_webhook':
    case 'delete_webhooks':
    case 'delete_steer_webhooks':
      return [webhookQuery(operation, dialect)];
    case 'delete_token':
      return [db.delete(tokens).where(eq(tokens.id, operation.id))];
    case 'delete_preview':
      return [db.delete(previews).where(eq(previews.id, operation.id))];
    case 'delete_all_tokens':
      return [db.delete(tokens), db.delete(previews)];
    case 'charge_owner':
      return [chargeOwner(dialect, operation.id, operation)];
    case 'begin_erasure':
      return beginErasure(dialect, operation.id, operation.now);
    case 'finish_erasure':
      return [db.delete(owners).where(and(eq(owners.id, operation.id), isNotNull(owners.erased_at)))];
    case 'delete_expired':
      return [tokens, previews, idempotencyKeys].map((table) =>
        db.delete(table).where(lt(table.expires_at, operation.now)),
      );
  }
}

type Copy = Operation & { type: 'copy_slice' };

function copyCalls({ slice, to, length }: Copy, dialect: Dialect): SQLWrapper[] {
  const { calls } = dialect.tables;
  const copy = sql`
    insert into ${calls} (session_id, call_id, turn_id, reply, place, name, state, outcome, reason, approved_by)
    select ${to}, call_id, turn_id, reply, place, name, state, outcome, reason, approved_by
    from ${calls} where ${isInSlice(slice, dialect)} and reply <= ${length}`;
  return [copy];
}

/** Each copied message gets its event too, so that a fork's stream replays its whole history. */
function copyMessages({ slice, to, length }: Copy, dialect: Dialect): SQLWrapper[] {
  const { messages, events } = dialect.tables;
  const wanted = isInSlice({ ...slice, through: Math.min(Number(slice.through), length) }, dialect);
  const names = Object.keys(getTableColumns(messages)).filter((name) => name !== 'seq' && name !== 'session_id');
  const columns = sql.raw(names.join());
  const copy = sql`
    insert into ${messages} (session_id, ${columns}) select ${to}, ${columns}
    from ${messages} where ${wanted} order by position`;
  const addEvents = sql`
    insert into ${events} (session_id, position, type, turn_id, created_at, message, data)
    select ${to}, position, 'message.completed', turn_id, created_at, position, '{}' from ${messages} where ${wanted}`;
  return [copy, addEvents];
}
