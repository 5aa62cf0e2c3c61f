// Plays one sequence against the real server over HTTP, and writes what happens in a ledger.
import assert from 'node:assert/strict';
import { Watch } from '../../../support/gate.ts';
import { hasJustSkipped, runSkipped, skippedIdsIn } from '../../../support/jobs.ts';
import { LONG_WAIT, type TestSession } from '../../../support/session.ts';
import { Exchange } from './exchange.ts';
import { Ledger } from './ledger.ts';
import { BULKY, type Rig } from './rig.ts';

const TOOL_OF = { held: 'work', quick: 'work', bulky: 'work', approval: 'risky', client: 'scan', skipped: 'work' };
const WITH_TOOLS = {
  tools: ['work', 'risky'],
  approval: ['risky'],
  client_tools: [{ name: 'scan', input_schema: { type: 'object' } }],
};

/** Shared by all plays, so that no word or model call of one is taken for another's. */
let plays = 0;
let calls = 0;

export class Play {
  readonly ledger = new Ledger();
  readonly #rig: Rig;
  readonly #number = ++plays;
  readonly #watch = new Watch();
  readonly #answered = new Set<string>();
  #session: TestSession;
  #resumes = false;
  #words = 0;
  #ending = false;
  /** A server that is killed in this process takes a moment to stop, and nothing that it does then counts. */
  #killed = false;

  constructor(rig: Rig) {
    this.#rig = rig;
    rig.play = this;
  }

  /** Plays the actions, lets all work finish, runs one more turn, and gives the receipts and turns as they then stand. */
  async run({ tools, actions, ...fields }) {
    // Steers wait for calls here. The property test with an unreliable store moves them to the background.
    this.#session = await this.#rig.app.session({
      ...fields,
      steer_max_wait_ms: LONG_WAIT,
      ...(tools ? WITH_TOOLS : { tools: [] }),
    });
    this.#resumes = fields.on_restart === 'resume';
    await this.#follow();
    for (const action of [{ does: 'turn' }, ...actions]) {
      await this[action.does](action);
      if (!action.hasty) await this.#rest();
    }
    await this.#finishWork();
    await this.turn({});
    await this.#finishWork();
    this.#readDisk();
    const [receipts, turns] = await Promise.all(['/steers', '/turns'].map(this.#session.list));
    return { receipts, turns };
  }

  // What the server does, as the rig reports it.

  turnStarted(turnId: string): void {
    this.ledger.turnId = turnId;
  }

  modelCalled(init: RequestInit): number {
    const { ledger } = this;
    const exchange = new Exchange(++calls, ledger.turnId, init);
    if (ledger.forbids(exchange)) ledger.callsWhilePaused.push(exchange.number);
    ledger.exchanges.push(exchange);
    return exchange.number;
  }

  arrived(number: number, request) {
    const exchange = this.ledger.exchanges.find((each) => each.number === number);
    if (!exchange) return { status: 500 };
    exchange.request = request;
    this.#watch.changed();
    return exchange.reply;
  }

  toolStarted({ kind, call }, signal: AbortSignal) {
    const run = { call, signal };
    if (!this.#killed) this.ledger.runs.push(run);
    if (kind !== 'held') return kind === 'bulky' ? BULKY : 'done';
    return new Promise((resolve) => {
      run.finish = () => resolve('done');
      this.#watch.changed();
    });
  }

  // The actions of sequences.ts.

  /** Ends whatever the turn is waiting for. With nothing to end, it resumes or starts a turn. */
  async proceed({ ending = 'answer', calls: kinds = [], approved = true }) {
    const { exchange, run, waiting } = this.#held();
    if (exchange) {
      // The id may be used up, or of an earlier turn.
      const skipped = skippedIdsIn(exchange.request).at(-1);
      const call = (kind, i) =>
        (kind === 'skipped' && skipped) || (i === 0 && hasJustSkipped(exchange.request))
          ? runSkipped(skipped)
          : { name: TOOL_OF[kind], input: { kind, call: `${exchange.number}.${i}` } };
      exchange.end(ending, kinds.map(call), this.#isSecret);
    } else if (run) {
      run.finish();
      run.finish = undefined;
    } else if (waiting) {
      this.#answered.add(waiting.$id);
      const body = waiting.for === 'approval' ? { approved } : { text: 'scanned' };
      await this.#send('POST', `/tool_calls/${waiting.call_id}/${waiting.for}`, body, ['tool_call_not_waiting']);
    } else if (this.ledger.paused) await this.resume();
    else if (!this.ledger.openTurns.length && !this.#ending) await this.turn({});
  }

  begin({ text }) {
    const { exchange } = this.#held();
    if (exchange?.stage === 'asked') exchange.begin(text, this.#isSecret);
  }

  async turn({ context, system }) {
    const text = this.#word('prompt');
    const additions = {
      ...(context && { context: this.#word('context') }),
      ...(system && { ephemeral_system_prompt: this.#word('system') }),
    };
    const { id } = await this.#session.start(text, additions);
    this.ledger.turns.push({ id, prompt: text, additions: Object.values(additions) });
  }

  async steer({ intent, persist, pinned, twice }) {
    const { ledger } = this;
    const { exchange, run } = this.#held();
    const word = this.#word('steer');
    const body = { text: word, intent, persist, expected_turn_id: pinned ? ledger.turnId || 'turn_none' : undefined };
    const refusals = [
      'turn_not_steerable',
      ...(pinned || intent === 'stop' ? ['no_active_turn', 'turn_mismatch'] : []),
    ];
    const send = () => this.#send('POST', '/steer', body, refusals, twice ? { 'idempotency-key': word } : {});
    if (intent === 'stop') ledger.toldToStop.add(ledger.turnId);
    const receipt = await send();
    if (!receipt) return;
    if (intent === 'stop') ledger.toldToStop.add(receipt.turn_id);
    const { id, turn_id: turnId, promoted_turn_id } = receipt;
    const callsBefore = ledger.exchanges.length;
    ledger.steers.push({ id, turnId, intent, persist, pinned, word, drafts: [], callsBefore });
    if (promoted_turn_id) ledger.turns.push({ id: promoted_turn_id, additions: [] });
    if (pinned) assert.equal(turnId, body.expected_turn_id, 'A pinned steer went to another turn');
    if (run) assert.ok(!run.signal.aborted, 'A steer cut a running tool');
    if (exchange && !exchange.isSummary) {
      const cancels = ['instruction', 'correction', 'stop'].includes(intent) && !ledger.isLastReply(exchange);
      assert.equal(exchange.cancelled, cancels, `A ${intent} ${cancels ? 'must' : 'must not'} cancel this model call`);
    }
    if (twice) assert.equal((await send())?.id, id, 'A repeated request made another steer');
  }

  async edit({ back }) {
    const text = this.#word('steer');
    await this.#change(back, 'PATCH', { text }, (steer) => {
      steer.drafts.push(steer.word);
      steer.word = text;
    });
  }

  async retract({ back }) {
    await this.#change(back, 'DELETE', undefined, (steer) => {
      steer.retracted = true;
    });
  }

  async forget({ back }) {
    const { ledger } = this;
    const delivered = ledger.of('steer.delivered').map(({ steer }) => steer.id);
    const steer = ledger.steers.filter(({ id, persist }) => persist && delivered.includes(id)).at(-1 - back);
    if (!steer || steer.forgottenAt) return;
    const from = ledger.exchanges.length;
    await this.#send('POST', `/steers/${steer.id}/forget`);
    steer.forgottenAt = { from, by: ledger.exchanges.length, turnId: ledger.turnId };
    ledger.wordsOnDisk.delete(steer.word);
  }

  async pause() {
    const turn = await this.#send('POST', '/pause', {}, ['no_active_turn']);
    if (turn) this.ledger.pausedTurnId = turn.id;
  }

  async resume() {
    this.ledger.pausedTurnId = undefined;
    await this.#send('POST', '/resume', {}, ['no_active_turn']);
  }

  async interrupt({ clear_queue }) {
    const { exchange, run } = this.#held();
    this.ledger.pausedTurnId = undefined;
    const turn = await this.#send('POST', '/interrupt', { clear_queue }, ['no_active_turn']);
    assert.ok(!exchange?.open && (!run || run.signal.aborted), 'An interrupt left work running');
    if (turn) await this.#watch.until('turn.ended', () => !this.ledger.openTurns.includes(turn.id));
  }

  async cancel({ back }) {
    const turn = this.ledger.turns.at(-1 - back);
    if (turn) await this.#send('DELETE', `/turns/${turn.id}`, undefined, ['turn_not_queued']);
  }

  async compact() {
    const { ledger } = this;
    const before = ledger.callsWhilePaused.length;
    const turn = await this.#send('POST', '/compact');
    ledger.turns.push({ id: turn.id, compacts: true, additions: [] });
    // No hook reports the start of a compaction, so its first call may have been taken for one of the turn before.
    ledger.callsWhilePaused.length = before;
    if (turn.started_at) ledger.turnId = turn.id;
  }

  shutdown = () => this.#restart('stop');
  crash = () => this.#restart('kill');

  async #restart(how: 'stop' | 'kill') {
    this.#readDisk();
    if (!this.#resumes) this.ledger.pausedTurnId = undefined;
    this.#killed = how === 'kill';
    if (this.#killed) this.ledger.crashes.push(this.ledger.exchanges.length);
    await this.#rig.app[how]();
    this.#killed = false;
    // Counted only now, since a server that is stopping can still call the model.
    this.ledger.restarts.push(this.ledger.exchanges.length);
    await this.#rig.app.listen();
    await this.ledger.streams.at(-1).ended;
    await this.#follow();
    const { status, active_turn_id, last_event_id } = await this.#session.get();
    await this.#watch.until('the recovery', () => this.ledger.events.some(({ $id }) => $id === last_event_id));
    if (status === 'paused') this.ledger.pausedTurnId = active_turn_id;
  }

  async #change(back: number, method: string, body, apply) {
    const steer = this.ledger.steers.at(-1 - back);
    if (!steer) return;
    const { exchange, run } = this.#held();
    const stillHeld = (exchange || run) && steer.turnId === this.ledger.turnId && !exchange?.isSummary;
    const pending = stillHeld && !steer.retracted && !this.ledger.isLost(steer) && !this.ledger.wasSent(steer);
    steer.changing = true;
    steer.changedAfter = this.ledger.restarts.at(-1) ?? 0;
    if (await this.#send(method, `/steers/${steer.id}`, body, pending ? [] : ['steer_not_pending'])) apply(steer);
    steer.changing = false;
  }

  /** Gives the body of a success, or undefined for one of the refusals that the state allows. */
  async #send(method: string, route: string, body?: object, refusals: string[] = [], headers = {}) {
    const answer = await this.#session.call(method, route, body, { headers });
    if (answer.status < 300) return answer.body;
    assert.ok(refusals.includes(answer.body.code), `${method} ${route} gave ${answer.text}`);
    return undefined;
  }

  async #follow() {
    const lastId = this.ledger.events.findLast(({ $id }) => $id)?.$id;
    const stream = await this.#session.events('', { headers: lastId ? { 'last-event-id': lastId } : {} });
    stream.onChange = () => this.#watch.changed();
    this.ledger.streams.push(stream);
  }

  /** What the server is waiting for the test to end. */
  #held() {
    const { ledger } = this;
    const finished = ledger.of('tool.finished').map(({ call_id }) => call_id);
    const stillWaits = (event) => !finished.includes(event.call_id) && !this.#answered.has(event.$id);
    return {
      exchange: ledger.exchanges.find(({ open, request }) => open && request),
      run: ledger.runs.find(({ finish, signal }) => finish && !signal.aborted),
      waiting: ledger
        .of('tool.waiting')
        .find((event) => stillWaits(event) && !(event.for === 'approval' && ledger.holdingBack)),
    };
  }

  /** Waits until the server can do no more by itself. If it never gets there, a turn is stuck. */
  #rest() {
    const { ledger } = this;
    return this.#watch.until('the server to come to rest', () => {
      const { exchange, run, waiting } = this.#held();
      if (exchange?.stage === 'begun' && !exchange.isSummary) return ledger.sawBegin(exchange);
      return Boolean(exchange || run || waiting || (ledger.paused && !ledger.stopping) || !ledger.openTurns.length);
    });
  }

  async #finishWork() {
    this.#ending = true;
    for (let steps = 0; this.ledger.openTurns.length; steps++) {
      assert.ok(steps < 500, 'The work never ends');
      await this.proceed({});
      await this.#rest();
    }
  }

  #readDisk() {
    for (const word of this.#rig.wordsOnDisk()) this.ledger.wordsOnDisk.add(word);
  }

  #word = (kind: string) => `<${kind}-${this.#number}-${++this.#words}>`;

  #isSecret = (word: string) => {
    const steer = this.ledger.steers.find((each) => each.word === word);
    return steer ? !steer.persist : /context|system/.test(word);
  };
}
