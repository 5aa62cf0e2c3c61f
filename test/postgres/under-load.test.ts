// Three nodes behind a load balancer that picks any. NODE_ROUNDS=100 harms them more often, and KILL_SEED=7 otherwise.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { seeded } from '../sessions/events/story.ts';
import { audit, createClients, writePlugin } from '../sessions/load.ts';
import { App } from '../support/app.ts';
import { Watch } from '../support/gate.ts';
import { canary } from '../support/tools.ts';
import { Cluster, eventually, LEASE_MS } from './cluster.ts';

const ROUNDS = Number(process.env.NODE_ROUNDS ?? 6);
const SEED = Number(process.env.KILL_SEED ?? 2026);

/** Sends each request to any node. As the typed client does, it tries again with the same key if that one fails. */
function balance(cluster: Cluster, nodes: App[], random) {
  const any = () => nodes[random(nodes.length)];
  const balancer = Object.assign(Object.create(App.prototype), { model: cluster.model, refused: [] });
  const persist = async (attempt) => {
    for (; ; await sleep(20)) {
      const answer = await attempt(any()).catch((error) => {
        if (!(error instanceof TypeError || / gave 503/.test(error.message))) throw error;
      });
      if (answer?.status === 503) balancer.refused.push(answer.body.detail);
      else if (answer) return answer;
    }
  };
  balancer.call = (method, route, body) => {
    const headers = { 'idempotency-key': randomUUID() };
    return persist((node) => node.call(method, route, body, { headers }));
  };
  balancer.stream = (...values) => persist((node) => node.stream(...values));
  return balancer;
}

const HARMS = {
  kill: (node) => node.kill(),
  deploy: async (node) => expect(await node.stop()).toBe(0),
  async freeze(node, random) {
    node.child.kill('SIGSTOP');
    await sleep(random(2) ? LEASE_MS / 4 : LEASE_MS * 2);
    node.child.kill('SIGCONT');
    await eventually(async () => (await node.call('GET', '/health')).status).toBe(200);
  },
};

async function run(harms: string[], variables, cuts: string[]) {
  const [cluster, context, random] = [await Cluster.create(variables), canary('plugin'), seeded(SEED)];
  cluster.variables.MIDTURN_PLUGINS = writePlugin(cluster.dir, context);
  const nodes = await Promise.all([1, 2, 3].map(() => cluster.node()));
  const balancer = balance(cluster, nodes, seeded(SEED + 1));
  const clients = await createClients(balancer);

  const [progress, streams] = [new Watch(), new Set()];
  let [ticks, isOver] = [0, false];
  const tick = () => {
    ticks++;
    progress.changed();
  };
  const work = async (client, i: number) => {
    for (const random = seeded(SEED + 2 + i); !isOver; ) await client.send(random, tick);
  };
  const watch = async (client) => {
    while (!isOver) {
      const stream = await client.session.events(`?after=${client.lastId}`);
      streams.add(stream);
      if (isOver) stream.close();
      await stream.ended;
      client.events.push(...stream.events);
    }
  };
  const harm = async () => {
    for (let round = 0; round < ROUNDS; round++) {
      const due = ticks + 10 + random(30);
      await progress.until('the clients to get on', () => ticks >= due);
      const [name, i] = [harms[round % harms.length], random(nodes.length)];
      await HARMS[name](nodes[i], random);
      if (name !== 'freeze') nodes[i] = await cluster.node();
    }
    isOver = true;
    for (const stream of streams) stream.close();
  };
  await Promise.all([harm(), ...clients.map(work), ...clients.map(watch)]);

  const audits = await Promise.all(clients.map((client) => audit(client, cuts)));
  expect(cluster.written(context, ...audits.flatMap(({ secrets }) => secrets))).toEqual([]);
  const all = (what: string) => audits.flatMap((found) => found[what]);
  expect(all('ran')).not.toEqual([]);
  await eventually(async () => (await balancer.list('/sessions')).filter(({ node }) => node)).toEqual([]);
  return { cutOff: all('cutOff'), turns: all('turns'), steers: all('steers'), refused: balancer.refused };
}

const timeout = 60_000 + 30_000 * ROUNDS;

test('killing, freezing and replacing nodes loses nothing acknowledged, and runs no command twice', {
  timeout,
}, async () => {
  const { cutOff } = await run(Object.keys(HARMS), {}, ['server_restart', 'storage_failed']);
  expect(cutOff.length).toBeGreaterThan(0);
});

test('deploys alone cut no turn, drop no steer and refuse no request', { timeout }, async () => {
  const { cutOff, turns, steers, refused } = await run(['deploy'], { MIDTURN_LEASE_MS: '60000' }, []);
  expect([cutOff, refused, steers.filter(({ status }) => status === 'dropped')]).toEqual([[], [], []]);
  expect(new Set(turns.map(({ reason }) => reason))).toEqual(new Set(['answered']));
});
