// Nothing here is kept on a connection between transactions, so that a pooler can stand in between.
import { DrizzleQueryError } from 'drizzle-orm';
import { drizzle, type NodePgDatabase } from 'drizzle-orm/node-postgres';
import pg from 'pg';
import { messageOf } from '../../protocol/text.ts';
import { withSslMode } from './tls.ts';

export type Postgres = NodePgDatabase & { $client: Pool };

interface Limits {
  connections?: number;
  connectMs?: number;
  /** PostgreSQL cancels a statement after this long. By default it never does. */
  statementMs?: number;
  /** A connection that owes an answer for this long is closed. By default none is. */
  answerMs?: number;
  /** If the client says nothing for this long, PostgreSQL ends the transaction, so that a frozen node holds no lock. */
  idleMs: number;
}

/** The SQLSTATEs of a lost connection, a server that is stopping or has become a standby, and a deadlock's loser. */
const TRANSIENT = /^(08...|57P0.|25P03|25006|40P01)$/;

/** A transaction failed through no fault of its own, so another try may work. It may also have been committed. */
class TransientError extends Error {}

const unwrap = (error: unknown) => (error instanceof DrizzleQueryError ? error.cause : error);

export const isTransient = (error: unknown): boolean => unwrap(error) instanceof TransientError;

export function sqlStateOf(error: unknown): string {
  const cause = unwrap(error);
  return (cause instanceof pg.DatabaseError && cause.code) || '';
}

/** What went wrong, in words that are safe to log. drizzle's quote the parameters, and PostgreSQL's may quote a value. */
export function causeOf(error: unknown): string {
  const [cause, state] = [unwrap(error), sqlStateOf(error)];
  if (state.startsWith('22')) return `bad data (SQLSTATE ${state})`;
  return cause instanceof AggregateError ? cause.errors.map(messageOf).join(', ') : messageOf(cause);
}

/** drizzle calls only a pool's `query`, unless it is asked for a transaction. */
export const connect = (url: string, limits: Limits): Postgres =>
  drizzle({ client: new Pool(url, limits) as Pool & pg.Pool });

/**
 * Connections on which every statement is in a transaction that sets its own isolation level and time limits. So the
 * database's defaults do not matter, and a pooler, which would refuse or drop a connection's settings, passes them on.
 */
export class Pool {
  readonly #pool: pg.Pool;
  readonly #limits: Limits;
  readonly #clients = new Set<pg.PoolClient>();

  constructor(url: string, limits: Limits) {
    const { connections = 1, connectMs = 10_000, answerMs = 0 } = limits;
    this.#limits = limits;
    this.#pool = new pg.Pool({
      connectionString: withSslMode(url),
      application_name: 'midturn',
      max: connections,
      pipeline: true,
      keepAlive: true,
      connectionTimeoutMillis: connectMs,
      query_timeout: answerMs,
      idleTimeoutMillis: 60_000,
    });
    // A lost connection fails its query and leaves the pool. With no listener, it would end the process too.
    this.#pool.on('error', () => undefined);
    this.#pool.on('connect', (client) => this.#clients.add(client.on('error', () => undefined)));
    this.#pool.on('remove', (client) => this.#clients.delete(client));
  }

  get isClosed(): boolean {
    return this.#pool.ending;
  }

  /** The statement goes in one write with its `begin` and `commit`, and so takes one round trip. */
  query(statement: string | pg.QueryConfig, values?: unknown[]): Promise<pg.QueryResult> {
    return this.#withClient(async (client) => {
      client.connection.stream.cork();
      const sent = [client.query(this.#begin()), client.query(statement, values), client.query('commit')] as const;
      client.connection.stream.uncork();
      return (await Promise.all(sent))[1];
    });
  }

  transaction<Result>(work: (client: pg.PoolClient) => Promise<Result>, idleMs?: number): Promise<Result> {
    return this.#withClient(async (client) => {
      const [, result] = await Promise.all([client.query(this.#begin(idleMs)), work(client)]);
      await client.query('commit');
      return result;
    });
  }

  /** The database has stopped answering, or has moved. Queries on its old connections fail now, and not at their timeout. */
  reconnect(): void {
    for (const client of this.#clients) client.connection.stream.destroy();
  }

  close(): Promise<void> {
    return this.#pool.end();
  }

  /** Claims, fences and migrations wait for a lock and must then see what its holder wrote, which needs `read committed`. */
  #begin(idleMs = this.#limits.idleMs): string {
    return `begin isolation level read committed;
      set local statement_timeout = ${Math.ceil(this.#limits.statementMs ?? 0)};
      set local idle_in_transaction_session_timeout = ${Math.ceil(idleMs)}`;
  }

  async #withClient<Result>(work: (client: pg.PoolClient) => Promise<Result>): Promise<Result> {
    const client = await this.#pool.connect().catch((error) => {
      throw new TransientError(causeOf(error));
    });
    try {
      const result = await work(client);
      client.release();
      return result;
    } catch (error) {
      const isLost = client.connection.stream.destroyed || TRANSIENT.test(sqlStateOf(error));
      // Closing the connection rolls back, and needs no answer from a database that may be gone.
      client.release(true);
      throw isLost ? new TransientError(causeOf(error)) : error;
    }
  }
}
