// Nodes whose connections, to each other or to the database, fail in less honest ways than by being refused.
import { once } from 'node:events';
import net from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { expectProblem } from '../support/harness.ts';
import { freePort } from '../support/postgres.ts';
import { Cluster, eventually } from './cluster.ts';

const BAD_GATEWAY = 'HTTP/1.1 502 Bad Gateway\r\ncontent-length: 2\r\nconnection: close\r\n\r\n{}';

/** A way to a port on loopback. `silence` leaves its connections open and passes nothing more on them. */
async function relayTo(port: number) {
  const sockets: net.Socket[] = [];
  const relay = {
    answer: undefined,
    silence: () => sockets.map((socket) => socket.unpipe()),
    cut: () => sockets.map((socket) => socket.destroy()),
  };
  const server = net.createServer((client) => {
    sockets.push(client.on('error', () => undefined));
    if (relay.answer) return void client.once('data', () => client.end(relay.answer));
    const target = net.connect(port, '127.0.0.1').on('error', () => client.destroy());
    sockets.push(client.pipe(target));
    target.pipe(client);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void (server.close() && relay.cut()));
  return Object.assign(relay, { port: server.address().port });
}

/** A busy session whose owner is reached only through a relay. */
async function behindRelay() {
  const [cluster, port] = [await Cluster.create(), await freePort()];
  const relay = await relayTo(port);
  const owner = await cluster.node({ MIDTURN_PORT: String(port), MIDTURN_NODE_URL: `http://127.0.0.1:${relay.port}` });
  const session = await owner.session();
  await session.busy();
  const via = (await cluster.node()).wrap(session);
  await via.note('first');
  return { relay, session, via };
}

test("a gateway's own answer is not taken for the owner's", async () => {
  const { relay, session, via } = await behindRelay();
  relay.answer = BAD_GATEWAY;
  relay.cut();
  for (const answer of await Promise.all([via.post('/steer', { text: 'second' }), via.call('DELETE', '')]))
    expectProblem(answer, 503, 'unavailable');
  expect(await session.list('/steers')).toHaveLength(1);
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
  const node = await cluster.node({
    MIDTURN_DATABASE_URL: Object.assign(new URL(cluster.url), { port: relay.port }).href,
  });
  await node.session();
  relay.silence();
  expectProblem(await node.call('GET', '/sessions'), 503, 'unavailable');
  await node.logged(/"query":"sessions","error":"Connection terminated/);
  await eventually(async () => (await node.call('GET', '/sessions')).status).toBe(200);
});

test('a node does not start beside a living one that it cannot reach, and does beside a dead one', async () => {
  const cluster = await Cluster.create();
  const hidden = await cluster.node({ MIDTURN_NODE_URL: `http://127.0.0.1:${await freePort()}` });
  await expect(cluster.node()).rejects.toThrow(/is running, and does not answer .* MIDTURN_NODE_URL/);
  await hidden.stop('SIGKILL');
  expect((await cluster.node()).id).toMatch(/^node_/);
});
