// Nodes as child processes, with one database, one model, one token and one folder of workspaces.
//
//   const cluster = await Cluster.create();
//   const { owner, other, session, via } = await cluster.pair();   // `session` goes to `owner`, `via` to `other`
import { spawn } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { App, CLI } from '../support/app.ts';
import { prepare } from '../support/harness.ts';
import { dump, freePort, Postgres, query, UNPRIVILEGED } from '../support/postgres.ts';

/** Short enough to wait for, and long enough for a busy machine. */
export const LEASE_MS = 3000;

export const eventually = (probe) => expect.poll(probe, { timeout: 40_000 });

/** A server of the test's own, to stop and start, or to read the log of. */
export async function ownPostgres(...settings: string[]): Promise<Postgres> {
  const postgres = await Postgres.create('fsync=off', ...settings);
  onTestFinished(() => postgres.dispose());
  return postgres;
}

/** Starts PgBouncer in transaction mode, and gives its URL. */
export async function poolerFor(postgres: Postgres): Promise<string> {
  const port = await freePort();
  const settings = {
    listen_addr: '127.0.0.1',
    listen_port: port,
    unix_socket_dir: '',
    auth_type: 'any',
    pool_mode: 'transaction',
    default_pool_size: 3,
  };
  const lines = Object.entries(settings).map((pair) => pair.join(' = '));
  const target = `postgres = host=127.0.0.1 port=${new URL(postgres.url).port} user=midturn`;
  fs.writeFileSync(`${postgres.dir}/pooler.ini`, ['[databases]', target, '[pgbouncer]', ...lines, ''].join('\n'));
  const pooler = spawn('pgbouncer', [`${postgres.dir}/pooler.ini`], { ...UNPRIVILEGED, stdio: 'ignore' });
  onTestFinished(() => void pooler.kill('SIGKILL'));
  const url = Object.assign(new URL(postgres.url), { port }).href;
  await eventually(() => query(url, 'select').catch(() => [])).toHaveLength(1);
  return url;
}

export class Cluster {
  readonly nodes: App[] = [];

  constructor(app: App, variables) {
    const { model, token, dir, databaseUrl } = app;
    const shared = { MIDTURN_DATABASE_URL: databaseUrl, MIDTURN_WORKSPACES_DIR: path.join(dir, 'shared', 'work') };
    Object.assign(this, { app, model, token, dir });
    this.variables = { ...shared, MIDTURN_LEASE_MS: String(LEASE_MS), MIDTURN_ON_RESTART: undefined, ...variables };
    this.url = this.variables.MIDTURN_DATABASE_URL;
  }

  static async create(variables = {}): Promise<Cluster> {
    return new Cluster(await prepare(), variables);
  }

  /** Starts a node, of another release if `cli` is given. It has its id as `id`. */
  async node(variables = {}, cli = CLI): Promise<App> {
    const node = Object.assign(new App(this.model), { token: this.token, cli });
    onTestFinished(async () => {
      const exitCode = await node.stop('SIGKILL');
      await fs.promises.rm(node.dir, { recursive: true, force: true, maxRetries: 10 });
      if (node.id) expect(exitCode, `A node died:\n${node.log.slice(-3000)}`).toBeFalsy();
      expect(node.log).not.toMatch(/"msg":"(a session|a request|an effect|another node's call) failed|a promise was/);
    });
    this.nodes.push(node);
    await node.spawn({ ...this.variables, ...variables });
    return Object.assign(node, { id: (await node.ok('GET', '/health')).node });
  }

  /** An idle session becomes the node's that is sent its first command. */
  async pair(fields = {}) {
    const [owner, other] = await Promise.all([this.node(), this.node()]);
    const session = await owner.session(fields);
    return { owner, other, session, via: other.wrap(session), model: this.model };
  }

  /** Those of some texts that are in the database or in a node's log. */
  written(...texts: string[]): string[] {
    const all = dump(this.url) + this.nodes.map(({ log }) => log).join();
    return texts.filter((text) => all.includes(text));
  }
}
