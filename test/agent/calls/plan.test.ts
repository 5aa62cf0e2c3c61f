import { expect, test } from 'vitest';
import { delegate } from '../../support/delegate.ts';
import { start } from '../../support/harness.ts';
import { assertExtends, textOf } from '../../support/prompt.ts';

const FIRST = [{ text: 'Read the test', status: 'in_progress' }];
const SECOND = [
  { text: 'Read the test', status: 'completed' },
  { text: 'Mend it', status: 'pending' },
];
const planning = (steps) => ({ tools: [{ name: 'plan', input: { steps } }] });

test('the plan is on the session and in an event, and a fork has the one that its turn left', async () => {
  const app = await start();
  const session = await app.session();
  expect((await session.get()).plan).toEqual([]);
  app.model.script(planning(FIRST), { text: 'ok' }, planning(SECOND));
  const { id: turn_id } = await session.run();
  await session.run();
  await app.restart();
  expect((await session.get()).plan).toEqual(SECOND);
  expect(await session.event('plan.updated')).toMatchObject({ turn_id, plan: FIRST });
  expect((await session.ok('POST', '/fork', { turn_id }, 201)).plan).toEqual(FIRST);
});

test('the model still has its plan after a compaction, and a new one keeps the cache', async () => {
  const app = await start();
  const session = await app.session();
  app.model.script(planning(FIRST));
  await session.run();
  await session.ok('POST', '/compact?wait=true');
  app.model.script(planning(SECOND));
  await session.run();
  const [before, after] = app.model.requests.slice(-2);
  expect(textOf(before.messages[0].content)).toContain(JSON.stringify(FIRST));
  assertExtends(before, after);
});

test.for([[[{ text: 'Go', status: 'done' }]], [Array(51).fill(FIRST[0])]])(
  'a plan that does not fit changes nothing: %#',
  async ([steps]) => {
    const app = await start();
    const session = await app.session();
    app.model.script(planning(FIRST), planning(steps));
    await session.run();
    expect(textOf(app.model.last.last)).toContain('does not fit: steps');
    expect((await session.get()).plan).toEqual(FIRST);
  },
);

test("a child's plan is its own", async () => {
  const app = await start();
  const session = await app.session();
  delegate(app, { it: planning(FIRST) });
  await session.run();
  expect((await app.ok('GET', `/sessions?parent=${session.id}`)).data[0].plan).toEqual(FIRST);
  expect((await session.get()).plan).toEqual([]);
});
