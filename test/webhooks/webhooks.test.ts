import { expect, it, onTestFinished, vi } from 'vitest';
import { ASK, startFamily } from '../agent/tasks/family.ts';
import { select } from '../db/connect.ts';
import { Contract } from '../routes/contract.ts';
import { start } from '../support/harness.ts';
import { StoreSpy } from '../support/store.ts';
import { canary } from '../support/tools.ts';
import { idOf, startReceiver } from './hooks.ts';

const eventually = (probe) => expect.poll(probe, { timeout: 30_000 });
const waiting = (app) => select(app, 'select id, steer_id, session_id from webhooks order by position');
const drained = (app) => eventually(() => waiting(app)).toEqual([]);
const counted = async (app, series: string) => {
  const lines = (await app.call('GET', '/metrics')).text.split('\n');
  return Number(lines.find((line) => line.startsWith(`midturn_${series} `)).split(' ')[1]);
};
const failed = (app, count: number) =>
  eventually(() => counted(app, 'webhook_attempts_total{outcome="failed"}')).toBe(count);

/** Stops the calendar, so that a retry is due only when the test moves it on. Timers run as usual. */
function stopCalendar() {
  const stoppedAt = Date.now();
  const clock = vi.spyOn(Date, 'now').mockReturnValue(stoppedAt);
  onTestFinished(() => clock.mockRestore());
  return (seconds: number) => clock.mockReturnValue(Date.now() + seconds * 1000);
}

it('posts the events at which a user is needed, signed, and as their stream has them', async () => {
  const { receiver, options, verified } = await startReceiver();
  const app = await start(options);
  const session = await app.session({ client_tools: [ASK], owner: 'u1' });
  app.model.script({ tools: [{ name: 'ask', input: { why: 'because ☂' } }] }, { text: '{"done":true}' });
  const turn = await session.run('go', { output_schema: { type: 'object' } });
  await session.pause();
  await session.resume();
  await session.ok('POST', `/tool_calls/${turn.waiting_for[0].call_id}/result`, { text: 'yes' });
  await session.ended(turn);
  await drained(app);

  const bodies = receiver.posts.map(verified).sort((a, b) => a.type.localeCompare(b.type));
  expect(bodies.map(({ type }) => type)).toEqual(['tool.waiting', 'turn.ended', 'turn.paused']);
  const contract = new Contract(await app.ok('GET', '/openapi.json'));
  const { parameters, requestBody } = contract.document.webhooks.event.post;
  for (const body of bodies) expect(contract.faultsOf(requestBody.content['application/json'].schema, body)).toBe('');
  for (const { name } of parameters) expect(receiver.posts[0].headers).toHaveProperty(name);
  for (const body of bodies) {
    const { $event, $id, ...data } = await session.event(body.type);
    expect(body).toEqual({ type: data.type, timestamp: data.created_at, data });
  }
  expect(bodies).toMatchObject([
    { data: { input: { why: 'because ☂' } } },
    { data: { turn: { output_json: { done: true } } } },
    { data: { owner: 'u1' } },
  ]);
  expect(new Set(receiver.posts.map(idOf)).size).toBe(3);
});

it("stores a webhook in its event's own commit", async () => {
  const store = new StoreSpy();
  const commits = [];
  store.beforeCommit = (changes) => commits.push(changes);
  await (await (await start({ ...(await startReceiver()).options, wrapStore: store.wrap })).session()).run();
  const changes = commits.find((each) => each.some(({ type }) => type === 'webhook'));
  const { position } = changes.find(({ type }) => type === 'webhook').row;
  expect(changes).toContainEqual({ type: 'event', row: expect.objectContaining({ type: 'turn.ended', position }) });
});

it("tells of a child's waiting call once, and not of the child's turn", async () => {
  const { receiver, options, verified } = await startReceiver();
  const family = await startFamily({}, { ...options, webhookEvents: 'tool.waiting,turn.ended' });
  const { turn, call } = await family.waiting();
  await family.answer(call);
  await family.root.ended(turn);
  await drained(family.app);
  const events = receiver.posts.map((post) => verified(post).data).sort((a, b) => a.type.localeCompare(b.type));
  expect(events).toMatchObject([
    { type: 'tool.waiting', session_id: family.root.id, child_id: family.child(1).id, input: { why: 'because' } },
    { type: 'turn.ended', session_id: family.root.id },
  ]);
});

it('tries again under one id, follows no redirect, and gives up after a day', async () => {
  const skip = stopCalendar();
  const { receiver, options, verified, answerWith } = await startReceiver();
  answerWith(307, { location: '/elsewhere' });
  const app = await start(options);
  await (await app.session()).run();
  await failed(app, 1);
  skip(7);
  await failed(app, 2);
  skip(24 * 3600 - 60);
  await failed(app, 3);
  await eventually(() => app.gauge('webhook_backlog')).toBe(1);
  skip(3600);
  await eventually(() => counted(app, 'webhooks_dropped_total{reason="expired"}')).toBe(1);

  const [first] = receiver.posts;
  expect(receiver.posts.map((post) => [post.path, idOf(post), post.body])).toEqual(
    Array(4).fill(['/in', idOf(first), first.body]),
  );
  expect(verified(receiver.posts[3]).type).toBe('turn.ended');
  expect(waiting(app)).toEqual([]);
});

it('gives up on a webhook at a 410', async () => {
  const { options, answerWith } = await startReceiver();
  answerWith(410);
  const app = await start(options);
  await (await app.session()).run();
  await eventually(() => counted(app, 'webhooks_dropped_total{reason="gone"}')).toBe(1);
  expect(waiting(app)).toEqual([]);
});

it("has a steer's words only if they are persisted, and removes what is forgotten or deleted", async () => {
  stopCalendar();
  const { receiver, options, answerWith } = await startReceiver();
  answerWith(503);
  const app = await start({ ...options, webhookEvents: ['steer.pending', 'steer.delivered'] });
  const [session, other] = [await app.session(), await app.session()];
  const [ephemeral, persisted] = [canary('ephemeral'), canary('persisted')];
  const { finish } = await session.busy();
  const [first, second] = [await session.note(ephemeral), await session.note(persisted, { persist: true })];
  await finish();
  const elsewhere = await other.busy();
  const third = await other.note('other');
  await failed(app, 5);
  const holding = (words: string) => receiver.posts.filter(({ body }) => body.includes(words)).length;
  expect([holding(ephemeral), holding(persisted)]).toEqual([0, 2]);

  await session.ok('POST', `/steers/${second.id}/forget`);
  expect(
    waiting(app)
      .map(({ steer_id }) => steer_id)
      .sort(),
  ).toEqual([first.id, first.id, third.id].sort());
  await session.ok('DELETE', '', undefined, 204);
  expect(waiting(app).map(({ steer_id }) => steer_id)).toEqual([third.id]);
  elsewhere.release();
});

const ROW = { id: 'hook_1', session_id: 'ses_gone', position: 1, steer_id: null, attempts: 0, claim: null };
const stray = { type: 'webhook', row: { ...ROW, created_at: '2020-01-01', due_at: '2020-01-01' } };

it('gives an attempt to the first that claims it', async () => {
  const store = new StoreSpy();
  await start({ wrapStore: store.wrap });
  await store.real.commit([stray]);
  for (const claim of ['first', 'second'])
    await store.real.commit([{ type: 'claim_webhook', id: ROW.id, attempts: 0, claim, due_at: '2020-01-02' }]);
  expect(await store.real.read.webhook(ROW.id)).toMatchObject({ attempts: 1, claim: 'first' });
});

it('removes, unsent, a webhook whose session is gone', async () => {
  const [store, { receiver, options }] = [new StoreSpy(), await startReceiver()];
  const app = await start({ ...options, wrapStore: store.wrap });
  await store.real.commit([stray]);
  await drained(app);
  expect(receiver.posts).toEqual([]);
});

it('drops the oldest when the backlog is full', async () => {
  const skip = stopCalendar();
  const { options, answerWith } = await startReceiver();
  answerWith(503);
  const app = await start({ ...options, maxWebhookBacklog: 2 });
  const sessions = [];
  while (sessions.length < 4) {
    sessions.push(await app.session());
    await sessions.at(-1).run();
    skip(1);
  }
  await eventually(() => counted(app, 'webhooks_dropped_total{reason="backlog_full"}')).toBe(2);
  await eventually(() => app.gauge('webhook_backlog')).toBe(2);
  expect(
    waiting(app)
      .map(({ session_id }) => session_id)
      .sort(),
  ).toEqual(sessions.slice(2).map(({ id }) => id));
});

it('is held up by neither a silent receiver nor an endless answer, and keeps what a shutdown cuts off', async () => {
  const skip = stopCalendar();
  const { receiver, options, neverAnswer } = await startReceiver();
  neverAnswer();
  const app = await start(options);
  const session = await app.session();
  await session.run();
  const silent = await receiver.post(1);
  receiver.answer = (response) => response.write('and so on');
  await session.run();
  const endless = await receiver.post(2);
  await eventually(() => endless.response.destroyed).toBe(true);
  await eventually(() => waiting(app).map(({ id }) => id)).toEqual([idOf(silent)]);
  await app.restart();
  skip(7);
  expect(idOf(await receiver.post(3))).toBe(idOf(silent));
});
