// Nodes whose connections, to each other or to the database, fail in less honest ways than by being refused.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { FLUSH_MS } from '../../src/routes/transport/connection.ts';
import { expectProblem } from '../support/harness.ts';
import { freePort } from '../support/postgres.ts';
import { Cluster, eventually } from './cluster.ts';
import { relayTo } from './relay.ts';

const BAD_GATEWAY = 'HTTP/1.1 502 Bad Gateway\r\ncontent-length: 2\r\nconnection: close\r\n\r\n{}';

/** A busy session whose owner is reached only through a relay. */
async function behindRelay() {
  const [cluster, port] = [await Cluster.create(), await freePort()];
  const relay = await relayTo(port);
  const owner = await cluster.node({ MIDTURN_PORT: String(port), MIDTURN_NODE_URL: `http://127.0.0.1:${relay.port}` });
  const session = await owner.session();
  await session.busy();
  const other = await cluster.node();
  const via = other.wrap(session);
  await via.note('first');
  return { relay, owner, other, session, via };
}

test("a gateway's own answer is not taken for the owner's", async () => {
  const { relay, session, via } = await behindRelay();
  relay.answer = BAD_GATEWAY;
  relay.cut();
  for (const answer of await Promise.all([via.post('/steer', { text: 'second' }), via.call('DELETE', '')]))
    expectProblem(answer, 503, 'unavailable');
  expect(await session.list('/steers')).toHaveLength(1);
});

test('a broken link shows in a log line and a metric, until it is mended or the node has gone', async () => {
  const { relay, owner, other } = await behindRelay();
  const unreachable = () => other.gauge('unreachable_nodes');
  relay.answer = BAD_GATEWAY;
  relay.cut();
  await other.logged(new RegExp(`"node":"${owner.id}","url":".*:${relay.port}","error":".*cannot be reached`));
  expect(await unreachable()).toBe(1);
  relay.answer = undefined;
  await other.logged(/a node can be reached again/);
  await eventually(unreachable).toBe(0);
  relay.answer = BAD_GATEWAY;
  relay.cut();
  await eventually(unreachable).toBe(1);
  await owner.stop('SIGKILL');
  await eventually(unreachable).toBe(0);
});

test('a call on a connection that has gone silent is given up, and the next is made anew', async () => {
  const { relay, session, via } = await behindRelay();
  relay.silence();
  const send = async () =>
    (await via.post('/steer', { text: 'second' }, { headers: { 'idempotency-key': 'key' } })).status;
  await eventually(send).toBe(202);
  expect(await session.list('/steers')).toHaveLength(2);
});

test('connections to the database that have gone silent are dropped when a renewal fails', async () => {
  const cluster = await Cluster.create();
  const relay = await relayTo(Number(new URL(cluster.url).port));
  const node = await cluster.node({ MIDTURN_DATABASE_URL: relay.urlFor(cluster.url) });
  await node.session();
  relay.silence();
  const listed = node.call('GET', '/sessions');
  await node.logged(/"query":"sessions","error":"Connection terminated/);
  // The lease may run out first on a slow machine.
  expect((await listed).status).toBeOneOf([200, 503]);
  await eventually(async () => (await node.call('GET', '/sessions')).status).toBe(200);
});

test('a node that is slow to leave still forwards requests', async () => {
  const cluster = await Cluster.create({ MIDTURN_LEASE_MS: '3600000' });
  const session = await (await cluster.node()).session();
  await session.busy();
  const relay = await relayTo(Number(new URL(cluster.url).port));
  const leaving = await cluster.node({ MIDTURN_DATABASE_URL: relay.urlFor(cluster.url) });
  const [held, stopped] = [relay.holdNext(/delete from "midturn"."nodes" where \S+"id"/), leaving.stop()];
  await held;
  // No request may be refused for this time having passed.
  await sleep(FLUSH_MS);
  await leaving.wrap(session).note('late');
  (await held).cutClient();
  expect(await stopped).toBe(0);
});

test('a node does not start beside a living one that it cannot reach, and does beside a dead one', async () => {
  const cluster = await Cluster.create();
  const hidden = await cluster.node({ MIDTURN_NODE_URL: `http://127.0.0.1:${await freePort()}` });
  await expect(cluster.node()).rejects.toThrow(/is running, and does not answer .* MIDTURN_NODE_URL/);
  await hidden.stop('SIGKILL');
  expect((await cluster.node()).id).toMatch(/^node_/);
});
