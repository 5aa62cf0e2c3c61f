import { expect, test } from 'vitest';
import { start } from '../../support/harness.ts';
import { assertExtends } from '../../support/prompt.ts';

test.for([
  ['max_tokens', [{ text: '{"a":', stop: 'max_tokens' }]],
  ['max_tokens', [{ thinking: 'Hmm', stop: 'max_tokens' }]],
  ['refused', [{ text: 'No', stop: 'refusal' }]],
  ['no_answer', [{}, { text: ' ' }, { stop: 'tool_use' }]],
  ['answered', [{}, {}, { text: 'At last' }]],
])('a turn is completed as %s after the replies %j, and the next is answered', async ([reason, replies]) => {
  const app = await start();
  const session = await app.session();
  app.model.script(...replies);
  expect(await session.run()).toMatchObject({ status: 'completed', reason, steps: 1 });
  expect(app.model.requests).toHaveLength(replies.length);
  expect((await session.run()).reason).toBe('answered');
});

test('an empty reply is asked for again at each step, with its steer, and viewers and usage know of it', async () => {
  const app = await start();
  const session = await app.session();
  const { finish } = await session.busy();
  await session.note('use pnpm');
  app.model.script({}, {}, { tools: [app.hold.returns('ran')] }, {}, {}, { text: 'Done.' });
  expect(await finish()).toMatchObject({ reason: 'answered', steps: 3, usage: { output_tokens: 7 * 7 } });
  assertExtends(app.model.requests[1], app.model.requests[3]);
  expect(await session.event('model.retrying', 4)).toMatchObject({ attempt: 2, error: { code: 'empty_reply' } });
});

test('by default a wait for an approval outlives a deploy', async () => {
  const app = await start({ onRestart: undefined });
  const session = await app.session({ approval: ['hold'] });
  app.model.script({ tools: [app.hold.returns('ran')] });
  const turn = await session.run();
  await app.restart();
  await session.ok('POST', `/tool_calls/${turn.waiting_for[0].call_id}/approval`, { approved: true });
  expect([(await session.ended(turn)).reason, app.hold.runs.length]).toEqual(['answered', 1]);
});
