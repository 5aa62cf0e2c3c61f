import { expect, test } from 'vitest';
import { story } from '../sessions/events/story.ts';
import { expectProblem, start } from '../support/harness.ts';
import { IMAGE } from '../support/tools.ts';

const text = (words: string) => [{ type: 'text', text: words }];
const statesOf = async (session) => (await session.list('/tool_calls')).map(({ state, outcome }) => outcome ?? state);

test('each call has its state and its output at any time, and after a restart', async () => {
  const app = await start();
  const session = await app.session({ approval: ['hold'] });
  const events = await session.events();
  const answer = async (number: number, body) =>
    session.ok('POST', `/tool_calls/${(await events.next('tool.waiting', number)).call_id}/approval`, body);
  app.model.script({ tools: [app.hold.returns('one'), app.hold.call(), app.hold.call({ n: 3 }), app.hold.call()] });
  await session.run();
  expect(await statesOf(session)).toEqual(['waiting', 'planned', 'planned', 'planned']);
  await answer(1, { approved: true });
  await answer(2, { approved: false });
  await events.next('tool.waiting', 3);
  await session.pause();
  const third = await answer(3, { approved: true, sender_id: 'u7' });
  expect(third).toMatchObject({ name: 'hold', input: { n: 3 }, state: 'approved', approved_by: 'u7' });
  expect(await events.next('tool.approved', 2)).toMatchObject({ call_id: third.call_id, approved_by: 'u7' });

  await session.resume();
  (await app.hold.started(2)).context.output('so far');
  const outputs = async () => {
    const calls = await session.list('/tool_calls');
    return Promise.all(calls.map(async ({ call_id }) => (await session.get(`/tool_calls/${call_id}`)).output));
  };
  expect(await statesOf(session)).toEqual(['ok', 'denied', 'running', 'planned']);
  expect(await outputs()).toEqual(['one', 'The user denied this call.', 'so far', '']);
  await session.interrupt();
  await app.restart();
  expect(await statesOf(session)).toEqual(['ok', 'denied', 'interrupted', 'skipped']);
  expect((await outputs())[2]).toBe('so far\nInterrupted before it finished.');
  expectProblem(await session.call('GET', '/tool_calls/none'), 404, 'not_found');
});

test('calls are listed in order, by turn and in pages, and a fork has those of its history', async () => {
  const app = await start();
  const session = await app.session();
  const turns = [];
  for (const first of [0, 12]) {
    app.model.script({ tools: Array.from({ length: 12 }, (_, n) => app.hold.returns(String(first + n))) });
    turns.push(await session.run());
  }
  const numbers = (calls) => calls.map(({ input }) => Number(input.output));
  const page = await session.get('/tool_calls?limit=11');
  expect(numbers(page.data)).toEqual([...Array(11).keys()]);
  expect(numbers((await session.get(`/tool_calls?limit=2&cursor=${page.next_cursor}`)).data)).toEqual([11, 12]);
  expect(numbers((await session.get(`/tool_calls?turn_id=${turns[0].id}&order=desc&limit=2`)).data)).toEqual([11, 10]);
  const fork = app.wrap(await session.ok('POST', '/fork', { turn_id: turns[0].id }, 201));
  expect(await fork.list('/tool_calls')).toEqual((await session.list('/tool_calls')).slice(0, 12));
});

test("a result comes with its own event, live and replayed, before its neighbour's and after", async () => {
  const app = await start();
  const session = await app.session();
  const live = await session.events();
  const result = [...text('quick'), IMAGE];
  app.model.script({ tools: [app.hold.returns(result), app.hold.call()] });
  const turn = await session.start();
  const slow = await app.hold.started(2);
  expect((await live.next('tool.finished')).result).toEqual(result);
  expect((await session.event('tool.finished')).result).toEqual(result);
  slow.finish();
  await session.wait(turn);
  await live.next('turn.ended');
  await app.restart();
  const replay = await session.events();
  await replay.next('turn.ended');
  expect(story(replay.events)).toEqual(story(live.events));
});

test('a queued turn shows its prompt until it starts, and a cancelled one keeps none', async () => {
  const app = await start();
  const session = await app.session();
  const { finish } = await session.busy();
  const [kept, cancelled] = [await session.start('next', { context: 'unseen' }), await session.start('never')];
  expect([kept.input, (await session.list('/turns')).map(({ input }) => input)]).toEqual([
    text('next'),
    [null, text('next'), text('never')],
  ]);
  expect((await session.event('turn.queued', 2)).turn.input).toEqual(text('never'));
  await session.ok('DELETE', `/turns/${cancelled.id}`);
  await finish();
  expect((await session.wait(kept)).input).toBeNull();
  expect((await session.event('turn.queued', 1)).turn.input).toEqual(text('next'));
  expect((await session.event('turn.queued', 2)).turn.input).toBeNull();
});

test('viewers hear that a steer was forgotten, live only, and it is not counted again', async () => {
  const app = await start();
  const session = await app.session();
  const { finish } = await session.busy();
  const { id } = await session.note('secret', { persist: true });
  await finish();
  const events = await session.events('?after=now');
  const counts = async () => (await app.call('GET', '/metrics')).text.match(/^midturn_steers_total.*/gm).join();
  const before = await counts();
  await session.ok('POST', `/steers/${id}/forget`);
  const forgotten = await events.next('steer.forgotten');
  expect(forgotten.steer).toEqual(await session.get(`/steers/${id}`));
  expect([forgotten.$id, forgotten.steer.text, await counts()]).toEqual([undefined, null, before]);
});
