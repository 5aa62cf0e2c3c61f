import { getTableColumns, getTableName } from 'drizzle-orm';
import type { PoolClient } from 'pg';
import { tables } from '../schema.ts';
import type { Database } from '../sqlite/open.ts';
import { findOpenWork } from '../sqlite/open-work.ts';
import { type RowType, SAVES } from '../writes.ts';
import { causeOf, Pool } from './connect.ts';
import { prepareDatabase } from './migrate.ts';
import { saveRows } from './saves.ts';
import { SCHEMA } from './schema.ts';

const BATCH_CHARACTERS = 2 ** 20;

/** No node has this id, so the first to start takes these sessions as it would those of one that died. */
const LAST_SERVER = 'copied';

export type OnProgress = (table: string, copied: number, total: number) => void;

/** Copies a data folder's database into an empty one, in one transaction. `recall` makes its index anew. */
export async function copyToPostgres(source: Database, url: string, onProgress: OnProgress): Promise<void> {
  await prepareDatabase(url);
  const target = new Pool(url, { idleMs: 600_000 });
  try {
    await target.transaction(async (client) => {
      await client.query(`lock ${SCHEMA}.sessions in exclusive mode`);
      if ((await client.query(`select from ${SCHEMA}.sessions limit 1`)).rowCount)
        throw new Error('the database has sessions already. Name an empty one');
      for (const type of Object.keys(SAVES) as RowType[]) await copyTable(source, client, type, onProgress);
      const open = Object.values(findOpenWork(source)).flat();
      const leaveOpen = `update ${SCHEMA}.session_counters set node = $1 where session_id = any($2)`;
      await client.query(leaveOpen, [LAST_SERVER, open]);
    });
  } catch (error) {
    throw new Error(`Nothing was copied: ${causeOf(error)}`);
  } finally {
    await target.close();
  }
}

async function copyTable({ $client: sqlite }: Database, client: PoolClient, type: RowType, onProgress: OnProgress) {
  const table = tables[SAVES[type].table];
  const [name, columns] = [getTableName(table), Object.values(getTableColumns(table))];
  const total = Number(sqlite.prepare(`select count(*) from ${name}`).pluck().get());
  const batch: { type: RowType; row: Record<string, unknown> }[] = [];
  let [copied, characters] = [0, 0];
  const send = async () => {
    copied += batch.length;
    characters = 0;
    await saveRows(client, batch.splice(0));
    onProgress(name, copied, total);
  };
  for (const row of sqlite.prepare<[], Record<string, unknown>>(`select * from ${name} order by rowid`).iterate()) {
    if (characters > BATCH_CHARACTERS) await send();
    for (const column of columns) {
      const stored = row[column.name];
      characters += column.name.length + String(stored).length;
      if (stored !== null) row[column.name] = column.mapFromDriverValue(stored);
    }
    batch.push({ type, row });
  }
  await send();
}
