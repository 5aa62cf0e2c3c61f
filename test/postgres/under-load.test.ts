// Three nodes behind a load balancer that picks any. NODE_ROUNDS=100 harms them more often, and KILL_SEED=7 otherwise.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { audit, createClients, writePlugin } from '../sessions/load.ts';
import { seeded } from '../support/random.ts';
import { canary } from '../support/tools.ts';
import { Cluster, eventually, LEASE_MS } from './cluster.ts';
import { balance, underLoad } from './traffic.ts';

const ROUNDS = Number(process.env.NODE_ROUNDS ?? 6);
const SEED = Number(process.env.KILL_SEED ?? 2026);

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

  await underLoad(clients, SEED + 2, async (advance) => {
    for (let round = 0; round < ROUNDS; round++) {
      await advance(10 + random(30));
      const [name, i] = [harms[round % harms.length], random(nodes.length)];
      await HARMS[name](nodes[i], random);
      if (name !== 'freeze') nodes[i] = await cluster.node();
    }
  });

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
