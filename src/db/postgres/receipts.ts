// How a write that is sent twice takes effect once.
import { randomUUID } from 'node:crypto';
import { lt, sql } from 'drizzle-orm';
import type { Postgres } from './connect.ts';
import { receipts, SCHEMA } from './schema.ts';

/**
 * A lane carries one write at a time, and its row has the serial number of the last that landed. Each try of a write
 * first raises that number, and does nothing if it is already as high. The row's lock makes a try wait for one that is
 * still under way on a lost connection, and a try that arrives very late finds a number that is higher still.
 */
export interface Receipt {
  readonly lane: string;
  readonly serial: number;
}

/**
 * Returns a row unless the write has landed before. `source` is a `from` clause that can rule the write out. Both
 * values are made here, so they are safe to write into the SQL.
 */
export const storeReceipt = ({ lane, serial }: Receipt, source = '') => `
  insert into ${SCHEMA}.receipts (lane, serial, used_at) select '${lane}', ${serial}, now() ${source}
  on conflict (lane) do update set serial = excluded.serial, used_at = excluded.used_at
  where receipts.serial < excluded.serial returning lane`;

export const findReceipt = ({ lane, serial }: Receipt) =>
  `select from ${SCHEMA}.receipts where lane = '${lane}' and serial = ${serial}`;

/** No write is tried for anything like a day. A lane that is used again makes its row anew. */
export const removeOldReceipts = (db: Postgres) =>
  db.delete(receipts).where(lt(receipts.used_at, sql`now() - interval '1 day'`));

/** A node's lanes. There are as many as it has ever had writes at once. */
export class Lanes {
  readonly #free: Receipt[] = [];

  /** `write` makes all its tries with the one receipt. */
  async use<Result>(write: (receipt: Receipt) => Promise<Result>): Promise<Result> {
    const { lane, serial } = this.#free.pop() ?? { lane: randomUUID(), serial: 0 };
    const receipt = { lane, serial: serial + 1 };
    return write(receipt).finally(() => this.#free.push(receipt));
  }
}
