// Plays one sequence against a root that has children. Their requests come in any order, so nothing is predicted.
import assert from 'node:assert/strict';
import fc from 'fast-check';
import { storedText } from '../db/connect.ts';
import type { App } from '../support/app.ts';
import { gate } from '../support/gate.ts';
import { jobCall } from '../support/jobs.ts';
import type { ModelRequest } from '../support/model.ts';
import { seeded } from '../support/random.ts';
import { LONG_WAIT, type TestSession } from '../support/session.ts';
import type { UnreliableStore } from '../support/store.ts';
import { readBack, readChildren } from './invariants/children.ts';
import { action, back, INTENTS, oneIn, record, UNRELIABLE_STORE, weighted } from './sequences.ts';
import { newWord, tracesIn } from './words.ts';

const KINDS = weighted([6, 'work'], [2, 'risky'], [2, 'scan'], [1, 'wait'], [1, 'kill']);
const STEP = {
  pick: fc.nat(11),
  ending: weighted([14, 'calls'], [8, 'answer'], [1, 529], [1, 401]),
  tasks: weighted([2, 0], [2, 1], [3, 2], [3, 3]),
  kinds: fc.array(KINDS, { minLength: 1, maxLength: 2 }),
};
const STEER = {
  intent: INTENTS,
  persist: oneIn(3),
  relay: weighted([7, true], [1, false]),
  max_wait_ms: weighted([2, undefined], [1, LONG_WAIT], [2, 0]),
};

/** Each is a method of `FamilyPlay`. */
const ACTION = fc.oneof(
  action(50, 'proceed', STEP),
  action(16, 'steer', STEER),
  action(4, 'steerChild', { ...STEER, back }),
  ...['edit', 'retract', 'forget'].map((does) => action(2, does, { back })),
  ...['interruptChild', 'killJob'].map((does) => action(1, does, { back })),
  ...['pause', 'resume', 'crash'].map((does) => action(2, does)),
  ...['interrupt', 'shutdown'].map((does) => action(1, does)),
);

export const FAMILY_SEQUENCES = fc.noBias(
  record({
    store: fc.option(UNRELIABLE_STORE, { nil: undefined, freq: 2 }),
    on_restart: weighted([4, 'resume'], [1, 'interrupt']),
    actions: fc.array(ACTION, { maxLength: 50, size: 'max' }),
  }),
);

/** Only a turn that is stuck has nothing to go on with for this long. */
const PATIENCE_MS = 40_000;

const FIELDS = {
  tools: ['task', 'hold', 'risky'],
  approval: ['risky'],
  client_tools: [{ name: 'scan', input_schema: { type: 'object' } }],
};

export class FamilyPlay {
  /** The acknowledged steers, with every word that each has had. */
  readonly steers = [];
  readonly requests: ModelRequest[] = [];
  readonly #app: App;
  readonly #store: UnreliableStore;
  /** The functions that end the model calls that are open. */
  readonly #replies = new Map<ModelRequest, (step) => void>();
  readonly #finished = new Set<unknown>();
  readonly #wordsOnDisk = new Set<string>();
  #root: TestSession;
  #restarts = 0;
  #commitsFail = false;

  constructor(app: App, store: UnreliableStore) {
    this.#app = app;
    this.#store = store;
    app.hold.runs.length = 0;
    app.model.fallback = (request) => this.#reply(request);
  }

  async run({ store, on_restart, actions }) {
    const app = this.#app;
    this.#root = await app.session({ ...FIELDS, on_restart });
    Object.assign(this.#store, {
      random: store ? seeded(store.seed) : () => 0,
      failurePercent: store?.failurePercent ?? 0,
    });
    this.#commitsFail = store?.failurePercent > 0;
    const opening = { does: 'proceed', pick: 0, ending: 'calls', tasks: 2, kinds: [] };
    const racing = [];
    for (const each of [opening, opening, ...actions]) {
      const isRestart = ['crash', 'shutdown'].includes(each.does);
      if (isRestart) await Promise.all(racing);
      racing.push(this[each.does](each));
      await (each.races && !isRestart ? Promise.race([racing.at(-1), null]) : racing.at(-1));
    }
    await Promise.all(racing);
    this.#store.failurePercent = 0;
    while (await this.#unblock({ pick: 0, ending: 'answer' }));
    // What the turns have left open is never ended by the test, so the server must have ended it.
    for (const deadline = Date.now() + PATIENCE_MS; this.#replies.size > 0; await this.#root.get())
      assert.ok(Date.now() < deadline, 'A model call outlived its turn');
    const root = await readBack(this.#root);
    this.#readDisk();
    const { steers, requests } = this;
    const known = { steers, requests, runs: app.hold.runs, stillRunning: this.#heldRuns, restarts: this.#restarts };
    return { ...root, ...known, wordsOnDisk: this.#wordsOnDisk, children: await readChildren(app, root.replay) };
  }

  async proceed(step) {
    if (await this.#unblock(step)) return;
    await this.#send(this.#root, 'POST /turns', { text: 'go', if_busy: 'reject' });
  }

  async steer({ intent, persist, relay, max_wait_ms }, session = this.#root) {
    const text = newWord('steer');
    const receipt = await this.#send(session, 'POST /steer', { text, intent, persist, relay, max_wait_ms });
    if (receipt) this.steers.push({ id: receipt.id, session, persist, relay, words: [text] });
  }

  async steerChild(fields) {
    const child = await this.#child(fields.back);
    if (child) await this.steer(fields, child);
  }

  async interruptChild({ back }) {
    const child = await this.#child(back);
    if (child) await this.#send(child, 'POST /interrupt', {});
  }

  async edit({ back }) {
    const [steer, text] = [this.steers.at(-1 - back), newWord('steer')];
    if (steer && (await this.#send(steer.session, `PATCH /steers/${steer.id}`, { text }))) steer.words.push(text);
  }

  async retract({ back }) {
    const steer = this.steers.at(-1 - back);
    if (steer) await this.#send(steer.session, `DELETE /steers/${steer.id}`);
  }

  async forget({ back }) {
    const steer = this.steers.filter(({ persist }) => persist).at(-1 - back);
    if (steer && (await this.#send(steer.session, `POST /steers/${steer.id}/forget`))) steer.isForgotten = true;
  }

  async killJob({ back }) {
    const job = (await this.#root.list('/jobs')).at(-1 - back);
    if (job) await this.#send(this.#root, `DELETE /jobs/${job.id}`);
  }

  pause = () => this.#send(this.#root, 'POST /pause', {});
  resume = () => this.#send(this.#root, 'POST /resume', {});
  interrupt = () => this.#send(this.#root, 'POST /interrupt', {});
  shutdown = () => this.#restart('stop');
  crash = () => this.#restart('kill');

  async #restart(how: 'stop' | 'kill'): Promise<void> {
    const { failurePercent } = this.#store;
    this.#readDisk();
    this.#restarts++;
    await this.#app[how]();
    this.#store.failurePercent = 0;
    await this.#app.listen();
    this.#store.failurePercent = failurePercent;
  }

  /** Ends one of the things that the family waits for, knowing only its root. Returns false if the root is idle. */
  async #unblock(step): Promise<boolean> {
    const root = this.#root;
    for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; ) {
      const turn = (await root.list('/turns')).find(({ ended_at }) => !ended_at);
      if (!turn) return false;
      const choices = [
        ...this.#replies.values(),
        ...this.#heldRuns.map((run) => () => this.#finished.add(run) && run.finish()),
        ...turn.waiting_for.map((call) => () => this.#answer(call, step.pick % 4 !== 3)),
        ...(turn.status === 'paused' ? [this.resume] : []),
      ];
      if (choices.length === 0) continue;
      await choices[step.pick % choices.length](step);
      return true;
    }
    assert.fail('A turn is stuck');
  }

  get #heldRuns() {
    return this.#app.hold.runs.filter((run) => !this.#finished.has(run) && !run.context.signal.aborted);
  }

  #answer({ call_id, for: wanted }, approved: boolean) {
    const body = wanted === 'approval' ? { approved } : { text: 'scanned' };
    return this.#send(this.#root, `POST /tool_calls/${call_id}/${wanted}`, body);
  }

  /** Only children read from the cache, so that a root's usage shows their part. Call ids are used again and again. */
  #reply(request: ModelRequest) {
    const isRoot = request.messages[0].content.every(({ text }) => text !== 'a task');
    const [reply, rest] = [gate(), gate()];
    const plan = { text: ['Half', rest], usage: { input_tokens: 900, cache_read_input_tokens: isRoot ? 0 : 1 } };
    const job = request.raw.match(/job_[\w-]{12,}/g)?.at(-1) ?? 'job_unknown';
    const callOf = (kind: string) =>
      ['wait', 'kill'].includes(kind)
        ? jobCall(kind, job)
        : { name: kind === 'work' ? 'hold' : kind, input: { word: newWord('output') } };
    this.requests.push(request);
    this.#replies.set(request, ({ ending, tasks = 0, kinds = [] }) => {
      const calls =
        isRoot && tasks ? Array(tasks).fill({ name: 'task', input: { prompt: 'a task' } }) : kinds.map(callOf);
      const tools = ending === 'calls' ? calls.map((call, i) => ({ ...call, id: `toolu_${i}` })) : [];
      const fault = { status: ending, cut: 'error', errorType: ending === 401 ? 'billing_error' : undefined };
      this.#replies.delete(request);
      reply.open(Object.assign(plan, typeof ending === 'number' ? fault : { tools }));
      rest.open();
    });
    void request.closed.then(() => this.#replies.delete(request));
    // Half of the replies begin at once, which delivers their steers.
    if (request.number % 2) reply.open(plan);
    return reply;
  }

  async #child(back: number): Promise<TestSession | undefined> {
    const child = (await this.#app.ok('GET', `/sessions?parent=${this.#root.id}`)).data[back];
    return child && this.#app.wrap(child);
  }

  /** Returns the body of a success. Any request may come too late, or have its commit fail. */
  async #send(session: TestSession, request: string, body?: object) {
    const [method, route] = request.split(' ');
    const { status, text, body: answer } = await session.call(method, route, body);
    assert.ok(status < 300 || status === 409 || (status === 503 && this.#commitsFail), `${request} gave ${text}`);
    return status < 300 ? answer : undefined;
  }

  #readDisk(): void {
    for (const word of tracesIn(storedText(this.#app))) this.#wordsOnDisk.add(word);
  }
}
