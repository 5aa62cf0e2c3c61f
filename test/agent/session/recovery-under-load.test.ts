// `npm run test:long` kills more often, and KILL_ROUNDS=50 KILL_SEED=7 before it kills at other moments.
import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { gate } from '../../support/gate.ts';
import { startProcess } from '../../support/harness.ts';
import { resultsOf, textOf } from '../../support/prompt.ts';
import { shownText } from '../../support/stream.ts';
import { bash } from '../../support/tools.ts';
import { resumed, seeded, story } from '../events/story.ts';

const ROUNDS = Number(process.env.KILL_ROUNDS ?? 2);
const SEED = Number(process.env.KILL_SEED ?? 2026);

/** One client: it keeps its session busy, watches it, and remembers all that it was told. */
class Client {
  readonly session;
  readonly turns = [];
  readonly steers = [];
  readonly events = [];
  #sent = 0;

  constructor(session) {
    this.session = session;
  }

  get lastId(): string {
    return this.events.findLast(({ $id }) => $id)?.$id ?? '0';
  }

  /** Works until the server dies, and calls `tick` at each sign of life from it. */
  async work(random, tick: () => void): Promise<void> {
    const stream = await this.session.events(`?after=${this.lastId}`);
    stream.onChange = tick;
    try {
      for (;;) await this.#send(random, tick);
    } catch (error) {
      // That is how fetch reports a dead connection.
      if (!(error instanceof TypeError)) throw error;
    }
    await stream.ended;
    this.events.push(...stream.events);
  }

  async #send(random, tick: () => void): Promise<void> {
    const turns = [];
    for (let n = random(2); n >= 0; n--) {
      const text = `<turn ${++this.#sent}>`;
      turns.push(await this.session.start(text));
      this.turns.push({ ...turns.at(-1), text });
      tick();
    }
    const intent = ['note', 'constraint', 'correction'][random(3)];
    this.steers.push(await this.session.steer(`<steer ${++this.#sent}>`, { intent, persist: random(2) === 0 }));
    tick();
    await this.session.wait(turns.at(-1));
  }
}

test(
  'kill -9 under load loses nothing that was acknowledged, and runs no command twice',
  async () => {
    const app = await startProcess();
    const pause = () => new Promise(setImmediate);
    app.model.fallback = (request) => ({
      text: ['One, ', pause, 'two, ', pause, 'three.'],
      tools: resultsOf(request).length ? [] : [1, 2].map((n) => bash(`echo toolu_${request.number}_${n} >> ran`)),
    });
    const clients = await Promise.all(Array.from({ length: 6 }, async () => new Client(await app.session())));

    const random = seeded(SEED);
    for (let round = 0; round < ROUNDS; round++) {
      const moment = gate();
      let ticks = 60 + random(150);
      const working = clients.map((client) =>
        client.work(seeded(1 + random(1e6)), () => --ticks === 0 && moment.open()),
      );
      await Promise.race([moment, ...working]);
      await Promise.all([app.kill(), ...working]);
      await app.restart();
    }

    const turns = (await Promise.all(clients.map(audit))).flat();
    expect(turns.filter(({ reason }) => reason === 'server_restart').length).toBeGreaterThanOrEqual(ROUNDS);
    expect(app.log).not.toMatch(/"level":[56]0/);
  },
  30_000 * ROUNDS,
);

async function audit(client: Client) {
  const { session } = client;
  await session.idle();
  expect(await session.run('and now?')).toMatchObject({ status: 'completed', output: 'One, two, three.' });
  const [turns, steers, messages] = await Promise.all(['/turns', '/steers', '/messages'].map(session.list));
  const last = (await session.get()).last_event_id;
  const events = [...client.events, ...(await resumed(session, client.lastId, last))];
  const of = (type: string) => events.filter((event) => event.type === type);
  const ids = (items) => items.map(({ id }) => id).sort();

  expect(story(events)).toEqual(story(await resumed(session, '0', last)));
  const replies = messages.filter(({ role }) => role === 'assistant');
  expect(shownText(events)).toBe(replies.map(({ content }) => textOf(content)).join(''));

  expect(ids(of('turn.ended').map(({ turn }) => turn))).toEqual(ids(turns));
  expect(turns.filter(({ reason }) => reason !== 'answered' && reason !== 'server_restart')).toEqual([]);
  for (const { id, text } of client.turns) {
    expect(messages.filter(({ content }) => textOf(content) === text)).toMatchObject([{ turn_id: id }]);
  }

  expect(ids(events.filter(({ steer }) => steer?.settled_at).map(({ steer }) => steer))).toEqual(ids(steers));
  expect(ids(steers)).toEqual(expect.arrayContaining(ids(client.steers)));
  expect(steers.filter(({ persist, status }) => persist && status === 'dropped')).toEqual([]);

  const ran = fs.readFileSync(path.join(session.workdir, 'ran'), 'utf8').trim().split('\n');
  const succeeded = of('tool.finished').filter(({ outcome }) => outcome === 'ok');
  expect(new Set(ran).size).toBe(ran.length);
  expect(of('tool.started').map(({ call_id }) => call_id)).toEqual(expect.arrayContaining(ran));
  expect(ran).toEqual(expect.arrayContaining(succeeded.map(({ call_id }) => call_id)));
  return turns;
}
