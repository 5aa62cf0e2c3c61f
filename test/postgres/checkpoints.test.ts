import { expect, test } from 'vitest';
import { helpersOf, outcome } from '../checkpoints/rig.ts';
import { Cluster } from './cluster.ts';

test("another node sees a call's changes, uploads beside them, undoes them with a steer, and undoes that", async () => {
  const { owner, other, session, via, model } = await (await Cluster.create()).pair();
  const { sh, changes } = helpersOf(other, via);
  const { turn } = await session.busy();
  sh('touch agent');
  await via.ok('PUT', '/files/mine', 'mine', 201);
  expect(await changes()).toEqual(['added agent']);
  const { rewind_id } = await via.steer('no', { intent: 'redirect', undo_from_step: 1 });
  expect(await via.get(`/rewinds/${rewind_id}`)).toMatchObject(outcome(['agent']));
  await via.ended(turn);
  expect([sh('ls'), model.last.raw]).toEqual(['mine\n', expect.stringContaining('took back')]);
  await owner.stop('SIGKILL');
  expect(await via.ok('POST', `/rewinds/${rewind_id}/undo`, {}, 201)).toMatchObject(outcome(['agent']));
  expect(await changes()).toEqual(['added agent']);
});
