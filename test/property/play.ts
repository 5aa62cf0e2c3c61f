// Plays one sequence against the real server over HTTP, and writes what happens in a ledger.
import assert from 'node:assert/strict';
import { storedText } from '../db/connect.ts';
import { resumed } from '../sessions/events/story.ts';
import { gate, Watch } from '../support/gate.ts';
import type { ModelRequest } from '../support/model.ts';
import { seeded } from '../support/random.ts';
import { LONG_WAIT, type TestSession } from '../support/session.ts';
import { Ledger, type SteerEntry, type ToolRun } from './ledger.ts';
import { ModelCall } from './model-call.ts';
import { BULKY, type Rig } from './rig.ts';
import { callOf, TOOLS } from './tool-calls.ts';
import { newWord, tracesIn, wordsIn } from './words.ts';

/** Nothing can be sent while the server is down, so these never overlap with the next action. */
const RESTARTS = ['shutdown', 'crash'];

const CANCELS_REPLY = ['instruction', 'correction', 'stop', 'redirect'];

export class Play {
  readonly ledger = new Ledger();
  /** A job of an earlier session on the same server, if there was one. */
  readonly foreignJobId: string;
  readonly hasJobs: boolean;
  readonly #rig: Rig;
  readonly #sequence;
  /** Whether the ledger knows the session's state at each request, and so what the answer must be. */
  readonly #isPredictable: boolean;
  readonly #watch = new Watch();
  readonly #actions: Promise<void>[] = [];
  /** The ids of the `tool.waiting` events that have been answered. */
  readonly #answered = new Set<string>();
  readonly #persistedWords = new Set<string>();
  #session: TestSession;
  #following: Promise<void>;
  /** A server that is killed in this process takes a moment to stop, and nothing that it does then counts. */
  #isKilled = false;
  #failure: unknown;

  constructor(rig: Rig, sequence) {
    const { store, overlaps, jobs } = sequence.conditions;
    this.#rig = rig;
    this.#sequence = sequence;
    this.#isPredictable = !store && !overlaps && !jobs;
    this.hasJobs = Boolean(jobs);
    this.foreignJobId = rig.play?.ledger.viewer.jobs[0]?.id ?? rig.play?.foreignJobId ?? 'job_unknown';
    rig.play = this;
  }

  /** Plays the actions, stops the failures, lets all work finish, runs one more turn, and returns what is then stored. */
  async run() {
    const { app, store } = this.#rig;
    const { conditions, hasTools, fields, actions } = this.#sequence;
    const { seed, failurePercent = 0 } = conditions.store ?? {};
    const steer_max_wait_ms = this.hasJobs ? undefined : LONG_WAIT;
    this.#session = await app.session({ ...fields, steer_max_wait_ms, ...(hasTools ? TOOLS : { tools: [] }) });
    Object.assign(store, { random: seed ? seeded(seed) : () => 0, failurePercent });
    try {
      await this.#follow();
      for (const action of [{ does: 'turn' }, ...actions]) await this.#perform(action);
      await Promise.all(this.#actions);
      store.failurePercent = 0;
      await this.#finishWork();
      await this.turn({});
      await this.#finishWork();
      const { ledger, foreignJobId } = this;
      const known = { ledger, foreignJobId, isPredictable: this.#isPredictable, commitsFail: failurePercent > 0 };
      return { ...known, ...(await this.#readBack()) };
    } finally {
      await this.#leave();
    }
  }

  // What the server does, as the rig reports it.

  turnStarted(turnId: string): void {
    this.ledger.turnId = turnId;
    this.ledger.turnStarts++;
  }

  modelCalled(init: RequestInit): number {
    const { ledger } = this;
    const modelCall = new ModelCall(ledger, init);
    if (ledger.forbids(modelCall)) ledger.callsWhilePaused.push(modelCall.number);
    ledger.modelCalls.push(modelCall);
    init.signal.addEventListener('abort', () => this.#watch.changed());
    return modelCall.number;
  }

  requestArrived(number: number, request: ModelRequest) {
    const modelCall = this.ledger.modelCalls.find((each) => each.number === number);
    if (!modelCall) return { status: 500 };
    modelCall.request = request;
    this.#watch.changed();
    return modelCall.reply;
  }

  toolStarted({ kind, call }, { signal, output }): Promise<string> | string {
    const { store } = this.#rig;
    const reruns = store.rows('message').flatMap(({ reruns }) => reruns ?? []);
    const callId = reruns.findLast(({ input }) => input.call === call)?.id ?? call;
    const wasCommitted = store
      .rows('event')
      .some(({ type, data }) => type === 'tool.started' && data.call_id === callId);
    const run: ToolRun = { callId, wasCommitted, signal, outputs: [] };
    if (!this.#isKilled) this.ledger.runs.push(run);
    signal.addEventListener('abort', () => {
      run.abortedAt = this.ledger.events.length;
    });
    if (kind !== 'held') return kind === 'bulky' ? BULKY : 'done';
    const result = gate<string>();
    const newOutput = () => run.outputs[run.outputs.push(newWord('output')) - 1];
    output(newOutput());
    run.finish = () => {
      run.finish = undefined;
      output(newOutput());
      result.open(newOutput());
    };
    this.#watch.changed();
    return result;
  }

  // The actions of sequences.ts.

  /** Ends whatever the turn is waiting for. With no turn open, starts one. */
  async proceed(action) {
    const unblock = this.#unblocker;
    if (unblock) await unblock(action);
    else if (!this.ledger.openTurns.length) await this.turn({});
  }

  async begin({ text, races }) {
    const modelCall = this.#heldModelCall;
    if (!modelCall || modelCall.hasBegun) return;
    modelCall.begin(text, this.#persistedWords);
    if (this.#isPredictable && !races && !modelCall.isSummary)
      await this.#until('the reply to begin', () => this.ledger.sawBegin(modelCall));
  }

  async turn({ context, system }) {
    const text = newWord('prompt');
    const additions = {
      ...(context && { context: newWord('context') }),
      ...(system && { ephemeral_system_prompt: newWord('system') }),
    };
    const turn = await this.#send('turn', 'POST /turns', { text, ...additions });
    if (turn) this.ledger.turns.push({ id: turn.id, prompt: text, additions: Object.values(additions) });
  }

  async steer({ intent, persist, pinned, twice, ...action }) {
    const { ledger } = this;
    const [modelCall, run] = [this.#heldModelCall, this.#heldRun];
    const word = this.#newSteerWord(persist);
    const max_wait_ms = this.hasJobs ? action.max_wait_ms : undefined;
    const expected_turn_id = pinned ? ledger.turnId || 'turn_none' : undefined;
    const body = { text: word, intent, persist, max_wait_ms, expected_turn_id };
    const needsTurn = pinned || intent === 'stop';
    const conflicts = ['turn_not_steerable', ...(needsTurn ? ['no_active_turn', 'turn_mismatch'] : [])];
    const headers = twice ? { 'idempotency-key': word } : {};
    if (intent === 'stop') ledger.toldToStop.add(ledger.turnId);
    const receipt = await this.#send('steer', 'POST /steer', body, conflicts, headers);
    if (!receipt) return;
    const { id, turn_id: turnId, promoted_turn_id } = receipt;
    const callsBefore = ledger.modelCalls.length;
    ledger.steers.push({ id, turnId, intent, persist, pinned, max_wait_ms, word, drafts: [], callsBefore });
    if (intent === 'stop') ledger.toldToStop.add(turnId);
    if (promoted_turn_id) ledger.turns.push({ id: promoted_turn_id, additions: [] });
    if (pinned) assert.equal(turnId, expected_turn_id, 'A pinned steer went to another turn');
    if (this.#isPredictable) await this.#checkWhatWasCut(intent, modelCall, run);
    const repeat = twice && (await this.#session.post('/steer', body, { headers }));
    if (repeat && !this.#isFailedCommit(repeat)) assert.equal(repeat.body.id, id, 'A repeat made another steer');
  }

  async edit({ back }) {
    const steer = this.ledger.steers.at(-1 - back);
    if (!steer) return;
    const text = this.#newSteerWord(steer.persist);
    await this.#change('edit', steer, 'PATCH', { text }, () => {
      steer.drafts.push(steer.word);
      steer.word = text;
    });
  }

  /** Tells a steer to wait no longer for running calls. */
  async stopWaiting({ back }) {
    const steer = this.ledger.steers.at(-1 - back);
    const fields = { max_wait_ms: 0 };
    if (steer && this.hasJobs) await this.#change('edit', steer, 'PATCH', fields, () => Object.assign(steer, fields));
  }

  async retract({ back }) {
    const steer = this.ledger.steers.at(-1 - back);
    if (steer)
      await this.#change('retract', steer, 'DELETE', undefined, () => Object.assign(steer, { retracted: true }));
  }

  async forget({ back }) {
    const { ledger } = this;
    const delivered = ledger.of('steer.delivered').map(({ steer }) => steer.id);
    const steer = ledger.steers.filter(({ id, persist }) => persist && delivered.includes(id)).at(-1 - back);
    if (!steer || steer.forgottenAt) return;
    const from = ledger.modelCalls.length;
    if (!(await this.#send('forget', `POST /steers/${steer.id}/forget`))) return;
    steer.forgottenAt ??= { from, by: ledger.modelCalls.length, turnId: ledger.turnId };
    ledger.wordsOnDisk.delete(steer.word);
  }

  async finishJob({ back }) {
    const job = this.ledger.viewer.runningJobs.at(-1 - back);
    if (job) await this.#finishJob(job);
  }

  async killJob({ back }) {
    const job = this.ledger.viewer.jobs.at(-1 - back);
    if (job) await this.#deleteJob(job.id);
  }

  async pause() {
    const turn = await this.#send('pause', 'POST /pause', {}, ['no_active_turn']);
    if (turn) this.ledger.pausedTurnId = turn.id;
  }

  async resume() {
    this.ledger.pausedTurnId = undefined;
    await this.#send('resume', 'POST /resume', {}, ['no_active_turn']);
  }

  async interrupt({ clear_queue, kill_jobs }) {
    const { ledger } = this;
    const [modelCall, run] = [this.#heldModelCall, this.#heldRun];
    ledger.pausedTurnId = undefined;
    const turn = await this.#send('interrupt', 'POST /interrupt', { clear_queue, kill_jobs }, ['no_active_turn']);
    if (turn && kill_jobs) ledger.killedAllIn.push(turn.id);
    if (!this.#isPredictable) return;
    assert.ok(!modelCall?.open && (!run || run.signal.aborted), 'An interrupt left work running');
    if (turn) await this.#until('turn.ended', () => !ledger.openTurns.includes(turn.id));
  }

  async cancel({ back }) {
    const turn = this.ledger.turns.at(-1 - back);
    if (turn) await this.#send('cancel', `DELETE /turns/${turn.id}`, undefined, ['turn_not_queued']);
  }

  async compact() {
    const { ledger } = this;
    const before = ledger.callsWhilePaused.length;
    const turn = await this.#send('compact', 'POST /compact');
    if (!turn) return;
    ledger.turns.push({ id: turn.id, compacts: true, additions: [] });
    // No hook reports the start of a compaction, so its first call may have been taken for one of the turn before.
    ledger.callsWhilePaused.length = before;
    if (turn.started_at && this.#isPredictable) ledger.turnId = turn.id;
  }

  async reconnect() {
    this.ledger.viewer.reconnect();
    if (this.#isPredictable) await this.#catchUp();
  }

  shutdown = () => this.#restart('stop');
  crash = () => this.#restart('kill');

  async #perform(action): Promise<void> {
    this.#actions.push(this.#inBackground(this[action.does](action)));
    if (action.races && this.#sequence.conditions.overlaps && !RESTARTS.includes(action.does)) return;
    await this.#actions.at(-1);
    if (this.#failure) throw this.#failure;
    if (!action.races) await this.#rest();
  }

  /** Requests under way are answered first, so that it is known which of them were acknowledged. */
  async #restart(how: 'stop' | 'kill'): Promise<void> {
    const { ledger } = this;
    const { app, store } = this.#rig;
    const { failurePercent } = store;
    await Promise.all(this.#actions);
    await this.#leave();
    this.#readDisk();
    if (this.#sequence.fields.on_restart !== 'resume') ledger.pausedTurnId = undefined;
    this.#isKilled = how === 'kill';
    if (this.#isKilled) ledger.crashes.push(ledger.modelCalls.length);
    await app[how]();
    this.#isKilled = false;
    // Counted only now, since a server that is stopping can still call the model.
    ledger.restarts.push(ledger.modelCalls.length);
    store.failurePercent = 0;
    await app.listen();
    store.failurePercent = failurePercent;
    await this.#follow();
  }

  async #checkWhatWasCut(intent: string, modelCall: ModelCall | undefined, run: ToolRun | undefined) {
    if (run) assert.equal(run.signal.aborted, intent === 'redirect', `Whether a ${intent} killed a running tool`);
    if (!modelCall || modelCall.isSummary) return;
    const cancels = CANCELS_REPLY.includes(intent) && !this.ledger.isLastReply(modelCall);
    if (cancels) return this.#until(`the model call that a ${intent} cuts to be closed`, () => modelCall.cancelled);
    const goesOn = !modelCall.cancelled && modelCall === this.ledger.modelCalls.at(-1);
    assert.ok(goesOn, `A ${intent} must not cancel this model call`);
  }

  #newSteerWord(persist: boolean): string {
    const word = newWord('steer');
    if (persist) this.#persistedWords.add(word);
    return word;
  }

  async #change(does: string, steer: SteerEntry, method: string, body: object | undefined, onDone: () => void) {
    const { ledger } = this;
    const modelCall = this.#heldModelCall;
    const isHeld = (modelCall || this.#heldRun) && steer.turnId === ledger.turnId && !modelCall?.isSummary;
    const isPending = isHeld && !steer.retracted && !ledger.isLost(steer) && !ledger.wasSent(steer);
    steer.changing = true;
    steer.changedAfter = ledger.restarts.at(-1) ?? 0;
    if (await this.#send(does, `${method} /steers/${steer.id}`, body, isPending ? [] : ['steer_not_pending'])) onDone();
    steer.changing = false;
  }

  /** Returns the body of a success, or undefined for a refusal. If the state is known, only `conflicts` may refuse. */
  async #send(does: string, request: string, body?: object, conflicts: string[] = [], headers = {}) {
    const [method, route] = request.split(' ');
    const answer = await this.#session.call(method, route, body, { headers });
    const { status, text } = answer;
    if (status < 300) return answer.body;
    const isConflict = this.#isPredictable ? conflicts.includes(answer.body.code) : status === 409;
    assert.ok(isConflict || this.#isFailedCommit(answer), `${request} gave ${text}`);
    const words = wordsIn(JSON.stringify(body ?? {}));
    for (const word of words) this.#persistedWords.delete(word);
    this.ledger.refused.push({ does, status, words });
    return undefined;
  }

  #isFailedCommit({ status }): boolean {
    return status === 503 && this.#sequence.conditions.store?.failurePercent > 0;
  }

  // The viewer.

  async #follow(): Promise<void> {
    const following = this.ledger.viewer.follow(this.#rig.app, this.#session.path, () => this.#watch.changed());
    this.#following = this.#inBackground(following);
    if (!this.#isPredictable) return;
    const { status, active_turn_id } = await this.#catchUp();
    if (status === 'paused') this.ledger.pausedTurnId = active_turn_id;
  }

  /** Waits until the viewer has every stored event, and returns the session. */
  async #catchUp() {
    const { viewer } = this.ledger;
    await this.#until('the viewer to connect', () => viewer.isConnected);
    const session = await this.#session.get();
    const isLast = ({ $id }) => $id === session.last_event_id;
    await this.#until('the last event', () => session.last_event_id === '0' || viewer.events.some(isLast));
    return session;
  }

  async #leave(): Promise<void> {
    this.ledger.viewer.leave();
    await this.#following;
  }

  // What the turn is waiting for the test to end.

  /** An earlier call that is still open has been cut, and is about to be closed. */
  get #heldModelCall(): ModelCall | undefined {
    const { received, modelCalls } = this.ledger;
    return received.find((modelCall) => modelCall.open && modelCall === modelCalls.at(-1));
  }

  /** A run that has not become a job. */
  get #heldRun(): ToolRun | undefined {
    const moved = this.ledger.viewer.jobs.map(({ call_id }) => call_id);
    return this.ledger.runs.find(({ finish, signal, callId }) => finish && !signal.aborted && !moved.includes(callId));
  }

  /** The function that ends the wait. The viewer lags, so it may come too late. */
  get #unblocker(): ((action) => unknown) | undefined {
    const { ledger } = this;
    const { viewer } = ledger;
    const [modelCall, run, call] = [this.#heldModelCall, this.#heldRun, viewer.openCall];
    if (modelCall) return (action) => this.#endModelCall(modelCall, action);
    if (run) return run.finish;
    const willBeSkipped = this.#isPredictable && call?.for === 'approval' && ledger.holdingBack;
    if (call?.for && !this.#answered.has(call.$id) && !willBeSkipped) return (action) => this.#answer(call, action);
    if (this.#isPredictable ? ledger.paused && !ledger.stopping : viewer.isPaused) return () => this.resume();
    const job = viewer.awaitedJob ?? viewer.runningJobs.find(({ detached }) => !detached && this.#mayAwaitJobs);
    return job && (() => this.#finishJob(job));
  }

  /** Whether the model may be called no more until a job ends: it answered, failed, ran out of steps or was cut off. */
  get #mayAwaitJobs(): boolean {
    const { modelCalls, events, turnId } = this.ledger;
    const { ending, request, cancelled } = modelCalls.at(-1);
    const steps = modelCalls.filter((each) => each.turnId === turnId).length;
    const isSteerPending = events.findLast(({ steer }) => steer)?.steer.status === 'pending';
    const calledNoTool = ending && (ending !== 'calls' || !request.mayCallTools);
    return calledNoTool || steps >= this.#sequence.fields.max_steps || (cancelled && !isSteerPending);
  }

  #endModelCall(modelCall: ModelCall, { ending = 'answer', calls = [] }): void {
    const tools = calls.map((call, i) => callOf(`toolu_${modelCall.number}_${i}`, call, modelCall.request, this));
    modelCall.end(ending, tools, this.#persistedWords);
  }

  async #answer({ $id, call_id, for: wanted }, { approved = true }): Promise<void> {
    const body = wanted === 'approval' ? { approved } : { text: newWord('output') };
    const request = `POST /tool_calls/${call_id}/${wanted}`;
    if (await this.#send(wanted, request, body, ['tool_call_not_waiting'])) this.#answered.add($id);
  }

  /** A command has no gate, so it is killed. So is a tool that was moved before it could start. */
  async #finishJob({ id, name, call_id }): Promise<void> {
    const run = this.ledger.runs.find(({ callId, finish, signal }) => callId === call_id && finish && !signal.aborted);
    if (run) run.finish();
    else if (name === 'scan') await this.#answer({ call_id, for: 'result' }, {});
    else await this.#deleteJob(id);
  }

  async #deleteJob(id: string): Promise<void> {
    if (await this.#send('killJob', `DELETE /jobs/${id}`)) this.ledger.deletedJobs.push(id);
  }

  // Waiting.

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

  /** Waits until the server can do no more by itself. If it never gets there, a turn is stuck. */
  #rest(): Promise<unknown> {
    return this.#until('the server to come to rest', () => this.#unblocker || !this.ledger.openTurns.length);
  }

  async #finishWork(): Promise<void> {
    const { ledger } = this;
    for (let steps = 0; ledger.openTurns.length > 0 || ledger.viewer.runningJobs.length > 0; steps++) {
      assert.ok(steps < 1000, 'The work never ends');
      if (ledger.openTurns.length > 0) await this.#unblocker?.({});
      else await this.finishJob({ back: 0 });
      await this.#rest();
    }
  }

  #readDisk(): void {
    for (const word of tracesIn(storedText(this.#rig.app))) this.ledger.wordsOnDisk.add(word);
  }

  async #readBack() {
    const session = await this.#catchUp();
    const lists = ['/steers', '/turns', '/messages', '/jobs'].map(this.#session.list);
    const [receipts, turns, messages, listed] = await Promise.all(lists);
    const jobs = await Promise.all(listed.map(({ id }) => this.#session.get(`/jobs/${id}`)));
    const replay = await resumed(this.#session, '0', session.last_event_id);
    this.#readDisk();
    return { session, receipts, turns, messages, jobs, replay };
  }
}
