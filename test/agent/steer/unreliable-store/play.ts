// Plays one sequence over HTTP against a server whose store is slow and fails. Any commit may end the active turn, so
// unlike ../property/play.ts this predicts nothing: it only notes what was acknowledged, refused, run and seen.
import assert from 'node:assert/strict';
import type { ToolContext } from '../../../../src/tools/tool.ts';
import { resumed, seeded } from '../../../sessions/events/story.ts';
import { gate, Watch } from '../../../support/gate.ts';
import type { ModelRequest } from '../../../support/model.ts';
import type { Reply } from '../../../support/reply.ts';
import type { TestSession } from '../../../support/session.ts';
import { BULKY } from '../property/rig.ts';
import { callOf, TOOLS } from './calls.ts';
import type { Rig } from './rig.ts';
import { Viewer } from './viewer.ts';
import { newWord, wordsIn } from './words.ts';

interface Run {
  id: string;
  wasCommitted: boolean;
  /** How many events the viewer had seen when the run's signal was aborted. */
  abortedAt?: number;
}

/** The key in `#held` of a model call, where a tool run has its call's id. */
const MODEL = 'model';

export class Play {
  /** Those that were acknowledged. A steer's `words` are its first and those of each acknowledged edit. */
  readonly turns: { id: string; prompt?: string }[] = [];
  readonly steers: { id: string; persist: boolean; words: string[]; max_wait_ms?: number; retracted?: boolean }[] = [];
  readonly contexts: string[] = [];
  /** Requests that got a 503 or a 409, with the words that they held. */
  readonly refused: { does: string; status: number; words: string[] }[] = [];
  /** In the order that they were made, each with the rig's `turnId`, `start` and `order`. */
  readonly requests: ModelRequest[] = [];
  readonly runs: Run[] = [];
  /** By call id, what a held tool printed and gave as its result. */
  readonly outputs = new Map<string, string[]>();
  readonly viewer = new Viewer();
  /** A job of an earlier session on the same server, if there was one. */
  readonly foreignJobId: string;
  /** The jobs that a DELETE killed, and the turns that an interrupt with `kill_jobs` ended. */
  readonly deletedJobs: string[] = [];
  readonly killedAllIn: string[] = [];
  restarts = 0;
  readonly #rig: Rig;
  readonly #watch = new Watch();
  /** What ends each model call and tool run that is waiting for the test. */
  readonly #held = new Set<{ key: string; end(action): void }>();
  readonly #answers: Promise<void>[] = [];
  #session: TestSession;
  #following: Promise<void>;
  /** Whether the model's last reply called no tool, so that its turn may be waiting for a job. */
  #hasAnswered = false;
  #failuresInARow = 0;
  #maxSteps: number;
  /** A server that is killed in this process takes a moment to stop, and nothing that it does then counts. */
  #isKilled = false;
  #failure: unknown;

  constructor(rig: Rig) {
    this.#rig = rig;
    this.foreignJobId = rig.play?.viewer.jobs[0]?.id ?? rig.play?.foreignJobId ?? 'job_unknown';
    rig.play = this;
  }

  get events() {
    return this.viewer.events;
  }

  /** Plays the actions, stops the failures, lets all work finish, runs one more turn, and gives what is then stored. */
  async run({ storeSeed, failurePercent, fields, actions }) {
    const { app, store } = this.#rig;
    this.#session = await app.session({ ...TOOLS, ...fields });
    this.#maxSteps = fields.max_steps;
    Object.assign(store, { random: seeded(storeSeed), failurePercent });
    this.#follow();
    try {
      for (const action of [{ does: 'turn' }, ...actions]) {
        this.#answers.push(this.#inBackground(this[action.does](action)));
        if (action.hasty) continue;
        await this.#answers.at(-1);
        await this.#rest();
      }
      await Promise.all(this.#answers);
      store.failurePercent = 0;
      await this.#finishWork();
      await this.turn({});
      await this.#finishWork();
      return await this.#readBack();
    } finally {
      this.viewer.leave();
      await this.#following;
    }
  }

  /**
   * The model's thinking quotes all that it is told, so storing that when it should not shows on the disk. Its text
   * opens with the request's number, by which a stored reply is traced to its request.
   */
  modelAsked(request: ModelRequest): Promise<Reply> {
    this.requests.push(request);
    this.requests.sort((a, b) => a.order - b.order);
    const [reply, rest] = [gate<Reply>(), gate()];
    this.#hold(MODEL, request.closed, (action) => {
      this.#failuresInARow = action.reply === 'overloaded' ? this.#failuresInARow + 1 : 0;
      if (action.reply === 'overloaded') return reply.open({ status: 529 });
      const calls = action.reply === 'calls' ? action.calls : [];
      const tools = calls.map((call, i) => callOf(`toolu_${request.number}_${i}`, call, request, this.foreignJobId));
      const text = action.reply === 'empty' ? undefined : [`Reply ${request.number}: half `, rest, 'whole.'];
      reply.open({ thinking: `Told ${wordsIn(request.raw)}`, text, tools });
      const finish = () => {
        this.#hasAnswered = tools.length === 0;
        rest.open();
      };
      if (text && action.stallsMidway) this.#hold(MODEL, request.closed, finish);
      else finish();
    });
    return reply;
  }

  toolStarted({ id: firstId, kind }, { signal, output }: ToolContext): Promise<string> | string {
    // A call that is run again has a new id, and the input that it had.
    const reruns = this.#rig.store.rows('message').flatMap(({ reruns }) => reruns ?? []);
    const id = reruns.findLast(({ input }) => input.id === firstId)?.id ?? firstId;
    const isStart = ({ type, data }) => type === 'tool.started' && data.call_id === id;
    const run: Run = { id, wasCommitted: this.#rig.store.rows('event').some(isStart) };
    const [result, aborted] = [gate<string>(), gate()];
    if (!this.#isKilled) this.runs.push(run);
    signal.addEventListener('abort', () => {
      run.abortedAt = this.events.length;
      aborted.open();
    });
    if (kind !== 'held') return kind === 'bulky' ? BULKY : 'done';
    output(this.#newOutput(id));
    this.#hold(id, aborted, () => {
      output(this.#newOutput(id));
      result.open(this.#newOutput(id));
    });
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

  async steer({ intent, persist, max_wait_ms }) {
    const text = newWord('steer');
    const receipt = await this.#send('steer', 'POST', '/steer', { text, intent, persist, max_wait_ms });
    if (receipt) this.steers.push({ id: receipt.id, persist, words: [text], max_wait_ms });
    if (receipt?.promoted_turn_id) this.turns.push({ id: receipt.promoted_turn_id });
  }

  async edit({ back }) {
    const [steer, text] = [this.steers.at(-1 - back), newWord('steer')];
    if (steer && (await this.#send('edit', 'PATCH', `/steers/${steer.id}`, { text }))) steer.words.push(text);
  }

  async hurry({ back }) {
    const steer = this.steers.at(-1 - back);
    if (steer && (await this.#send('hurry', 'PATCH', `/steers/${steer.id}`, { max_wait_ms: 0 }))) steer.max_wait_ms = 0;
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

  async finishJob({ back }) {
    const job = this.viewer.runningJobs.at(-1 - back);
    if (job) await this.#finishJob(job);
  }

  async killJob({ back }) {
    const job = this.viewer.jobs.at(-1 - back);
    if (job) await this.#deleteJob(job.id);
  }

  async interrupt({ clear_queue, kill_jobs }) {
    const turn = await this.#send('interrupt', 'POST', '/interrupt', { clear_queue, kill_jobs });
    if (turn && kill_jobs) this.killedAllIn.push(turn.id);
  }

  pause = () => this.#send('pause', 'POST', '/pause');
  resume = () => this.#send('resume', 'POST', '/resume');
  reconnect = () => this.viewer.reconnect();
  shutdown = () => this.#restart('stop');
  crash = () => this.#restart('kill');

  /** Requests under way are answered first, so that it is known which of them were acknowledged. */
  async #restart(how: 'stop' | 'kill'): Promise<void> {
    const { app, store } = this.#rig;
    const { failurePercent } = store;
    await Promise.all(this.#answers);
    this.viewer.leave();
    await this.#following;
    this.restarts++;
    this.#isKilled = how === 'kill';
    await app[how]();
    this.#isKilled = false;
    store.failurePercent = 0;
    await app.listen();
    store.failurePercent = failurePercent;
    this.#follow();
  }

  #follow(): void {
    const following = this.viewer.follow(this.#rig.app, this.#session.path, () => this.#watch.changed());
    this.#following = this.#inBackground(following);
  }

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

  #hold(key: string, abandoned: Promise<unknown>, end: (action) => void): void {
    const held = {
      key,
      end: (action) => {
        this.#held.delete(held);
        end(action);
      },
    };
    if (key === MODEL) this.#hasAnswered = false;
    this.#held.add(held);
    void abandoned.then(() => this.#held.delete(held));
    this.#watch.changed();
  }

  #newOutput(callId: string): string {
    const word = newWord('output');
    this.outputs.set(callId, [...(this.outputs.get(callId) ?? []), word]);
    return word;
  }

  get #hasOpenTurn(): boolean {
    const ended = this.viewer.of('turn.ended').map(({ turn }) => turn.id);
    const seen = this.events.flatMap(({ turn, steer }) => turn?.id ?? steer?.promoted_turn_id ?? []);
    return [...this.turns.map(({ id }) => id), ...seen].some((id) => !ended.includes(id));
  }

  /** What ends the thing that the turn is waiting for. The viewer lags, so it may come too late. */
  get #unblocker(): ((action) => unknown) | undefined {
    const { jobs, runningJobs, awaitedJob, openCall: call, isPaused } = this.viewer;
    const held = [...this.#held].find(({ key }) => !jobs.some(({ call_id }) => call_id === key));
    if (held) return held.end;
    if (isPaused) return this.resume;
    if (call?.for === 'result') return () => this.#postResult(call.call_id);
    if (call?.for === 'approval')
      return ({ approved }) => this.#send('approval', 'POST', `/tool_calls/${call.call_id}/approval`, { approved });
    const job = awaitedJob ?? runningJobs.find(({ detached }) => !detached && (this.#hasAnswered || this.#mayBeOver));
    return job && (() => this.#finishJob(job));
  }

  /** Whether the turn may have failed, reached its limit or lost the steer that cut its reply. */
  get #mayBeOver(): boolean {
    const turn = this.#rig.store.rows('turn').findLast(({ started_at }) => started_at);
    const isPending = this.events.findLast(({ steer }) => steer)?.steer.status === 'pending';
    return this.#failuresInARow >= 5 || turn.steps >= this.#maxSteps || (turn.progress === 'cut' && !isPending);
  }

  /** Gives whether the turn was waiting for the test. */
  async #unblock(action): Promise<boolean> {
    const unblocker = this.#unblocker;
    await unblocker?.(action);
    return Boolean(unblocker);
  }

  #postResult(callId: string): Promise<unknown> {
    return this.#send('result', 'POST', `/tool_calls/${callId}/result`, { text: newWord('output') });
  }

  /** A command has no gate, so it is killed. So is a tool that was moved before it could start. */
  async #finishJob({ id, name, call_id }): Promise<void> {
    const held = [...this.#held].find(({ key }) => key === call_id);
    if (held) held.end({});
    else if (name === 'scan') await this.#postResult(call_id);
    else await this.#deleteJob(id);
  }

  async #deleteJob(id: string): Promise<void> {
    if (await this.#send('killJob', 'DELETE', `/jobs/${id}`)) this.deletedJobs.push(id);
  }

  /** Waits until the server can do no more by itself. If it never gets there, a turn is stuck. */
  #rest(): Promise<unknown> {
    return this.#until('the server to come to rest', () => this.#unblocker || !this.#hasOpenTurn);
  }

  async #finishWork(): Promise<void> {
    for (let steps = 0; this.#hasOpenTurn || this.viewer.runningJobs.length > 0; steps++) {
      assert.ok(steps < 1000, 'The work never ends');
      if (this.#hasOpenTurn) await this.#unblock({ reply: 'answer', approved: true });
      else await this.finishJob({ back: 0 });
      await this.#rest();
    }
  }

  async #readBack() {
    const session = await this.#session.get();
    const lists = ['/steers', '/turns', '/messages', '/jobs'].map(this.#session.list);
    const [receipts, turns, messages, listed] = await Promise.all(lists);
    const jobs = await Promise.all(listed.map(({ id }) => this.#session.get(`/jobs/${id}`)));
    const replay = await resumed(this.#session, '0', session.last_event_id);
    await this.#until('the last event', () => this.events.some(({ $id }) => $id === session.last_event_id));
    return { session, receipts, turns, messages, jobs, replay };
  }
}
