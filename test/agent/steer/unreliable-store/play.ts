// Plays one sequence over HTTP against a server whose store is slow and fails. Any commit may end the active turn, so
// unlike ../property/play.ts this predicts nothing: it only notes what was acknowledged, refused, run and seen.
import assert from 'node:assert/strict';
import { App } from '../../../support/app.ts';
import { gate, Watch } from '../../../support/gate.ts';
import type { ModelRequest } from '../../../support/model.ts';
import type { Reply } from '../../../support/reply.ts';
import type { TestSession } from '../../../support/session.ts';
import { UnreliableStore } from '../../../support/store.ts';
import { EventStream } from '../../../support/stream.ts';
import { resumed, seeded } from '../../events/story.ts';

const TOOL_OF = { held: 'work', quick: 'work', approval: 'risky', client: 'scan' };
const SESSION = {
  tools: ['work', 'risky'],
  approval: ['risky'],
  client_tools: [{ name: 'scan', input_schema: { type: 'object' } }],
};

/** Everything that a person says is one unique word, such as `<steer-7>`. */
export const wordsIn = (text: string): string[] => text.match(/<(?:prompt|context|steer)-\d+>/g) ?? [];
let wordCount = 0;
const newWord = (kind: string) => `<${kind}-${++wordCount}>`;

/** Starting a server costs more than a sequence does, so one rig serves many, each in a session of its own. */
export class Rig {
  readonly store = new UnreliableStore();
  app: App;
  play: Play;

  static async start(): Promise<Rig> {
    const rig = new Rig();
    rig.app = await App.create();
    rig.app.model.fallback = (request) => rig.play.modelAsked(request);
    const run = (input, { signal }) => rig.play.toolStarted(input, signal);
    const tools = SESSION.tools.map((name) => ({ name, input_schema: { type: 'object' }, run }));
    await rig.app.listen({ tools, sandbox: 'off', idleEvictMs: 5, wrapStore: rig.store.wrap });
    return rig;
  }
}

export class Play {
  /** Those that were acknowledged. A steer's `words` are its first and those of each acknowledged edit. */
  readonly turns: { id: string; prompt?: string }[] = [];
  readonly steers: { id: string; persist: boolean; words: string[]; retracted?: boolean }[] = [];
  readonly contexts: string[] = [];
  /** Requests that got a 503 or a 409, with the words that they held. */
  readonly refused: { does: string; status: number; words: string[] }[] = [];
  readonly requests: ModelRequest[] = [];
  readonly runs: { id: string; wasCommitted: boolean }[] = [];
  readonly #rig: Rig;
  readonly #watch = new Watch();
  /** What ends each model call and tool run that is waiting for the test. */
  readonly #held = new Set<(action) => void>();
  /** One viewer's connections, each resumed from the last id of those before. */
  readonly #streams: EventStream[] = [];
  #session: TestSession;
  #isOver = false;
  #failure: unknown;

  constructor(rig: Rig) {
    this.#rig = rig;
    rig.play = this;
  }

  get events() {
    return this.#streams.flatMap(({ events }) => events);
  }

  /** Plays the actions, stops the failures, lets all work finish, runs one more turn, and gives what is then stored. */
  async run({ storeSeed, failurePercent, actions }) {
    const { app, store } = this.#rig;
    this.#session = await app.session(SESSION);
    Object.assign(store, { random: seeded(storeSeed), failurePercent });
    const viewer = this.#inBackground(this.#follow());
    try {
      const answers = [];
      for (const action of [{ does: 'turn' }, ...actions]) {
        answers.push(this.#inBackground(this[action.does](action)));
        if (action.hasty) continue;
        await answers.at(-1);
        await this.#rest();
      }
      await Promise.all(answers);
      store.failurePercent = 0;
      await this.#finishWork();
      await this.turn({});
      await this.#finishWork();
      return await this.#readBack();
    } finally {
      this.#isOver = true;
      this.reconnect();
      await viewer;
    }
  }

  /** The model's thinking quotes all that it is told, so storing that when it should not shows on the disk. */
  modelAsked(request: ModelRequest): Promise<Reply> {
    this.requests.push(request);
    const [reply, rest] = [gate<Reply>(), gate()];
    const callOf = (kind: string, i: number) => {
      const id = `toolu_${request.number}_${i}`;
      return { id, name: TOOL_OF[kind], input: { id, kind } };
    };
    this.#hold(request.closed, (action) => {
      if (action.reply === 'overloaded') return reply.open({ status: 529 });
      const tools = action.reply === 'calls' ? action.calls.map(callOf) : [];
      reply.open({ thinking: `Told ${wordsIn(request.raw)}`, text: ['Half ', rest, 'whole.'], tools });
      if (action.stallsMidway) this.#hold(request.closed, () => rest.open());
      else rest.open();
    });
    return reply;
  }

  toolStarted({ id, kind }, signal: AbortSignal): Promise<string> | string {
    const isStart = ({ type, data }) => type === 'tool.started' && data.call_id === id;
    this.runs.push({ id, wasCommitted: this.#rig.store.rows('event').some(isStart) });
    if (kind !== 'held') return 'done';
    const [result, aborted] = [gate<string>(), gate()];
    signal.addEventListener('abort', () => aborted.open());
    this.#hold(aborted, () => result.open('done'));
    return result;
  }

  // The actions of sequences.ts.

  /** Ends whatever the turn is waiting for. With nothing to end, it resumes or starts a turn. */
  async proceed(action) {
    if (!(await this.#unblock(action)) && !this.#hasOpenTurn) await this.turn({});
  }

  async turn({ context }) {
    const body = { text: newWord('prompt'), context: context ? newWord('context') : undefined };
    if (context) this.contexts.push(body.context);
    const turn = await this.#send('turn', 'POST', '/turns', body);
    if (turn) this.turns.push({ id: turn.id, prompt: body.text });
  }

  async steer({ intent, persist }) {
    const text = newWord('steer');
    const receipt = await this.#send('steer', 'POST', '/steer', { text, intent, persist });
    if (receipt) this.steers.push({ id: receipt.id, persist, words: [text] });
    if (receipt?.promoted_turn_id) this.turns.push({ id: receipt.promoted_turn_id });
  }

  async edit({ back }) {
    const [steer, text] = [this.steers.at(-1 - back), newWord('steer')];
    if (steer && (await this.#send('edit', 'PATCH', `/steers/${steer.id}`, { text }))) steer.words.push(text);
  }

  async retract({ back }) {
    const steer = this.steers.at(-1 - back);
    if (steer && (await this.#send('retract', 'DELETE', `/steers/${steer.id}`))) steer.retracted = true;
  }

  async cancel({ back }) {
    const turn = this.turns.at(-1 - back);
    if (turn) await this.#send('cancel', 'DELETE', `/turns/${turn.id}`);
  }

  async compact() {
    const turn = await this.#send('compact', 'POST', '/compact');
    if (turn) this.turns.push({ id: turn.id });
  }

  pause = () => this.#send('pause', 'POST', '/pause');
  resume = () => this.#send('resume', 'POST', '/resume');
  interrupt = ({ clear_queue }) => this.#send('interrupt', 'POST', '/interrupt', { clear_queue });
  reconnect = () => this.#streams.at(-1)?.close();

  /** Gives the body of a success, or undefined for a conflict or a failed commit. */
  async #send(does: string, method: string, route: string, body?: object) {
    const { status, text, body: answer } = await this.#session.call(method, route, body);
    if (status < 300) return answer;
    assert.ok(status === 409 || status === 503, `${method} ${route} gave ${text}`);
    this.refused.push({ does, status, words: wordsIn(JSON.stringify(body ?? {})) });
    return undefined;
  }

  /** Keeps the error of work that nobody awaits yet, for the next wait to throw. */
  async #inBackground(work: unknown): Promise<void> {
    try {
      await work;
    } catch (error) {
      this.#failure ??= error;
      this.#watch.changed();
    }
  }

  #until(what: string, probe: () => unknown): Promise<unknown> {
    return this.#watch.until(what, () => {
      if (this.#failure) throw this.#failure;
      return probe();
    });
  }

  /** Follows the session as a client does. A failed commit ends the stream, and may refuse the next. */
  async #follow(): Promise<void> {
    while (!this.#isOver) {
      const abort = new AbortController();
      const headers = { 'last-event-id': this.events.findLast(({ $id }) => $id)?.$id ?? '0' };
      const route = `${this.#session.path}/events`;
      const response = await this.#rig.app.fetch('GET', route, undefined, { headers, signal: abort.signal });
      if (response.status !== 200) {
        assert.equal(response.status, 503, await response.text());
        continue;
      }
      const stream = new EventStream(response, abort);
      stream.onChange = () => this.#watch.changed();
      this.#streams.push(stream);
      if (this.#isOver) stream.close();
      await stream.ended;
    }
  }

  #hold(abandoned: Promise<unknown>, end: (action) => void): void {
    this.#held.add(end);
    void abandoned.then(() => this.#held.delete(end));
    this.#watch.changed();
  }

  #of(type: string) {
    return this.events.filter((event) => event.type === type);
  }

  get #hasOpenTurn(): boolean {
    const ended = this.#of('turn.ended').map(({ turn }) => turn.id);
    const seen = this.events.flatMap(({ turn, steer }) => turn?.id ?? steer?.promoted_turn_id ?? []);
    return [...this.turns.map(({ id }) => id), ...seen].some((id) => !ended.includes(id));
  }

  get #isPaused(): boolean {
    const last = this.events.findLast(({ turn }) => turn?.started_at);
    return last?.type === 'turn.paused';
  }

  get #waitingCall() {
    const last = this.events.findLast(({ type }) => type.startsWith('tool.'));
    return last?.type === 'tool.waiting' ? last : undefined;
  }

  /** Gives whether the turn was waiting for the test. The viewer lags, so the answer may come too late. */
  async #unblock(action): Promise<boolean> {
    const [[end], call] = [this.#held, this.#waitingCall];
    if (end) {
      this.#held.delete(end);
      end(action);
    } else if (this.#isPaused) await this.resume();
    else if (call) {
      const body = call.for === 'approval' ? { approved: action.approved } : { text: 'scanned' };
      await this.#send(call.for, 'POST', `/tool_calls/${call.call_id}/${call.for}`, body);
    } else return false;
    return true;
  }

  /** Waits until the server can do no more by itself. If it never gets there, a turn is stuck. */
  #rest(): Promise<unknown> {
    return this.#until(
      'the server to come to rest',
      () => this.#held.size > 0 || this.#waitingCall || this.#isPaused || !this.#hasOpenTurn,
    );
  }

  async #finishWork(): Promise<void> {
    for (let steps = 0; this.#hasOpenTurn; steps++) {
      assert.ok(steps < 1000, 'The work never ends');
      await this.#unblock({ reply: 'answer', approved: true });
      await this.#rest();
    }
  }

  async #readBack() {
    const session = await this.#session.get();
    const [receipts, turns, messages] = await Promise.all(['/steers', '/turns', '/messages'].map(this.#session.list));
    const replay = await resumed(this.#session, '0', session.last_event_id);
    await this.#until('the last event', () => this.events.some(({ $id }) => $id === session.last_event_id));
    return { session, receipts, turns, messages, replay };
  }
}
