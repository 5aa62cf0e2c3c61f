// How a session's open work is taken up after a crash, a shutdown, a failed commit or a spell out of memory.
import type { CallRow, JobRow, MessageRow, RewindRow, SessionRows, SteerRow, TurnRow } from '../../db/schema.ts';
import { inputIn, turnInEvent } from '../../db/views.ts';
import { deadlineTimer } from '../../effects/effect.ts';
import type { Relay } from '../../protocol/steers.ts';
import { inputBlocks } from '../../protocol/text.ts';
import { newCall } from '../calls/dispatch.ts';
import { killJobs, newJob, startJobDeadline } from '../calls/jobs.ts';
import { updateWaiting } from '../calls/waiting.ts';
import { nextForCalls } from '../next.ts';
import { emit, setEffect, updateRecovery, updateTurn } from '../outputs.ts';
import { runNextRewind } from '../rewinds.ts';
import { awaitedJob, isPaused, isSuspended, unsettledSteers, wordsOf } from '../selectors.ts';
import { type Call, newTurnState, type SessionState, type TurnEnd, type TurnState } from '../state.ts';
import { saveSteer, settleSteer } from '../steers/slot.ts';
import { steersInForce } from '../tasks/relays.ts';
import { addChild } from '../tasks/start.ts';
import { endTurn } from '../turns/end.ts';
import { enqueue, setPaused } from '../turns/queue.ts';
import { isResumable, loseRunningWork } from './suspend.ts';

export const RESTARTED: TurnEnd = { status: 'interrupted', reason: 'server_restart' };

/** The limit for one step. A turn must not kill the server, or pay for a reply that cannot be stored, for ever. */
const MAX_RESUMES = 3;

const CRASH_LOOP: TurnEnd = {
  status: 'failed',
  reason: 'internal_error',
  error: {
    code: 'crash_loop',
    message: `The server died ${MAX_RESUMES + 1} times in one step of this turn, which may be the cause. See the server's log.`,
  },
};

/** What a session had not finished at its last commit. */
export interface OpenWork {
  turns: TurnRow[];
  jobs: JobRow[];
  rewinds: RewindRow[];
  /** The other fields are the active turn's. */
  steers: SteerRow[];
  calls: CallRow[];
  /** The history's last message, and those that steers became, by position. */
  messages: Map<number | null, MessageRow | undefined>;
  /** Whether the notice of a job's end follows the last message. */
  hasNotice: boolean;
  relays: Map<string, Relay[]>;
  /** Only if a child may need them. */
  persistedSteers?: SteerRow[] | undefined;
  children: { rows: SessionRows; work: OpenWork }[];
}

/**
 * Puts a session's turns and jobs back as the store has them. `end` is how the active turn ends unless it can resume.
 * Without one, the session was only handed over, or moved out of memory while it waited, and nothing has happened to it.
 */
export function recover(session: SessionState, work: OpenWork, end: TurnEnd | undefined): void {
  const ephemeral = session.ephemeral.turns;
  const open = [work, ...work.children.map((child) => child.work)].flatMap(({ turns }) => turns);
  for (const id of ephemeral.keys()) if (!open.some((row) => row.id === id)) ephemeral.delete(id);
  // After a failed commit, a turn's requests may have been ahead of the store.
  if (end) for (const text of ephemeral.values()) text.unloaded = undefined;
  restoreWork(session, work);
  const children = work.children.map((child) => ({ ...child, state: addChild(session, child.rows, false) }));
  for (const child of children) restoreWork(child.state, child.work);
  // The discard is the first new event, since the id of a lost delta is only valid just before one.
  if (end) for (const member of [session, ...session.children]) discardDraft(member, end);
  for (const child of children) takeUp(child.state, child.work, end);
  takeUp(session, work, end);
}

function restoreWork(session: SessionState, work: OpenWork): void {
  for (const row of work.jobs) session.jobs.set(row.id, newJob(row));
  session.rewinds = work.rewinds;
  if (work.persistedSteers) session.cache.persistedSteers = work.persistedSteers;
  runNextRewind(session);
  for (const turn of work.turns.map(newTurnState)) {
    if (turn.row.started_at === null) enqueue(session, turn);
    else session.turn = restore(session, turn, work);
  }
}

function discardDraft(session: SessionState, { reason }: TurnEnd): void {
  const { turn } = session;
  if (!turn?.row.draft_id) return;
  emit(session, turn.row.id, { type: 'message.discarded', message_id: turn.row.draft_id, reason });
  updateTurn(session, turn, { draft_id: null });
}

function takeUp(session: SessionState, work: OpenWork, end: TurnEnd | undefined): void {
  const active = session.turn;
  if (!end && active && isSuspended(active)) updateRecovery(session, active, { was_put_aside: false });
  if (!end) return active && restartTimers(session, active);
  for (const turn of session.queue) if (session.ephemeral.hasLostAdditions(turn.row)) endTurn(session, turn, RESTARTED);
  if (active) resumeOrEnd(session, active, work, end);
  else killJobs(session, session.jobs.values(), 'lost');
}

function restore(session: SessionState, turn: TurnState, { steers, relays, calls, messages }: OpenWork): TurnState {
  for (const [id, list] of relays) turn.relays.set(id, list);
  // A relay's words are stored only as those of its root's steer. Memory knows better, since an edit may have missed it.
  const originals = session.root ? steersInForce(session.root) : [];
  for (const row of steers) {
    const words = session.ephemeral.wordsOf(row) ?? originals.find(({ steer }) => steer.id === row.relay_of)?.words;
    if (words && row.relay_of) session.ephemeral.of(turn.row.id).steerWords.set(row.id, words);
  }
  const { steerWords, unloaded } = session.ephemeral.turns.get(turn.row.id) ?? {};
  for (const [id, words] of steerWords ?? []) turn.words.set(id, words);
  for (const row of steers) {
    const { id, position, intent, persist, via, anchor } = row;
    turn.steers.set(id, row);
    const content =
      row.content ?? turn.words.get(id) ?? (via === 'message' && inputBlocks(messages.get(anchor)?.content));
    const placed = unloaded
      ? unloaded.placed.get(id)
      : via && via !== 'answer' && content && { position, intent, persist, content, via, anchor };
    if (placed) turn.placed.set(id, placed);
  }
  turn.calls = calls.map((row) => newCall(session, row, inputIn(messages.get(row.reply), row.call_id)));
  turn.isResumed = true;
  return turn;
}

function resumeOrEnd(session: SessionState, turn: TurnState, work: OpenWork, end: TurnEnd): void {
  const { recovery } = turn.row;
  const cause = end.status === 'failed' ? 'failed_commits' : 'crashes';
  const count = (recovery?.[cause] ?? 0) + (wasBusy(session, turn) ? 1 : 0);
  // A fault in Midturn itself would only happen again.
  const mayResume = isResumable(session, turn) && (end.status !== 'failed' || end.error.code === 'storage_failed');
  if (!mayResume || count > MAX_RESUMES) {
    killJobs(session, session.jobs.values(), 'lost');
    return endTurn(session, turn, mayResume && cause === 'crashes' ? CRASH_LOOP : end);
  }
  loseRunningWork(session, turn);
  restartTimers(session, turn);
  const lost_steers = takeBackSteers(session, turn, cause === 'crashes').map(({ id }) => id);
  takeBackRequest(session, turn, work);
  updateRecovery(session, turn, { [cause]: count, was_put_aside: false });
  // A child that waits to be resumed would otherwise hold up a root that looks as if it were working.
  if (lost_steers.length > 0 || [...session.children].some((child) => child.turn?.row.recovery?.awaits_resume)) {
    updateRecovery(session, turn, {
      lost_steers: [...(recovery?.lost_steers ?? []), ...lost_steers],
      awaits_resume: true,
    });
    setPaused(session, turn, true);
  }
  updateWaiting(session, turn);
  emit(session, turn.row.id, { type: 'turn.recovered', turn: turnInEvent(turn.row), lost_steers }, turn.row.reply);
}

/** A `stop` overrides a pause, a read-only call is checked while its neighbour waits, and children count for themselves. */
function wasBusy({ settings, children, jobs }: SessionState, turn: TurnState): boolean {
  const isWaitOnChild = (call: Call) => call.runner.runsOn === 'child' || awaitedJob(call, jobs)?.row.child_id;
  const current = turn.calls.find(({ row }) => !row.outcome);
  const waitsOnChild = children.size > 0 && (current ? isWaitOnChild(current) : turn.row.progress === 'answered');
  if (isSuspended(turn) || isPaused(turn) || waitsOnChild) return false;
  return (
    turn.row.status !== 'waiting' || nextForCalls(turn, { ...settings, canStartChild: true })?.type === 'check_call'
  );
}

/** Each wait keeps its first deadline. */
function restartTimers(session: SessionState, turn: TurnState): void {
  for (const job of session.jobs.values()) startJobDeadline(session, job);
  for (const call of turn.calls) {
    const { row, runner } = call;
    if (row.deadline) setEffect(session, turn, `deadline:${row.call_id}`, deadlineTimer(row));
    else if (row.state === 'running' && runner.runsOn === 'core') runner.start(session, turn, call);
  }
}

/** Steers that were being sent are pending again. Returns those whose words are gone, unless an earlier recovery did. */
function takeBackSteers(session: SessionState, turn: TurnState, lostMemory: boolean): SteerRow[] {
  const reported = turn.row.recovery?.lost_steers ?? [];
  const lost = [...turn.steers.values()].filter((row) => {
    // Memory has no words for a steer whose commit seemed to fail and did not.
    const isAtRisk = lostMemory || row.settled_at === null;
    const isHistory = row.via === 'message' || row.via === 'answer';
    return isAtRisk && !wordsOf(turn, row) && !isHistory && !reported.includes(row.id);
  });
  const reason = turn.row.recovery?.was_put_aside ? 'shutdown' : 'server_restart';
  for (const row of unsettledSteers(turn)) {
    if (lost.includes(row)) settleSteer(session, turn, row, { status: 'dropped', reason });
    else if (row.status === 'sending') saveSteer(session, turn, { ...row, status: 'pending' });
  }
  for (const row of lost) if (row.status === 'delivered') saveSteer(session, turn, { ...row, reason });
  return lost;
}

/** If only undelivered steers followed the last reply in the request that was cut, the turn is back at that reply. */
function takeBackRequest(session: SessionState, turn: TurnState, { messages, hasNotice }: OpenWork): void {
  const { progress, stop_reason, steps } = turn.row;
  const { length } = session.counters.history;
  const hasMarker = [...turn.placed.values()].some(({ anchor }) => anchor === length);
  const endsInReply = messages.get(length)?.role === 'assistant' && turn.calls.length === 0 && !hasNotice && !hasMarker;
  if (progress === 'working' && steps > 0 && endsInReply && stop_reason !== 'pause_turn')
    updateTurn(session, turn, { progress: stop_reason === null ? 'cut' : 'answered' });
}
