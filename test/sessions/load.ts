// Clients that keep a server busy while a test harms it, and the audit of what they were told.
import fs from 'node:fs';
import path from 'node:path';
import { expect } from 'vitest';
import { CHILD_INVARIANTS, readChildren } from '../property/invariants/children.ts';
import { resultsOf, textOf } from '../support/prompt.ts';
import { shownText } from '../support/stream.ts';
import { bash, canary } from '../support/tools.ts';
import { resumed, story } from './events/story.ts';

/** One client: it keeps its session busy, watches it, and remembers all that it was told. */
class Client {
  readonly session;
  readonly turns = [];
  readonly steers = [];
  readonly events = [];
  /** The rewinds that were answered, if the client makes any. */
  rewinds?: object[];
  /** Words that must reach no file, unless their steer becomes a message. */
  readonly ephemeral = new Map<string, string | undefined>();
  #sent = 0;

  constructor(app, session, on_restart) {
    Object.assign(this, { app, session, on_restart });
  }

  get lastId(): string {
    return this.events.findLast(({ $id }) => $id)?.$id ?? '0';
  }

  /** Works until the server dies, and calls `tick` at each sign of life from it. */
  async work(stream, random, tick: () => void): Promise<void> {
    stream.onChange = tick;
    try {
      await this.finishTurns();
      for (;;) await this.send(random, tick);
    } catch (error) {
      // That is how fetch reports a dead connection.
      if (!(error instanceof TypeError)) throw error;
    }
    await stream.ended;
    this.events.push(...stream.events);
  }

  /** Approves, answers and resumes until no turn is open. Any of those may come too late. */
  async finishTurns(): Promise<void> {
    const { session } = this;
    for (let id = (await session.get()).active_turn_id; id; id = (await session.get()).active_turn_id) {
      await session.post('/resume');
      // A crash during the wait may pause the turn again.
      const { waiting_for } = await session.get(`/turns/${id}?wait=true&timeout=1`);
      for (const { call_id, for: answer } of waiting_for)
        await session.post(
          `/tool_calls/${call_id}/${answer}`,
          answer === 'approval' ? { approved: true } : { text: 'ok' },
        );
    }
  }

  async send(random, tick: () => void): Promise<void> {
    for (let n = random(2); n >= 0; n--) {
      const [text, context] = [`<turn ${++this.#sent}>`, random(6) === 0 ? canary('context') : undefined];
      if (context) this.ephemeral.set(context, undefined);
      this.turns.push({ ...(await this.session.start(text, { context })), text, context });
      tick();
    }
    const [intent, persist, words] = [
      ['note', 'constraint', 'correction'][random(3)],
      random(2) === 0,
      canary('steer'),
    ];
    const client_id = `steer ${++this.#sent}`;
    if (!persist) this.ephemeral.set(words, client_id);
    this.steers.push(
      await this.session.steer(words, { intent, persist, client_id, max_wait_ms: random(3) ? undefined : 0 }),
    );
    tick();
    await this.finishTurns();
    if (this.rewinds) await this.rewind(tick);
  }

  /** Takes back the files that the last turns made. A promoted steer may have made the session busy again. */
  async rewind(tick: () => void): Promise<void> {
    const { status, body } = await this.session.post('/rewinds', { turn_id: this.turns.at(-1).id, paths: ['made'] });
    if (status < 300) this.rewinds.push(body);
    else expect(body.code).toBe('session_busy');
    tick();
  }
}

/** Writes a plugin that adds `context` to every turn, and gives its path. */
export function writePlugin(folder: string, context: string): string {
  fs.writeFileSync(
    `${folder}/notes.mjs`,
    `export default { name: 'notes', hooks: { pre_llm_call: () => '${context}' } };`,
  );
  return `${folder}/notes.mjs`;
}

export function createClients(app): Promise<Client[]> {
  const pause = () => new Promise(setImmediate);
  app.model.fallback = (request) => {
    const commands = [1, 2].map((n) => bash(`id=toolu_${request.number}_${n}; echo $id >> ran; : > made/$id`));
    const hasWorked = resultsOf(request).length > 0 || textOf(request.last).includes('has ended');
    const delegates = request.number % 4 === 1 && request.body.tools.some(({ name }) => name === 'task');
    const work = delegates ? [1, 2].map((n) => ({ name: 'task', input: { prompt: `<task ${n}>` } })) : commands;
    const tools = hasWorked ? [] : [...work, ...(request.number % 3 ? [] : [{ name: 'ask' }])];
    return { text: ['One, ', pause, 'two, ', pause, 'three.'], tools };
  };
  const newClient = async (_, i: number) => {
    const on_restart = i < 2 ? 'interrupt' : 'resume';
    const client_tools = [{ name: 'ask', input_schema: { type: 'object' } }];
    const session = await app.session({ on_restart, client_tools, approval: i % 2 ? ['bash'] : [] });
    // Corrections and kills may skip every command of a session, so none can be relied on to make the file.
    fs.writeFileSync(path.join(session.workdir, 'ran'), '');
    fs.mkdirSync(path.join(session.workdir, 'made'));
    fs.writeFileSync(path.join(session.workdir, 'made/kept'), '');
    return new Client(app, session, on_restart);
  };
  return Promise.all(Array.from({ length: 6 }, newClient));
}

/** `cuts` are the ways in which the harm may end a turn that cannot resume. */
export async function audit(client: Client, cuts = ['server_restart']) {
  const { session } = client;
  await client.finishTurns();
  const final = await session.start('and now?');
  await client.finishTurns();
  expect(await session.wait(final)).toMatchObject({ status: 'completed', output: 'One, two, three.' });
  const [turns, steers, messages] = await Promise.all(['/turns', '/steers', '/messages'].map(session.list));
  const last = (await session.get()).last_event_id;
  const events = [...client.events, ...(await resumed(session, client.lastId, last))];
  const of = (type: string) => events.filter((event) => event.type === type);
  const ids = (items) => items.map(({ id }) => id).sort();

  expect(story(events)).toEqual(story(await resumed(session, '0', last)));
  const replies = messages.filter(({ role }) => role === 'assistant');
  expect(shownText(events)).toBe(replies.map(({ content }) => textOf(content)).join(''));

  expect(ids(of('turn.ended').map(({ turn }) => turn))).toEqual(ids(turns));
  expect(ids(of('turn.started').map(({ turn }) => turn))).toEqual(ids(turns.filter(({ started_at }) => started_at)));
  for (const { id, text, context } of client.turns) {
    const { reason, error, started_at } = turns.find((turn) => turn.id === id);
    const mayBeCut = client.on_restart === 'interrupt' || context;
    // A reply that a correction cut cannot go on once the correction is lost.
    const lostSteer = of('turn.recovered').some(({ turn, lost_steers }) => turn.id === id && lost_steers.length > 0);
    expect(error?.code ?? reason).toBeOneOf(
      mayBeCut ? ['answered', ...cuts] : ['answered', 'crash_loop', lostSteer && 'user'],
    );
    expect(messages.filter(({ content }) => textOf(content) === text)).toMatchObject(
      started_at ? [{ turn_id: id }] : [],
    );
  }

  expect(ids(events.filter(({ steer }) => steer?.settled_at).map(({ steer }) => steer))).toEqual(ids(steers));
  expect(ids(steers)).toEqual(expect.arrayContaining(ids(client.steers)));
  expect(steers.filter(({ persist, status }) => persist && status === 'dropped')).toEqual([]);

  const children = await readChildren(client.app, events);
  for (const invariant of Object.values(CHILD_INVARIANTS))
    invariant({ turns, receipts: steers, replay: events, children });

  const inFamily = (type: string) =>
    [events, ...children.map(({ replay }) => replay)].flat().filter((event) => event.type === type);
  const ran = fs.readFileSync(path.join(session.workdir, 'ran'), 'utf8').split('\n').filter(Boolean);
  const succeeded = inFamily('tool.finished').filter(({ name, outcome }) => name === 'bash' && outcome === 'ok');
  expect(new Set(ran).size).toBe(ran.length);
  expect(inFamily('tool.started').map(({ call_id }) => call_id)).toEqual(expect.arrayContaining(ran));
  expect(ran).toEqual(expect.arrayContaining(succeeded.map(({ call_id }) => call_id)));
  const stored = steers
    .filter(({ via, status }) => via === 'message' || status === 'promoted')
    .map(({ client_id }) => client_id);
  const secrets = [...client.ephemeral].filter(([, steer]) => !stored.includes(steer)).map(([words]) => words);
  return {
    secrets,
    ran,
    children,
    turns,
    steers,
    cutOff: [...of('turn.recovered'), ...turns.filter(({ reason }) => reason === 'server_restart')],
  };
}

/** Every rewind has ended, whether or not it was answered, and what it took back is gone. Gives those paths. */
export async function auditRewinds({ session, rewinds }: Client): Promise<string[]> {
  const listed = await session.list('/rewinds');
  expect(listed.filter(({ status }) => status !== 'ended')).toEqual([]);
  const stored = await Promise.all(listed.map(({ id }) => session.get(`/rewinds/${id}`)));
  expect(stored).toEqual(expect.arrayContaining(rewinds));
  const restored = stored.flatMap(({ restored }) => restored);
  expect([...restored, 'made/kept'].filter(session.has)).toEqual(['made/kept']);
  return restored;
}
