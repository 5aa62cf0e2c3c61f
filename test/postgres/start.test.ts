import { execFile } from 'node:child_process';
import fs from 'node:fs';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { ask, load, unpack } from '../db/fixtures/release.ts';
import { App, CLI } from '../support/app.ts';
import { prepare } from '../support/harness.ts';
import { createDatabase, freePort, query, SHARED_POSTGRES } from '../support/postgres.ts';
import { Cluster } from './cluster.ts';

/** Runs `midturn` on an app's data folder. */
const midturn = (app, words: string[], variables = {}) =>
  new Promise((resolve) => {
    const env = { PATH: process.env.PATH, MIDTURN_DATA_DIR: app.dataDir, ...variables };
    execFile(process.execPath, [CLI, ...words], { env }, (error, out, err) =>
      resolve({ code: error?.code ?? 0, out, err }),
    );
  });

describe('start-up', () => {
  test('of four nodes at once on an empty database migrates it once, and each finds the others', async () => {
    const cluster = await Cluster.create({ MIDTURN_LEASE_MS: '3600000' });
    const nodes = await Promise.all([1, 2, 3, 4].map(() => cluster.node()));
    const journal = JSON.parse(
      fs.readFileSync(new URL('../../migrations/postgres/meta/_journal.json', import.meta.url)),
    );
    expect(await query(cluster.url, 'select from midturn.__drizzle_migrations')).toHaveLength(journal.entries.length);
    const feeds = await Promise.all(nodes.map((node) => node.stream('GET', '/events')));
    await Promise.all(nodes.map((node) => node.session()));
    await Promise.all(feeds.map((feed) => feed.next('session.created', 4)));
  });

  test('names what is wrong with a node, and leaves the others as they were', async () => {
    const cluster = await Cluster.create({ MIDTURN_LEASE_MS: '3600000' });
    const first = await cluster.node();
    const [password, nowhere] = ['hunter2secret', await freePort()];
    for (const [variables, message] of [
      [{ MIDTURN_TOKEN: undefined }, /set MIDTURN_TOKEN too/],
      [{ MIDTURN_TOKEN: 'another' }, /has another MIDTURN_TOKEN/],
      [{ MIDTURN_WORKSPACES_DIR: `${cluster.dir}/own` }, /does not see .*own\. Set MIDTURN_WORKSPACES_DIR/],
      [{ MIDTURN_WORKSPACES_DIR: undefined }, /Set MIDTURN_WORKSPACES_DIR/],
      [{ MIDTURN_NODE_URL: `http://127.0.0.1:${nowhere}` }, /cannot reach this one .* MIDTURN_NODE_URL/],
      [{ MIDTURN_NODE_URL: first.url }, /cannot reach this one/],
      [
        { MIDTURN_DATABASE_URL: `postgres://me:${password}@127.0.0.1:${nowhere}/x` },
        /Cannot open the PostgreSQL .*ECONNREFUSED/,
      ],
      [
        { MIDTURN_DATABASE_URL: `postgres://me:${password}#@127.0.0.1:${nowhere}/x` },
        /MIDTURN_DATABASE_URL|Invalid URL/,
      ],
      [{ MIDTURN_DATABASE_URL: `mysql://me:${password}@127.0.0.1/x` }, /Bad MIDTURN_DATABASE_URL/],
    ]) {
      await expect(cluster.node(variables)).rejects.toThrow(message);
    }
    expect(cluster.written(password)).toEqual([]);
    expect(await query(cluster.url, 'select id from midturn.nodes')).toEqual([{ id: first.id }]);
    expect(fs.readdirSync(cluster.variables.MIDTURN_WORKSPACES_DIR)).toEqual(['homes']);
  });

  test('refuses a database of a newer release, and one that is not in UTF-8', async () => {
    const cluster = await Cluster.create();
    await (await cluster.node()).stop();
    await query(cluster.url, "insert into midturn.__drizzle_migrations (hash, created_at) values ('', 9e12)");
    await expect(cluster.node()).rejects.toThrow('newer release');
    const latin = await createDatabase(SHARED_POSTGRES, "encoding 'LATIN1' locale 'C' template template0");
    await expect(cluster.node({ MIDTURN_DATABASE_URL: latin })).rejects.toThrow('not UTF8');
  });
});

describe('midturn copy', () => {
  test('moves a folder of the first release, which then answers and recovers as that release did', async () => {
    const [then, app] = [load('0.1.0'), await prepare()];
    const finish = unpack(app, then);
    const { code, out, err } = await midturn(app, ['copy', app.databaseUrl]);
    expect([code, err, out]).toEqual([
      0,
      expect.stringMatching(/^messages: (\d+) of \1 rows$/m),
      expect.stringContaining(`${app.dataDir}/workspaces`),
    ]);

    vi.setSystemTime(Date.parse(then.killedAt) + 1000);
    onTestFinished(() => void vi.useRealTimers());
    await app.listen();
    const expectSame = async (exchanges) => {
      // Sessions keep their order, and not the cursors of their list.
      for (const { request, answer } of exchanges.filter(({ request }) => !request.route.startsWith('/sessions?')))
        expect(await ask(app, then, request), JSON.stringify(request)).toMatchObject(answer);
    };
    await expectSame(then.beforeKill);
    await finish();
    await expectSame(then.recovered);
  });

  test('refuses a folder in use, a missing one, and a database with sessions', async () => {
    const { model, databaseUrl } = await prepare();
    const app = new App(model);
    onTestFinished(() => app.dispose());
    const copy = () => midturn(app, ['copy', databaseUrl]);
    expect(await copy()).toMatchObject({ code: 1, err: expect.stringContaining('There is no database') });
    const session = await (await app.listen()).session();
    for (let i = 0; i < 30; i++) await session.ok('POST', '/messages', { text: 'long '.repeat(20_000) }, 201);
    expect(await copy()).toMatchObject({ code: 1, err: expect.stringContaining('Another server holds') });
    await app.stop();
    expect((await copy()).code).toBe(0);
    expect(await copy()).toMatchObject({ code: 1, err: expect.stringContaining('has sessions already') });
    expect(await query(databaseUrl, 'select from midturn.messages')).toHaveLength(30);
  });
});

test('midturn backup points to pg_dump', async () => {
  const app = await prepare();
  const answer = await midturn(app, ['backup', `${app.dir}/copy`], { MIDTURN_DATABASE_URL: app.databaseUrl });
  expect(answer).toMatchObject({ code: 1, err: expect.stringContaining('pg_dump') });
});
