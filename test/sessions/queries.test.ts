import { expect, test } from 'vitest';
import { gate } from '../support/gate.ts';
import { start } from '../support/harness.ts';
import { StoreSpy } from '../support/store.ts';

test('a job that the model has been told of is listed, though its commit was still under way', async () => {
  const store = new StoreSpy();
  const app = await start({ wrapStore: store.wrap });
  const session = await app.session();
  const { release } = await session.busy();
  const commit = gate();
  store.beforeCommit = () => commit;
  const steered = session.steer('look at this', { max_wait_ms: 0 });
  await app.model.request(2);
  const listed = session.list('/jobs');
  // Two round trips let a list that does not wait be answered first.
  for (const _ of [1, 2]) await app.ok('GET', '/health');
  commit.open();
  expect(await listed).toMatchObject([{ status: 'running' }]);
  await steered;
  release();
});
