// Any number of rows of any tables are saved by one statement, so that a commit is one round trip.
import { getTableName } from 'drizzle-orm';
import type { Fence } from '../store.ts';
import { describeSave, type RowType, rowToStore, SAVES, type Save } from '../writes.ts';
import type { Pool } from './connect.ts';
import { findReceipt, type Receipt, storeReceipt } from './receipts.ts';
import { CALL_KEY, SCHEMA, tables } from './schema.ts';

type Row = Readonly<Record<string, unknown>>;

function describe(save: Save) {
  const name = `${SCHEMA}.${getTableName(tables[save.table])}`;
  const { columns, names, onConflict } = describeSave(tables[save.table], save);
  return {
    insert: (parameter: number) => `
      insert into ${name} (${names}) select ${names} from json_populate_recordset(null::${name}, $${parameter})
      where exists (select from receipt) ${onConflict}`,
    encode(row: Row): Row {
      const encoded: Record<string, unknown> = {};
      for (const column of columns) {
        const value = row[column.name];
        if (value !== null && value !== undefined) encoded[column.name] = column.mapToDriverValue(value);
      }
      return encoded;
    },
  };
}

const DESCRIBED = Object.fromEntries(
  Object.entries(SAVES).map(([type, save]) => [type, describe(type === 'call' ? { ...save, key: CALL_KEY } : save)]),
) as Record<RowType, ReturnType<typeof describe>>;

/** Only checking the epoch would let a former node's write land after a claim. With the lock, one waits for the other. */
const FENCE = `select from ${SCHEMA}.session_counters
  where session_id = $1 and epoch = $2 and last_event >= $3 for update`;

/** Returns false, having saved nothing, if an earlier try with this receipt has landed. */
export async function saveRows(
  client: Pick<Pool, 'query'>,
  changes: readonly { type: RowType; row: Row }[],
  receipt?: Receipt,
  fence?: Fence,
): Promise<boolean> {
  const byType = new Map<RowType, Row[]>();
  for (const { type, row } of changes) {
    if (!byType.has(type)) byType.set(type, []);
    byType.get(type)?.push(DESCRIBED[type].encode(rowToStore({ type, row })));
  }
  const values: unknown[] = fence ? [fence.session_id, fence.epoch, fence.last_event ?? 0] : [];
  const parts = [
    `fence as (${fence ? FENCE : 'select'})`,
    `receipt as (${receipt ? storeReceipt(receipt, 'from fence') : 'select from fence'})`,
  ];
  for (const [type, rows] of byType)
    parts.push(`save_${type} as (${DESCRIBED[type].insert(values.push(JSON.stringify(rows)))})`);
  if ((await client.query(`with ${parts.join()} select from receipt`, values)).rowCount) return true;
  // The earlier try may itself have deleted the session or given it up, so the receipt counts before the fence.
  if (receipt && (await client.query(findReceipt(receipt))).rowCount) return false;
  throw new Error('another node has claimed the session, or the database has lost its latest commits');
}
