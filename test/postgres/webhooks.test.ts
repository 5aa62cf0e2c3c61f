import { expect, it } from 'vitest';
import { query } from '../support/postgres.ts';
import { idOf, startReceiver } from '../webhooks/hooks.ts';
import { Cluster, eventually } from './cluster.ts';

it('has another node send the webhook whose node died in mid-attempt', async () => {
  const { receiver, variables, verified, answerWith, neverAnswer } = await startReceiver();
  neverAnswer();
  const cluster = await Cluster.create(variables);
  const first = await cluster.node();
  const turn = await (await first.session()).run();
  const cut = await receiver.post(1);
  await first.stop('SIGKILL');
  answerWith(204);
  const next = receiver.posts.length + 1;
  const second = await cluster.node();
  const again = await receiver.post(next);
  expect([idOf(again), verified(again).data.turn.id]).toEqual([idOf(cut), turn.id]);
  await eventually(() => second.gauge('webhook_backlog')).toBe(0);
});

it('lets one node alone make each attempt', async () => {
  const { receiver, variables, answerWith } = await startReceiver();
  answerWith(503);
  const cluster = await Cluster.create(variables);
  const { owner, other } = await cluster.pair();
  const nodes = Array.from({ length: 40 }, (_, index) => (index % 2 ? owner : other));
  await Promise.all(nodes.map(async (node) => (await node.session()).run()));
  await eventually(() => new Set(receiver.posts.map(idOf)).size).toBe(40);
  await Promise.all([owner.stop(), other.stop()]);
  const rows = await query(cluster.url, 'select id, attempts from midturn.webhooks');
  const postsOf = (id: string) => receiver.posts.filter((post) => idOf(post) === id).length;
  expect([rows.length, rows.filter(({ id, attempts }) => postsOf(id) > Number(attempts))]).toEqual([40, []]);
});
