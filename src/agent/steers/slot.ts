// A turn's slot is its unsettled steers. Each is accepted, placed in a request, and settled once.
import type { SettingsRow, SteerRow } from '../../db/schema.ts';
import { steerDefaultsOf, wordsView } from '../../db/views.ts';
import { newId } from '../../ids.ts';
import { readsMarkers } from '../../prompt/system.ts';
import type { Window } from '../../prompt/window.ts';
import type { InputBlock } from '../../protocol/content.ts';
import { invalid, onlyForRoot, Refusal } from '../../protocol/errors.ts';
import { INTENTS, steerOptions } from '../../protocol/intents.ts';
import type { Intent, Steer } from '../../protocol/steers.ts';
import { now } from '../../time.ts';
import { refuseIfNoAnswer } from '../calls/answers.ts';
import { killCalls } from '../calls/preempt.ts';
import { finishCall } from '../calls/results.ts';
import type { Admitted } from '../inputs/command-types.ts';
import { appendMessage } from '../model/history.ts';
import { endBackOff } from '../model/retries.ts';
import { emit, updateCounters, updateRecovery } from '../outputs.ts';
import { startRewind, undoScope } from '../rewinds.ts';
import { activeTurn, isAsking, refuseIfShuttingDown, steerReceipt, unsettledSteers, wordsOf } from '../selectors.ts';
import type { SessionState, TurnEnd, TurnState } from '../state.ts';
import { pendingRelays, reportRelay } from '../tasks/relays.ts';
import { mustStopSpending, refuseIfOverBudget } from '../turns/budget.ts';
import { addTurn } from '../turns/queue.ts';
import { readClock } from './clock.ts';
import { refuseIfSteerTooLarge } from './limits.ts';
import { addPersisted, replacePersisted } from './persisted.ts';

const isPinned = ({ parent }: SettingsRow, { expected_turn_id, undo_from_step }: Admitted<'steer'>): boolean =>
  expected_turn_id !== undefined || !!undo_from_step || !!parent;

/** Any other steer becomes a turn, if none is active. */
export const needsActiveTurn = (settings: SettingsRow, command: Admitted<'steer'>, intent: Intent): boolean =>
  isPinned(settings, command) || !!INTENTS[intent].isLast;

/** Puts a steer in the active turn's slot, or answers a question with it, or makes a turn of it, or refuses it. */
export function sendSteer(session: SessionState, command: Admitted<'steer'>): string {
  const { content, expected_turn_id, undo_from_step, client_id = null, sender_id } = command;
  const defaults = steerDefaultsOf(session.settings, session.server.settings);
  const { intent, persist, max_wait_ms } = steerOptions(defaults, command);
  if (undo_from_step && !INTENTS[intent].killsCalls)
    throw invalid('undo_from_step: running calls have to be killed first, so give the intent "redirect".');
  const { parent } = session.settings;
  if (undo_from_step && parent) throw onlyForRoot('take files back', parent.session_id);
  const pinned = isPinned(session.settings, command);
  const active = needsActiveTurn(session.settings, command, intent)
    ? activeTurn(session, expected_turn_id)
    : session.turn;
  if (active?.row.kind === 'compaction')
    throw new Refusal('turn_not_steerable', 'The active turn is a compaction. Queue a turn, or wait for it to end.');
  const scope = active && undo_from_step && undoScope(session, active, undo_from_step);
  if (active) refuseIfSteerTooLarge(session, active, { ...command, intent });
  else {
    refuseIfShuttingDown(session.server);
    refuseIfOverBudget(session);
  }

  const turn = active ?? addTurn(session, { content, client_id, sender_id, promoted: true });
  const own = {
    turn_id: active?.row.id ?? null,
    rewind_id: scope ? newId('rewind') : null,
    relay: command.relay ?? true,
  };
  const fields = { ...own, client_id, sender_id, intent, persist, pinned, max_wait_ms };
  const question = !command.intent && !scope && turn.calls.find(isAsking);
  if (question) {
    refuseIfNoAnswer(content);
    // Its words are history now, so they need no marker in later turns, and are no message to the children.
    const answer = newSteer(session, turn, content, { ...fields, persist: false, relay: false });
    settleSteer(session, turn, answer, { status: 'delivered', via: 'answer', step: turn.row.steps + 1 });
    finishCall(session, turn, question, 'ok', content);
    return answer.id;
  }
  const row = newSteer(session, turn, content, fields);
  if (active) acceptSteer(session, turn, row);
  else settleSteer(session, turn, row, { status: 'promoted', promoted_turn_id: turn.row.id });
  for (const child of session.children) relay(child, row, content);
  if (scope && row.rewind_id) startRewind(session, { scope }, row.rewind_id);
  return row.id;
}

type Given = 'turn_id' | 'client_id' | 'sender_id' | 'intent' | 'persist' | 'pinned' | 'max_wait_ms';

export function newSteer(
  session: SessionState,
  turn: TurnState,
  content: InputBlock[],
  fields: Pick<SteerRow, Given> & Partial<SteerRow>,
): SteerRow {
  updateCounters(session, { steer_count: session.counters.steer_count + 1 });
  return withWords(turn, content, {
    id: newId('steer'),
    session_id: session.settings.id,
    position: session.counters.steer_count,
    status: 'pending',
    via: null,
    step: null,
    anchor: null,
    after_message_id: null,
    message_id: null,
    reason: null,
    promoted_turn_id: null,
    created_at: now(),
    settled_at: null,
    content: null,
    rewind_id: null,
    relay: true,
    relay_of: null,
    ...fields,
  });
}

/** Puts a new steer in the slot, and does what its intent asks for at once. */
export function acceptSteer(session: SessionState, turn: TurnState, row: SteerRow): void {
  const { isLast, killsCalls } = INTENTS[row.intent];
  turn.clock.acceptedAt.set(row.id, readClock(turn.clock, performance.now()));
  saveSteer(session, turn, row, 'pending');
  if (isLast && turn.row.recovery) updateRecovery(session, turn, { awaits_resume: false });
  if (killsCalls) killCalls(session, turn);
  endBackOff(session, turn);
}

/** Gives a root's steer to a child, as a steer of the child's own. Its words are never stored there. */
export function relay(child: SessionState, steer: SteerRow, words: InputBlock[]): void {
  const { turn } = child;
  if (!turn || !steer.relay) return;
  const { id: relay_of, intent, max_wait_ms, client_id, sender_id } = steer;
  const fields = {
    relay_of,
    intent,
    max_wait_ms,
    client_id,
    sender_id,
    persist: false,
    pinned: true,
    turn_id: turn.row.id,
  };
  acceptSteer(child, turn, newSteer(child, turn, words, fields));
}

/** Edits or retracts a steer, if it is pending. An edit with no content leaves its words alone. */
export function changeSteer(
  session: SessionState,
  command: Admitted<'edit_steer' | 'retract_steer'>,
  steerId = command.steer_id,
) {
  const { turn } = session;
  const row = turn?.steers.get(steerId);
  if (!turn || row?.status !== 'pending') return undefined;
  if (command.type === 'edit_steer') {
    const { content, max_wait_ms = row.max_wait_ms } = command;
    // A relay takes whatever its root has taken.
    if (content.length > 0 && row.id === command.steer_id) refuseIfSteerTooLarge(session, turn, command, row);
    saveSteer(session, turn, { ...(content.length > 0 ? withWords(turn, content, row) : row), max_wait_ms }, 'edited');
  } else {
    settleSteer(session, turn, row, { status: 'retracted' });
    turn.steers.delete(row.id);
    turn.words.delete(row.id);
    turn.clock.acceptedAt.delete(row.id);
  }
  for (const { child, id } of pendingRelays(session, row.id)) changeSteer(child, command, id);
  return row.id;
}

/** Erases a steer's stored words. A steer that has yet to settle goes on as if it had never been persisted. */
export function forgetSteer(session: SessionState, steer: Steer): void {
  const { turn } = session;
  const { id } = steer;
  const row = turn?.steers.get(id);
  if (turn && row?.content) {
    if (!row.settled_at) session.ephemeral.of(turn.row.id).steerWords.set(id, row.content);
    const erased = { ...row, persist: false, content: null };
    saveSteer(session, turn, row.settled_at ? erased : withWords(turn, row.content, erased));
  } else session.outputs.changes.push({ type: 'forget_steer', id });
  // The marker stays for the rest of its turn, and is now ephemeral, as is any thinking that follows it.
  const placed = turn?.placed.get(id);
  if (placed) placed.persist = false;
  // Stored thinking may be signed over the marker. Counting this changes the fingerprint of later requests.
  updateCounters(session, { forget_count: session.counters.forget_count + 1 });
  replacePersisted(
    session,
    session.cache.persistedSteers?.filter((other) => other.id !== id),
  );
  for (const { child, id: steer_id } of row && !row.settled_at ? [] : pendingRelays(session, id))
    changeSteer(child, { type: 'retract_steer', steer_id });
  const open = turn?.steers.get(id);
  const forgotten = turn && open ? steerReceipt(turn, open) : { ...steer, ...wordsView(null), persist: false };
  session.outputs.events.push({ type: 'announced', data: { type: 'steer.forgotten', steer: forgotten } });
}

/** The one place that decides whether a steer's words may reach the store. */
function withWords(turn: TurnState, content: InputBlock[], row: SteerRow): SteerRow {
  if (row.persist) return { ...row, content };
  turn.words.set(row.id, content);
  return row;
}

type Settlement = Partial<SteerRow> & { status: 'delivered' | 'promoted' | 'dropped' | 'retracted' };
type SteerChange = Settlement['status'] | 'pending' | 'edited';

/** Saves a steer's receipt and, given a `change`, sends it to viewers. */
export function saveSteer(session: SessionState, turn: TurnState, row: SteerRow, change?: SteerChange): void {
  turn.steers.set(row.id, row);
  session.outputs.changes.push({ type: 'steer', row });
  reportRelay(session, row);
  if (!change) return;
  emit(session, row.turn_id, { type: `steer.${change}`, steer: steerReceipt(turn, row) });
}

export function settleSteer(session: SessionState, turn: TurnState, row: SteerRow, settlement: Settlement): void {
  const settled = { ...row, ...settlement, settled_at: now() };
  if (row.persist && ['delivered', 'promoted'].includes(settled.status)) addPersisted(session, settled);
  saveSteer(session, turn, settled, settlement.status);
}

/** Gives each pending steer its place in the next request. */
export function placeSteers(session: SessionState, turn: TurnState, { last }: Window): void {
  const steers = unsettledSteers(turn);
  const wantsMarker = last?.role === 'user' || steers.some(({ intent }) => INTENTS[intent].isAlwaysMarker);
  // As a message, a relay's words would be stored.
  const isMarker = (wantsMarker && readsMarkers(session.settings)) || steers.some(({ relay_of }) => relay_of);
  const anchor = last && isMarker ? last.position : null;
  const place = { via: anchor ? 'marker' : 'message', anchor } as const;
  for (const row of steers) {
    const { position, intent, persist } = row;
    // A steer that is being sent as a message, and has had no answer, becomes a marker too, so that all stay in order.
    if (!turn.placed.get(row.id)?.anchor)
      turn.placed.set(row.id, { position, intent, persist, content: wordsOf(turn, row) ?? [], ...place });
    if (row.status !== 'pending') continue;
    const sending = { ...row, status: 'sending' } as const;
    saveSteer(session, turn, sending);
    const data = { type: 'steer.sending', steer: steerReceipt(turn, sending) } as const;
    session.outputs.events.push({ type: 'live', data, turn_id: row.turn_id });
  }
}

/** The model has begun to answer a request that has the steers being sent. */
export function deliver(session: SessionState, turn: TurnState, window: Window): void {
  for (const row of unsettledSteers(turn)) {
    const placed = turn.placed.get(row.id);
    if (!placed) continue;
    const { via, content } = placed;
    const after_message_id = window.last?.id ?? null;
    const message = via === 'message' ? appendMessage(session, { role: 'user', content, turn_id: turn.row.id }) : null;
    placed.anchor ??= message?.position ?? null;
    const place = { via, anchor: placed.anchor, after_message_id, message_id: message?.id ?? null };
    settleSteer(session, turn, row, { status: 'delivered', step: turn.row.steps + 1, ...place });
  }
}

/** Settles the steers that an ending turn did not deliver. Each is dropped, or becomes part of the next turn's prompt. */
export function emptySlot(session: SessionState, turn: TurnState, end: TurnEnd): void {
  for (const row of unsettledSteers(turn)) {
    const reason = whyDropped(row, wordsOf(turn, row) !== undefined, mustStopSpending(session), end);
    if (reason) settleSteer(session, turn, row, { status: 'dropped', reason });
  }
  const rest = unsettledSteers(turn);
  if (!rest[0]) return;
  const content = rest.flatMap((row) => wordsOf(turn, row) ?? []);
  const { client_id, sender_id } = rest[0];
  const promoted = addTurn(session, { content, client_id, sender_id, promoted: true });
  for (const row of rest) settleSteer(session, turn, row, { status: 'promoted', promoted_turn_id: promoted.row.id });
}

function whyDropped(row: SteerRow, hasWords: boolean, isSpent: boolean, { reason }: TurnEnd): SteerRow['reason'] {
  if (row.relay_of && hasWords) return 'turn_ended';
  if (reason === 'user') return 'interrupted';
  if (reason === 'shutdown' && !row.persist) return 'shutdown';
  if (!hasWords) return 'server_restart';
  if (isSpent) return 'token_budget';
  return row.pinned || INTENTS[row.intent].isLast ? 'turn_ended' : null;
}
