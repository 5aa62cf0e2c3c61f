// Two nodes on a PostgreSQL of their own, with its default settings, beside one server on SQLite.
import path from 'node:path';
import { tsImport } from 'tsx/esm/api';
import { compare, duringReply, repeat, timed } from '../measure.mjs';

const { Postgres, query } = await tsImport('../../test/support/postgres.ts', import.meta.url);

const TURNS = 200;

/** The median acknowledgement of steers sent to `entry` for a turn that `owner` runs. */
async function timeSteer(owner, entry) {
  const session = await owner.session();
  const steer = () => timed(() => entry.call(`/sessions/${session}/steer`, { text: 'a note', intent: 'note' }));
  return duringReply(owner, session, async () => (await compare(6, steer))[0]);
}

async function firstText(server) {
  server.model.plan = { deltas: 20 };
  return (await server.turn(await server.session())).firstText;
}

/** The turn runs on a node that has not seen its session. Each of its statements is a transaction. Leases are left out. */
async function* countTransactions(postgres, [maker, runner], name, plan) {
  const sessions = await repeat(TURNS, maker.session, 10);
  maker.model.plan = { deltas: 2 };
  await repeat(TURNS, (i) => maker.turn(sessions[i]), 10);
  maker.model.plan = plan;
  await query(postgres.url, 'select pg_stat_statements_reset()');
  await repeat(TURNS, (i) => runner.turn(sessions[i]), 10);
  const [{ all, writes, bytes }] = await query(
    postgres.url,
    `select sum(calls) as all, sum(calls) filter (where wal_bytes > 0 and query !~ '^select') as writes, sum(wal_bytes) as bytes
     from pg_stat_statements where query ~ 'midturn' and (query !~ '"nodes"' or query ~ '^update')`,
  );
  yield { name: `Transactions for ${name}`, value: all / TURNS };
  yield { name: 'Of those, writes', value: writes / TURNS };
  yield { name: 'Write-ahead log for it', unit: 'KB', value: bytes / TURNS / 1000 };
}

async function* measure(postgres, make) {
  const single = make('midturn');
  const shared = { MIDTURN_DATABASE_URL: postgres.url, MIDTURN_WORKSPACES_DIR: path.join(single.dataDir, 'shared') };
  const [owner, other] = [make('midturn', shared), make('midturn', shared)];
  for (const server of [single, owner, other]) await server.start();
  await query(postgres.url, 'create extension pg_stat_statements');

  const [base, value] = await compare(
    300,
    () => firstText(single),
    () => firstText(owner),
  );
  yield { name: 'POST to first text on PostgreSQL', unit: 'ms', value, base, of: 'SQLite', most: 3 };
  const steers = await compare(
    90,
    () => timeSteer(single, single),
    () => timeSteer(owner, other),
  );
  const name = 'A steer acknowledged through another node';
  yield { name, unit: 'ms', value: steers[1], base: steers[0], of: 'SQLite', most: 4 };

  // Gaps keep the commits of a reply apart, as a real model's time does.
  const reply = { deltas: 2, gapMs: 100 };
  yield* countTransactions(postgres, [owner, other], 'a turn of one reply', reply);
  const withCommand = (body) => ({ ...reply, command: body.includes('"tool_result"') ? undefined : 'sleep 0.1' });
  yield* countTransactions(postgres, [owner, other], 'a turn of a reply, a command and a reply', withCommand);
  await Promise.all([owner.stop(), other.stop()]);
}

export default async function* ({ make }) {
  const postgres = await Postgres.create('shared_preload_libraries=pg_stat_statements');
  try {
    yield* measure(postgres, make);
  } finally {
    postgres.dispose();
  }
}
