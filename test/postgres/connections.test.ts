import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Pool } from '../../src/db/postgres/connect.ts';
import { prepareDatabase } from '../../src/db/postgres/migrate.ts';
import { withSslMode } from '../../src/db/postgres/tls.ts';
import { start } from '../support/harness.ts';
import { createDatabase, query, SHARED_POSTGRES, UNPRIVILEGED } from '../support/postgres.ts';
import { ownPostgres, poolerFor } from './cluster.ts';

function open(url: string, limits = {}): Pool {
  const pool = new Pool(url, { idleMs: 60_000, ...limits });
  onTestFinished(() => pool.close());
  return pool;
}

describe('TLS', () => {
  test('is verified by default, unless the database is on this machine', () => {
    for (const url of ['postgres://me@db.invalid/x', 'postgres://db.invalid/x#y', 'postgres:///x?host=db.invalid'])
      expect(new URL(withSslMode(url)).searchParams.get('sslmode')).toBe('verify-full');
    for (const host of ['localhost', '127.0.0.1', '[::1]', '%2Frun'])
      expect(withSslMode(`postgres://me@${host}/x`)).toBe(`postgres://me@${host}/x`);
    expect(withSslMode('postgres://me@/x?host=/run')).not.toContain('sslmode');
    expect(() => withSslMode('postgres://localhost/x?sslmode=disabled')).toThrow('Use verify-full');
    vi.stubEnv('PGSSLMODE', 'disable');
    expect(withSslMode('postgres://db.invalid/x')).toBe('postgres://db.invalid/x?sslmode=disable');
  });

  test('does with each sslmode what the manual says', async () => {
    const postgres = await ownPostgres();
    const subject = '-subj /CN=database -addext subjectAltName=DNS:localhost';
    const request = `req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 ${subject} -keyout server.key -out server.crt`;
    execFileSync('openssl', request.split(' '), { ...UNPRIVILEGED, cwd: `${postgres.dir}/data`, stdio: 'ignore' });
    fs.appendFileSync(`${postgres.dir}/data/postgresql.conf`, 'ssl = on\n');
    postgres.stop();
    postgres.start();
    const [named, authority] = [postgres.url.replace('127.0.0.1', 'localhost'), `${postgres.dir}/data/server.crt`];
    const isEncrypted = async (url: string) =>
      (await open(url).query('select ssl from pg_stat_ssl where pid = pg_backend_pid()')).rows[0].ssl;
    const warn = vi.spyOn(process, 'emitWarning');

    for (const mode of ['allow', 'prefer', 'require', 'verify-ca', 'verify-full']) {
      expect(await isEncrypted(`${named}?sslmode=${mode}&sslrootcert=${authority}`)).toBe(true);
      await expect(prepareDatabase(`${named}?sslmode=${mode}`)).rejects.toThrow(/self.signed.*Add sslrootcert/);
      await expect(prepareDatabase(`${postgres.url}?sslmode=${mode}&sslrootcert=${authority}`)).rejects.toThrow(
        'does not match',
      );
      await expect(prepareDatabase(`${SHARED_POSTGRES}?sslmode=${mode}`)).rejects.toThrow('add sslmode=disable');
    }
    const others = ['sslmode=no-verify', `sslmode=verify-ca&uselibpqcompat=true&sslrootcert=${authority}`];
    for (const parameters of others) expect(await isEncrypted(`${postgres.url}?${parameters}`)).toBe(true);
    expect([await isEncrypted(`${named}?sslmode=disable`), await isEncrypted(named)]).toEqual([false, false]);
    expect(warn).not.toHaveBeenCalled();
  });
});

test("through PgBouncer, the server cancels a long statement, and neither that limit nor the database's isolation level sticks", async () => {
  const url = await poolerFor(await ownPostgres('default_transaction_isolation=serializable'));
  const pool = open(url, { statementMs: 200 });
  const sleep = (client) => client.query('select pg_sleep(600)');
  await expect(sleep(pool)).rejects.toThrow('canceling statement due to statement timeout');
  await expect(pool.transaction(sleep)).rejects.toThrow('canceling statement due to statement timeout');

  const settings = "select current_setting('statement_timeout') ms, current_setting('transaction_isolation') level";
  expect((await open(url, { statementMs: 60_000 }).query(settings)).rows).toEqual([
    { ms: '1min', level: 'read committed' },
  ]);
  expect(await query(url, settings)).toEqual([{ ms: '0', level: 'serializable' }]);
});

test("nodes that start together migrate once, whatever the database's isolation level and time limit", async () => {
  const url = await createDatabase(SHARED_POSTGRES);
  const alter = `alter database ${new URL(url).pathname.slice(1)} set`;
  await query(url, `${alter} default_transaction_isolation = 'repeatable read'; ${alter} lock_timeout = 1`);
  await Promise.all([1, 2, 3, 4].map(() => prepareDatabase(url)));
  expect(await query(url, 'select from midturn.__drizzle_migrations group by hash having count(*) > 1')).toEqual([]);
});

test('a node opens as many connections as it is given, and one for its lease', async () => {
  const app = await start({ databaseConnections: 2 });
  await Promise.all(Array.from({ length: 12 }, async (_, i) => (await app.session({ owner: `team ${i}` })).run()));
  const own = "select from pg_stat_activity where datname = current_database() and application_name = 'midturn'";
  expect(await query(app.databaseUrl, own)).toHaveLength(3);
});
