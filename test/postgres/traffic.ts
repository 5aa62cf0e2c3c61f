// Clients that work on a cluster through a load balancer, while a test changes its nodes.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { App } from '../support/app.ts';
import { Watch } from '../support/gate.ts';
import { seeded } from '../support/random.ts';
import type { Cluster } from './cluster.ts';

/** Sends each request to any node. As the typed client does, it tries again with the same key if that one fails. */
export function balance(cluster: Cluster, nodes: App[], random) {
  const any = () => nodes[random(nodes.length)];
  const balancer = Object.assign(Object.create(App.prototype), { model: cluster.model, refused: [] });
  const persist = async (attempt) => {
    for (; ; await sleep(20)) {
      const node = any();
      const answer = await attempt(node).catch((error) => {
        if (!(error instanceof TypeError || / gave 503/.test(error.message))) throw error;
      });
      if (answer?.status === 503) balancer.refused.push({ node: node.id, detail: answer.body.detail });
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

/** Keeps clients sending and watching until `disturb` is done. Its `advance` waits for so many more of their requests. */
export async function underLoad(
  clients,
  seed: number,
  disturb: (advance: (count: number) => Promise<unknown>) => unknown,
) {
  const [progress, streams] = [new Watch(), new Set()];
  let [ticks, isOver] = [0, false];
  const tick = () => {
    ticks++;
    progress.changed();
  };
  const work = async (client, i: number) => {
    for (const random = seeded(seed + i); !isOver; ) await client.send(random, tick);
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
  const advance = (count: number) => {
    const due = ticks + count;
    return progress.until('the clients to get on', () => ticks >= due);
  };
  const run = async () => {
    await disturb(advance);
    isOver = true;
    for (const stream of streams) stream.close();
  };
  await Promise.all([run(), ...clients.map(work), ...clients.map(watch)]);
}
