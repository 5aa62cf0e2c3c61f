import { eq, getTableColumns, lt, sql } from 'drizzle-orm';
import type { SQLiteColumn, SQLiteTable } from 'drizzle-orm/sqlite-core';
import { now } from '../time.ts';
import type { Database } from './open.ts';
import * as schema from './schema.ts';

const { calls, counters, events, idempotencyKeys, jobs, messages, sessions, steers, summaries, tokens, turns } = schema;

interface Rows {
  settings: schema.SettingsRow;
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

/** A write that is more than saving one row. */
type Operation =
  | { type: 'delete_session'; id: string }
  | { type: 'copy_history'; from: string; to: string; state: schema.HistoryState }
  | { type: 'forget_steer'; id: string }
  | { type: 'delete_token'; id: string }
  | { type: 'delete_expired'; now: string };

export type Change = Readonly<{ [Type in keyof Rows]: { type: Type; row: Rows[Type] } }[keyof Rows] | Operation>;

/** Inserts a row. Given a `key`, a row that exists is updated, save for the `fixed` columns and their indexes. */
function prepareSave(db: Database, table: SQLiteTable, key?: SQLiteColumn[], fixed: SQLiteColumn[] = []) {
  const columns = Object.values(getTableColumns(table)).filter(({ name }) => name !== 'seq');
  const insert = db.insert(table).values(Object.fromEntries(columns.map(({ name }) => [name, sql.placeholder(name)])));
  const changing = columns.filter((column) => !key?.includes(column) && !fixed.includes(column));
  const set = Object.fromEntries(changing.map(({ name }) => [name, sql`excluded.${sql.identifier(name)}`]));
  // drizzle writes the SQL and encodes the values. Its own binding of placeholders takes half as long as the write.
  const statement = db.$client.prepare((key ? insert.onConflictDoUpdate({ target: key, set }) : insert).toSQL().sql);
  return (row: Record<string, unknown>) =>
    statement.run(columns.map((column) => column.mapToDriverValue(row[column.name])));
}

/** Gives the function that applies a change. Messages and events can only be appended. */
export function prepareWrites(db: Database): (change: Change) => void {
  const save = {
    settings: prepareSave(db, sessions, [sessions.id]),
    counters: prepareSave(db, counters, [counters.session_id]),
    turn: prepareSave(db, turns, [turns.id], [turns.session_id, turns.position]),
    steer: prepareSave(db, steers, [steers.id], [steers.session_id, steers.position]),
    call: prepareSave(db, calls, [calls.session_id, calls.call_id]),
    job: prepareSave(db, jobs, [jobs.session_id, jobs.id], [jobs.position]),
    idempotency_key: prepareSave(db, idempotencyKeys, [idempotencyKeys.key]),
    message: prepareSave(db, messages),
    summary: prepareSave(db, summaries, [summaries.session_id, summaries.through]),
    event: prepareSave(db, events),
    token: prepareSave(db, tokens),
  };
  return (change) => ('row' in change ? save[change.type](change.row) : perform(db, change));
}

function perform(db: Database, operation: Operation): unknown {
  switch (operation.type) {
    case 'delete_session':
      for (const table of [counters, turns, messages, summaries, steers, calls, jobs, events, tokens]) {
        db.delete(table).where(eq(table.session_id, operation.id)).run();
      }
      return db.delete(sessions).where(eq(sessions.id, operation.id)).run();
    case 'copy_history':
      copyHistory(db, operation.from, operation.to, operation.state);
      return copyJobs(db, operation.from, operation.to, operation.state);
    case 'forget_steer':
      return db.update(steers).set({ persist: false, content: null }).where(eq(steers.id, operation.id)).run();
    case 'delete_token':
      return db.delete(tokens).where(eq(tokens.id, operation.id)).run();
    case 'delete_expired':
      db.delete(tokens).where(lt(tokens.expires_at, operation.now)).run();
      return db.delete(idempotencyKeys).where(lt(idempotencyKeys.expires_at, operation.now)).run();
  }
}

/** Each copied message gets its event too, so that a fork's stream replays its whole history. */
function copyHistory(db: Database, from: string, to: string, { length, summarised }: schema.HistoryState): void {
  const { changes } = db.run(sql`
    insert into messages (session_id, position, id, turn_id, role, cut_short, created_at, content)
    select ${to}, position, id, turn_id, role, cut_short, created_at, content
    from messages where session_id = ${from} and position <= ${length} order by position`);
  if (changes !== length) throw new Error(`session ${from} was deleted while it was being forked`);
  db.run(sql`
    insert into events (session_id, position, type, turn_id, created_at, message, data)
    select session_id, position, 'message.completed', turn_id, created_at, position, '{}'
    from messages where session_id = ${to}`);
  db.run(sql`
    insert into summaries (session_id, through, task, last_steer, last_reply, jobs, text)
    select ${to}, through, task, last_steer, last_reply, jobs, text
    from summaries where session_id = ${from} and through = ${summarised}`);
}

/** A job's process stays with its own session, so to a fork a running job is lost. What was read later is unread again. */
function copyJobs(db: Database, from: string, to: string, { length }: schema.HistoryState): void {
  db.run(sql`
    insert into jobs (session_id, id, position, turn_id, call_id, reply, name, detached, started_at, input, output,
      status, is_unknown, ended_at, told_at, after_steer, unread)
    select ${to}, id, position, turn_id, call_id, reply, name, detached, started_at, input, output,
      iif(status = 'running', 'lost', status), is_unknown or status = 'running', coalesce(ended_at, ${now()}),
      iif(told_at <= ${length}, told_at, null), iif(told_at <= ${length}, after_steer, null),
      iif(told_at > ${length}, json_array(json_object('type', 'text', 'text', output)), unread)
    from jobs where session_id = ${from} and reply <= ${length}`);
}
