import { expect, test, vi } from 'vitest';
import { resumed, story } from '../../sessions/events/story.ts';
import { expectProblem } from '../../support/harness.ts';
import { bash } from '../../support/tools.ts';
import { endOf, resultTexts, startFamily, task } from './family.ts';

test("a child's approval and client tool show at the root, are answered there, and are replayed as they were sent", async () => {
  const family = await startFamily({ approval: ['hold'] });
  const { root, app } = family;
  const [events, child_id] = [await root.events(), family.child(1).id];
  const { turn, call } = await family.waiting(app.hold.returns('ran'));
  expect(turn).toMatchObject({
    status: 'waiting',
    waiting_for: [{ child_id, for: 'approval', input: { output: 'ran' } }],
  });
  family.script('A', { tools: [{ name: 'ask', input: { why: 'because' } }] });
  expect(await family.answer(call)).toMatchObject({ child_id, name: 'hold' });
  await family.answer(await events.next('tool.waiting', 2));
  const { $id } = await events.next('turn.ended');
  expect(family.requests('A').flatMap(resultTexts)).toEqual(['ran', 'answer']);
  expect(events.events.flatMap((event) => (event.child_id === child_id ? event.type : [])).join(' ')).toBe(
    'task.started tool.waiting tool.approved tool.finished tool.waiting tool.finished',
  );
  expectProblem(
    await root.post(`/tool_calls/${call.call_id}/approval`, { approved: true }),
    409,
    'tool_call_not_waiting',
  );
  await app.restart();
  expect(story(await resumed(root, '0', $id))).toEqual(story(events.events));
});

test("a moved task's call is answered at the root, even once the child has moved it too", async () => {
  const family = await startFamily();
  const { root } = family;
  const { turn, call } = await family.waiting();
  await root.steer('meanwhile');
  await Promise.all([root.event('job.started'), family.child(1).event('job.started')]);
  expect((await root.wait(turn)).waiting_for).toEqual([call]);
  await family.answer(call);
  expect(await root.ended(turn)).toMatchObject({ reason: 'answered', waiting_for: [] });
  expect(await family.child(1).list('/jobs')).toMatchObject([{ status: 'ok' }]);
});

test("a child's call that gets no answer is denied in time, even out of memory", async () => {
  const family = await startFamily({ wait_timeout_seconds: 0.2 }, { idleEvictMs: 1, onRestart: 'resume' });
  const { turn } = await family.waiting();
  await family.request('go', 2);
  expect(endOf(await family.root.ended(turn))).toBe('completed answered');
  expect(resultTexts(family.last('A'))).toEqual([expect.stringMatching(/^No result came/)]);
});

test('a child has no command run without a sandbox until its root remembers an approval, which holds for all', async () => {
  vi.stubEnv('PATH', '/nowhere');
  const family = await startFamily({}, { sandbox: undefined });
  const { turn, call } = await family.waiting(bash(': > first'));
  expect([call.can_remember, family.root.has('first')]).toEqual([true, false]);
  family.script('go', { tools: [bash(': > root'), task('B')] });
  for (const name of ['A', 'B']) family.script(name, { tools: [bash(`: > ${name}`)] });
  await family.answer(call, { approved: true, remember: true });
  await family.root.ended(turn);
  expect(['first', 'root', 'A', 'B'].every(family.root.has)).toBe(true);
});
