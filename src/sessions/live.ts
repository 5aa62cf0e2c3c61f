import { type Footprint, footprintOf, unloadIfWaiting } from '../agent/footprint.ts';
import type { Admitted, RequestKey } from '../agent/inputs/command-types.ts';
import { takeCommand } from '../agent/inputs/commands.ts';
import { internalError, takeReport } from '../agent/inputs/reports.ts';
import { advance } from '../agent/loop.ts';
import { unloadHistory } from '../agent/model/history.ts';
import { updateCounters } from '../agent/outputs.ts';
import { type OpenWork, recover } from '../agent/restart/recover.ts';
import { leave, onlyWaits, shutDown, wakeTime } from '../agent/restart/suspend.ts';
import { activeTurn, isRunning, isSuspended, openRewind } from '../agent/selectors.ts';
import type { Call, EventOutput, Job, SessionState, TurnEnd } from '../agent/state.ts';
import { clearQueue, endAll, shortenHeavyQueue } from '../agent/turns/end.ts';
import type { EphemeralText } from '../agent/turns/ephemeral.ts';
import { unloadPrompt } from '../agent/turns/queue.ts';
import { allBytes, sizeOfAll } from '../content/size.ts';
import { Journal } from '../db/journal.ts';
import type { CountersRow, SessionRows, SteerRow, TurnRow } from '../db/schema.ts';
import type { Change } from '../db/writes.ts';
import type { Report } from '../effects/effect.ts';
import { Effects } from '../effects/perform.ts';
import { HEAVY_BYTES } from '../event-loop.ts';
import { isChildId, tenantOf } from '../ids.ts';
import type { InputBlock } from '../protocol/content.ts';
import { Refusal } from '../protocol/errors.ts';
import type { EventData } from '../protocol/events.ts';
import type { Relay } from '../protocol/steers.ts';
import { messageOf } from '../protocol/text.ts';
import type { SpanRef } from '../protocol/trace-context.ts';
import { checkpointTarget } from '../workspace/workspace.ts';
import { isToldElsewhere } from './events/hub.ts';
import { EventLog } from './events/log.ts';
import { Elsewhere } from './membership.ts';
import type { Runtime } from './runtime.ts';
import { SavedRows, statusOf } from './saved-rows.ts';

const UNSTORABLE = "The turn's progress could not be stored. The disk may have been full, or the database away.";

/** What a session asks of its registry. */
interface RegistryHooks {
  /** Whether a command is on its way, so that the session keeps its node even with no work. */
  isInUse(): boolean;
  /** The session has left memory with its work open. If memory could no longer be trusted, `end` is how the turn is to end. */
  onGone(end: TurnEnd | undefined): void;
}

/** A session in memory, which applies each input to its state, and then carries out that input's outputs: all or none. */
export class LiveSession {
  readonly id: string;
  readonly journal: Pick<Journal, 'committed' | 'tryCommitted' | 'isClean'>;
  readonly events: EventLog;
  /** False until the session has taken up the store's open work. */
  isRecovered = false;
  /** Set once this object cannot be trusted. Another takes its place. */
  isBroken = false;
  /** The children that are at work, or whose end has yet to be committed. */
  readonly children = new Map<string, LiveSession>();
  readonly #root: LiveSession;
  readonly #runtime: Runtime;
  readonly #state: SessionState;
  readonly #journal: Journal;
  readonly #effects: Effects;
  readonly #registry: RegistryHooks;
  readonly #saved: SavedRows;
  /** Why the session takes no more inputs, once that is so. */
  #refusal: Refusal | undefined;

  /** `rows` are the state's as the store has them. A child at work has its `root`, and shares that one's journal and fate. */
  constructor(runtime: Runtime, state: SessionState, rows: SessionRows, registry: RegistryHooks, root?: LiveSession) {
    this.id = rows.settings.id;
    this.#runtime = runtime;
    this.#state = state;
    this.#registry = registry;
    this.#root = root ?? this;
    this.isRecovered = !!root;
    this.journal = this.#journal = root ? root.#journal : new Journal(runtime.store, () => this.loseStore());
    this.events = new EventLog(rows, this.#journal, runtime.hub);
    this.#saved = new SavedRows(runtime, rows, this.#journal, this.events);
    // The process may have been frozen since the commit.
    const committed = () => this.#journal.committed().then(() => this.#refuseIfStale());
    const report = (report: Report) => this.#tryApply((state) => takeReport(state, report));
    this.#effects = new Effects(runtime, { report, committed, onStoreAway: () => this.loseStore() });
  }

  /** The rows as the journal has them. */
  get rows(): SessionRows {
    return this.#saved.rows;
  }

  /** Whether the session takes commands. If not, it can only be read, and another node may be changing it. */
  get isClaimed(): boolean {
    if (this.#root !== this) return this.#root.isClaimed;
    return this.isRecovered && this.rows.counters.node === (this.#runtime.cluster?.node ?? null);
  }

  /** Whether the session has turns or a rewind that have yet to end. */
  get hasOpenWork(): boolean {
    return this.#state.turn !== undefined || this.#state.queue.length > 0 || this.#isRewinding;
  }

  get #isRewinding(): boolean {
    return openRewind(this.#state) !== undefined;
  }

  isRewindOpen(id: string): boolean {
    return this.#state.rewinds.some((row) => row.id === id && row.request);
  }

  /** Whether another node could go on from here with nothing lost. */
  get isBetweenSteps(): boolean {
    return this.#state.turn ? onlyWaits(this.#state, this.#state.turn) : !this.#isRewinding;
  }

  /** Whether the session has a turn or a rewind that a shutdown waits for. */
  get isBusy(): boolean {
    const { turn } = this.#state;
    return (turn !== undefined && !isSuspended(turn)) || this.#isRewinding;
  }

  /** Whether the session has nothing to commit, and either no turn or one that can wait out of memory. */
  get isEvictable(): boolean {
    const { turn } = this.#state;
    return this.#journal.isClean && (turn ? !isSuspended(turn) && this.wakeTime !== undefined : !this.hasOpenWork);
  }

  get wakeTime(): number | undefined {
    return wakeTime(this.#state);
  }

  get tenant(): string {
    return tenantOf(this.rows.settings.owner, this.id);
  }

  get footprint(): Footprint {
    return footprintOf(this.#root.#state);
  }

  get ephemeral(): EphemeralText {
    return this.#state.ephemeral;
  }

  /** The calls of the active turn's last reply, until their results become a message. */
  get calls(): readonly Call[] {
    return this.#state.turn?.calls ?? [];
  }

  get runningJobs(): Job[] {
    return [...this.#state.jobs.values()].filter(isRunning);
  }

  /** The active turn's steers. */
  get steers(): ReadonlyMap<string, SteerRow> | undefined {
    return this.#state.turn?.steers;
  }

  /** Undefined unless the history is loaded. */
  get persistedSteers(): SteerRow[] | undefined {
    return this.#state.cache.persistedSteers;
  }

  /** With nothing more to commit, memory has just what the store would give. */
  storedSteer(id: string): SteerRow | undefined {
    return this.#journal.isClean ? this.steers?.get(id) : undefined;
  }

  /** Undefined unless the steer is the active turn's. */
  relaysOf(steerId: string): Relay[] | undefined {
    return this.steers?.has(steerId) ? (this.#state.turn?.relays.get(steerId) ?? []) : undefined;
  }

  get hasViewers(): boolean {
    return [this, ...this.children.values()].some(({ events }) => events.watchers.any);
  }

  openTurn(id: string): TurnRow | undefined {
    const { turn, queue } = this.#state;
    return turn?.row.id === id ? turn.row : queue.find(({ row }) => row.id === id)?.row;
  }

  wordsOf(steer: SteerRow): InputBlock[] | undefined {
    return this.#state.ephemeral.wordsOf(steer);
  }

  /** Stores a session that has just been made, in one commit with `changes`. */
  create(changes: Change[], key: RequestKey | undefined): void {
    const { counters } = this.rows;
    // A fork's jobs and rewinds have yet to be read from the store.
    this.isRecovered = counters.job_count + counters.rewind_count === 0;
    this.#saved.create();
    for (const change of changes) this.#journal.add(change);
    if (key) this.#journal.add({ type: 'idempotency_key', row: { ...key, resource_id: this.id } });
  }

  /** This node has claimed the session, and nothing else has changed in the store. */
  takeClaim({ node, epoch }: CountersRow): void {
    updateCounters(this.#state, { node, epoch });
    this.#saved.rows = { ...this.rows, counters: this.#state.counters };
    this.#journal.fence = { session_id: this.id, epoch };
  }

  recover(work: OpenWork, end: TurnEnd | undefined): void {
    this.isRecovered = true;
    // Other nodes learn from this who has the session now.
    if (this.#runtime.cluster && work.turns.length > 0) this.#saved.announce('session.updated');
    // A child that has ended has left nothing, and the calls of its root may be running.
    if (end && work.turns.length + work.jobs.length > 0 && !this.rows.settings.parent)
      this.#runtime.checkpoints.recover(checkpointTarget(this.rows.settings, this.#runtime.settings));
    this.#runtime.traces.resume(this.#state, work);
    this.#apply((state) => recover(state, work, end));
  }

  send(command: Admitted, key: RequestKey | undefined): string | undefined {
    const caller = 'caller' in command ? command.caller : undefined;
    if (command.type === 'interrupt' && command.clear_queue) this.#shortenQueue(command.expected_turn_id);
    const resource_id = this.#apply((state) => takeCommand(state, command), caller);
    if (key && resource_id) this.#journal.add({ type: 'idempotency_key', row: { ...key, resource_id } });
    if ('content' in command && allBytes(sizeOfAll([command.content])) > HEAVY_BYTES) this.#journal.endHeavyBatch();
    return resource_id;
  }

  /** Acts on a change outside the session: the server is shutting down, or the last command has been sent. */
  review(): void {
    if (this.isClaimed) this.#tryApply(() => undefined);
  }

  /** Stops, and leaves memory with all that another node needs in `ephemeral`. */
  async leave(): Promise<void> {
    this.#tryApply(leave);
    this.isRecovered = false;
    this.#refusal ??= new Elsewhere();
    this.#stopEffects();
    await this.#journal.tryCommitted();
    if (this.events.closed) return;
    this.unloadHistory();
    this.close();
    this.#registry.onGone(undefined);
  }

  /** A commit or a read has failed, or this node's lease has run out. */
  loseStore(): void {
    this.#root.#break('storage_failed', UNSTORABLE);
  }

  shutDown(): void {
    if (this.#state.turn || this.runningJobs.length > 0) this.#tryApply(shutDown);
  }

  delete(refusal: Refusal): void {
    this.#apply((state) => {
      clearQueue(state);
      endAll(state, 'user');
    });
    this.#stopEffects();
    this.#journal.add({ type: 'delete_session', id: this.id });
    this.#refusal = refusal;
  }

  unloadHistory(): void {
    unloadHistory(this.#state);
  }

  unloadIfWaiting(): void {
    unloadIfWaiting(this.#state);
  }

  /** Stops all work, as the session leaves memory. */
  close(): void {
    this.#refusal = this.#runtime.cluster
      ? new Elsewhere()
      : new Refusal('unavailable', 'The session is being loaded again. Try again shortly.');
    this.#effects.stopAll();
    if (!this.events.closed && !isChildId(this.id)) this.#runtime.toolbox.networks?.release(this.id);
    this.events.close();
    for (const child of this.children.values()) child.close();
  }

  /** Each turn takes a commit of its own. If a crash cuts this short, no turn is left to run without those before it. */
  #shortenQueue(expectedTurnId: string | undefined): void {
    while (this.#apply((state) => activeTurn(state, expectedTurnId) && shortenHeavyQueue(state)))
      this.#journal.endHeavyBatch();
  }

  #stopEffects(): void {
    for (const member of [this, ...this.children.values()]) member.#effects.stopAll();
  }

  #tryApply(input: (state: SessionState) => void): void {
    try {
      this.#apply(input);
    } catch {
      // `#apply` has dealt with it, and the caller can do nothing about it.
    }
  }

  #refuseIfStale(): void {
    if (this.#runtime.cluster?.isLeased === false) this.loseStore();
    const refusal = this.#root.#refusal ?? this.#refusal;
    if (refusal) throw refusal;
  }

  #apply<Result>(input: (state: SessionState) => Result, caller?: SpanRef): Result {
    this.#refuseIfStale();
    try {
      const result = advance(this.#state, input);
      this.#root.#flushFamily(caller);
      return result;
    } catch (error) {
      if (error instanceof Refusal) throw error;
      this.#runtime.log.error({ err: error, session_id: this.id }, 'a session failed');
      this.#root.#break('internal_error', messageOf(error));
      throw error;
    }
  }

  #flushFamily(caller: SpanRef | undefined): void {
    for (const { state, rows, isNew } of this.#state.outputs.children.splice(0)) {
      const child = new LiveSession(this.#runtime, state, rows, this.#registry, this);
      this.children.set(child.id, child);
      if (isNew) child.create([], undefined);
    }
    this.#flush(caller);
    for (const child of this.children.values()) {
      const wasAtWork = child.rows.counters.active_turn_id !== null || child.rows.counters.turn_count === 0;
      child.#flush(caller);
      // From then on the store has all of it, and it is loaded as any idle session is.
      if (wasAtWork && !child.hasOpenWork)
        this.#journal.afterCommit(() => this.children.delete(child.id) && child.close());
    }
  }

  #flush(caller: SpanRef | undefined): void {
    this.#runtime.traces.startTurns(this.#state, caller);
    const { changes, events, effects } = this.#state.outputs;
    for (const change of changes) this.#journal.add(change);
    const status = statusOf(this.#state);
    // Viewers hear that a session is running or paused before the events that follow, and that it has stopped after.
    if (status !== this.rows.counters.status && ['running', 'paused'].includes(status))
      this.#saved.announce('session.updated');
    for (const input of events) {
      this.events.take(input);
      this.#saveWebhooks(input);
      // Whatever the user changes on hearing of a turn's end must not be taken for the work of a call that was dying.
      if (input.type === 'stored' && input.data.type === 'turn.ended' && this.#root === this)
        this.#journal.holdFor(() => this.#runtime.checkpoints.whenStored(this.id));
      if (input.type === 'stored') this.#journal.afterCommit(() => this.#afterEvent(input.data));
    }
    this.#runtime.traces.observe(this.#state, this.#journal);
    // A session gives up its node in the commit that leaves it with no work.
    const isKept = this.hasOpenWork || (this.#root === this && this.#registry.isInUse()) || this.runningJobs.length > 0;
    this.#saved.save(this.#state, isKept ? this.#root.rows.counters.node : null);
    for (const [key, effect] of effects) this.#effects.set(key, effect);
    if (this.#runtime.isShuttingDown) this.#runtime.hub.watchers.wake();
    // Most inputs are deltas of text, so the same lists are used again.
    changes.length = events.length = 0;
    if (effects.size > 0) effects.clear();
  }

  /** Follows the event that the log has just taken, in its commit. */
  #saveWebhooks(input: EventOutput): void {
    const [session_id, position] = [this.id, this.events.last];
    if (input.type === 'stored' && !isToldElsewhere(session_id, input.data))
      this.#runtime.webhooks?.add(this.#journal, { session_id, position }, input.data);
    if (input.type === 'announced' && input.data.type === 'steer.forgotten')
      this.#journal.add({ type: 'delete_steer_webhooks', session_id, steer_id: input.data.steer.id });
  }

  #afterEvent(event: EventData): void {
    this.#state.ephemeral.follow(event, this.#runtime.settings);
    if (event.type === 'turn.queued') unloadPrompt(this.#state, event.turn.id);
  }

  /** Memory is ahead of the store, or was left half changed. Only the store can be trusted, so the session starts over. */
  #break(code: string, message: string): void {
    if (this.events.closed) return;
    for (const member of [this, ...this.children.values()]) member.isBroken = true;
    this.close();
    this.#registry.onGone(internalError(code, message));
  }
}
