import { expect, test } from 'vitest';
import { openSocket, startDevServer, visit } from '../support/network.ts';
import { hasBubblewrap } from '../tools/fixtures/host.ts';
import { Cluster } from './cluster.ts';

test.skipIf(!hasBubblewrap)("any node shows a preview, follows its session's move, and ends it", async () => {
  const { owner, other, session, via } = await (await Cluster.create()).pair();
  const { id, url } = await via.ok('POST', '/previews', { port: 3000 }, 201);
  expect((await visit(other, url)).status).toBe(502);
  await startDevServer(owner, session, '(request, reply) => request.pipe(reply)');
  expect((await session.get()).node).toBe(owner.id);
  const body = 'x'.repeat(2e6);
  for (const node of [owner, other]) expect((await visit(node, url, { method: 'PUT', body })).text === body).toBe(true);
  const unused = await via.ok('POST', '/previews', { port: 3001 }, 201);
  expect((await visit(other, unused.url)).status).toBe(502);

  const { echo, closed } = await openSocket(other, url);
  expect(await echo('ping')).toBe('ping');
  await session.ok('DELETE', `/previews/${id}`, undefined, 204);
  await closed;
  expect((await visit(other, url)).status).toBe(404);

  await owner.stop();
  await startDevServer(other, via, "(_, reply) => reply.end('moved')", { port: 3001 });
  expect((await visit(other, unused.url)).text).toBe('moved');
});
