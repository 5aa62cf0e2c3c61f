import { expect, test } from 'vitest';
import { expectProblem, start } from '../support/harness.ts';

test.for([
  ['GET', '/sessions?owner_id=u9', '"owner_id". It takes limit'],
  ['GET', '/sessions?metadata=x', '"metadata"'],
  ['GET', '/sessions?owner.id=x', '"owner.id"'],
  ['GET', '/sessions?__proto__=x', '"__proto__"'],
  ['GET', '/sessions?owner=u1&owner=u2', '"owner" once'],
  ['GET', '/tokens?Owner=u1', '"Owner"'],
  ['GET', 'SESSION/events?since=3', '"since"'],
  ['POST', 'SESSION/steer?intent=note', '"intent"'],
  ['DELETE', 'SESSION?dry_run=true', '"dry_run". It takes none'],
])('%s %s is refused by name, and does nothing', async ([method, route, named]) => {
  const app = await start();
  const session = await app.session({ owner: 'u1' });
  const answer = await app.call(method, route.replace('SESSION', session.path), method === 'POST' ? 'go' : undefined);
  expect(expectProblem(answer, 400, 'invalid_request').detail).toContain(named);
  expect(await session.list('/steers')).toEqual([]);
});

test('a key of metadata may have dots in it', async () => {
  const app = await start();
  const [{ id }] = [await app.session({ metadata: { 'a.b': 1 } }), await app.session()];
  expect((await app.ok('GET', '/sessions?metadata.a.b=1')).data).toMatchObject([{ id }]);
});
