// A real PostgreSQL on loopback that lasts for one run or one test. It needs the server's programs to be installed.
import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import os from 'node:os';
import path from 'node:path';
import pg from 'pg';

/** Set by `npm run test:postgres`, which gives each app a database on this server. */
export const SHARED_POSTGRES = process.env.TEST_POSTGRES_URL;

/** Debian keeps them off PATH. */
const DEBIAN = '/usr/lib/postgresql';
const folders = fs.existsSync(DEBIAN) ? fs.readdirSync(DEBIAN).map((version) => `${DEBIAN}/${version}/bin`) : [];
const env = { PATH: [...folders.reverse(), process.env.PATH, '/usr/sbin'].join(':') };

/** PostgreSQL refuses to run as root. */
export const UNPRIVILEGED = { env, ...(process.getuid() === 0 && { uid: 65_534, gid: 65_534 }) };

export async function freePort(): Promise<number> {
  const server = net.createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

export class Postgres {
  readonly dir = fs.mkdtempSync(path.join(os.tmpdir(), 'midturn-postgres-'));
  url = '';
  #options = '';

  /** `settings` are PostgreSQL's, such as `fsync=off`. */
  static async create(...settings: string[]): Promise<Postgres> {
    const [postgres, port] = [new Postgres(), await freePort()];
    if (UNPRIVILEGED.uid) fs.chownSync(postgres.dir, UNPRIVILEGED.uid, UNPRIVILEGED.gid);
    postgres.url = `postgres://midturn@127.0.0.1:${port}/postgres`;
    postgres.#options = [`-h 127.0.0.1 -p ${port} -k ${postgres.dir}`, ...settings].join(' -c ');
    postgres.#run('initdb', '--pgdata=data', '--username=midturn', '--auth=trust', '--encoding=UTF8', '--no-sync');
    postgres.start();
    return postgres;
  }

  start(): void {
    this.#run('pg_ctl', 'start', '--pgdata=data', '--log=log', '--wait', '--options', this.#options);
  }

  /** As in a crash. */
  stop(): void {
    if (fs.existsSync(`${this.dir}/data/postmaster.pid`))
      this.#run('pg_ctl', 'stop', '--pgdata=data', '--mode=immediate');
  }

  get log(): string {
    return fs.readFileSync(`${this.dir}/log`, 'utf8');
  }

  dispose(): void {
    this.stop();
    fs.rmSync(this.dir, { recursive: true, force: true });
  }

  #run(program: string, ...words: string[]): void {
    execFileSync(program, words, { ...UNPRIVILEGED, cwd: this.dir, stdio: ['ignore', 'ignore', 'inherit'] });
  }
}

export async function query(url: string, text: string, values: unknown[] = []) {
  const client = new pg.Client(url);
  await client.connect();
  return (await client.query(text, values).finally(() => client.end())).rows;
}

/** Makes an empty database beside that of a URL, and gives its own. */
export async function createDatabase(server: string, options = ''): Promise<string> {
  const name = `test_${randomUUID().slice(-12)}`;
  await query(server, `create database ${name} ${options}`);
  return new URL(`/${name}`, server).href;
}

export const dropDatabase = (url: string) =>
  query(new URL('/postgres', url).href, `drop database ${new URL(url).pathname.slice(1)} with (force)`);

/** Runs SQL on Midturn's tables while the caller waits, and gives what it printed. */
export const psql = (url: string, text: string): string =>
  execFileSync('psql', ['-XqtA', '-v', 'ON_ERROR_STOP=1', '-c', 'set search_path = midturn', '-c', text, url], {
    env,
    encoding: 'utf8',
  });

/** A whole database as SQL, without the commands that only psql knows. */
export const backUp = (url: string): string =>
  execFileSync('pg_dump', ['--no-owner', '--inserts', url], { env, encoding: 'utf8' }).replace(
    /^\\(un)?restrict .*/gm,
    '',
  );

export const restore = (url: string, input: string): void =>
  void execFileSync('psql', ['-Xq', '-v', 'ON_ERROR_STOP=1', url], { env, input });

/** All of a database's rows, as text. */
export const dump = (url: string): string =>
  execFileSync('pg_dump', ['--data-only', '--inserts', url], { env, encoding: 'utf8', maxBuffer: 2 ** 30 });
