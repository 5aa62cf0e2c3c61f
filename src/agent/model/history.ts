import { allBytes, sizeOfAll, tokensFor } from '../../content/size.ts';
import type { MessageRow } from '../../db/schema.ts';
import { messageView } from '../../db/views.ts';
import { newId } from '../../ids.ts';
import { callIdsIn } from '../../prompt/window.ts';
import { textBlocks } from '../../protocol/text.ts';
import { now } from '../../time.ts';
import { emit, updateHistory } from '../outputs.ts';
import type { SessionState } from '../state.ts';
import { bytesPerToken } from './when-to-compact.ts';

type NewMessage = Pick<MessageRow, 'role' | 'content' | 'turn_id'> &
  Partial<Pick<MessageRow, 'id' | keyof typeof ABSENT>>;

const ABSENT = {
  reruns: null,
  model: null,
  usage: null,
  cost: null,
  step: null,
  stop_reason: null,
  output_schema: null,
};

/** The one way into a history, which is append-only. */
export function appendMessage(session: SessionState, message: NewMessage): MessageRow {
  const { id = newId('msg'), content, output_schema, turn_id } = message;
  const { length, tokens, bytes, cut_short } = session.counters.history;
  const position = length + 1;
  const session_id = session.settings.id;
  // If it began with a spread, V8 would give each row a hidden class of its own, which slows every pass over a history.
  const row = { session_id, position, cut_short, created_at: now(), ...ABSENT, ...message, id };
  const size = sizeOfAll([content, textBlocks([output_schema && JSON.stringify(output_schema)])]);
  updateHistory(session, {
    length: position,
    tokens: tokens + tokensFor(size, bytesPerToken(session.counters.history)),
    bytes: bytes + allBytes(size),
    cut_short: null,
  });
  const { window } = session.cache;
  if (window) {
    window.messages.push(row);
    window.last = row;
    for (const id of callIdsIn([row])) window.callIds.add(id);
  }
  session.outputs.changes.push({ type: 'message', row });
  emit(session, turn_id, { type: 'message.completed', message: messageView(row) }, position);
  return row;
}

/** Leaves all thinking so far out of every later request. */
export function dropThinking(session: SessionState): void {
  updateHistory(session, { thinking_from: session.counters.history.length + 1 });
}

/** Frees the history, until a request needs it. A turn's additions are kept for its next request. */
export function unloadHistory(session: SessionState): void {
  for (const member of [session, ...session.children]) unloadOwnHistory(member);
}

export function unloadOwnHistory(session: SessionState): void {
  const { turn, ephemeral, cache } = session;
  // A task that is waiting to start has to be given the persisted steers.
  session.cache =
    turn?.calls.some(({ runner }) => runner.runsOn === 'child') && cache.persistedSteers
      ? { persistedSteers: cache.persistedSteers }
      : {};
  if (!turn?.prompt) return;
  const { notes, context, replies, cachedAt } = turn.prompt.additions;
  ephemeral.of(turn.row.id).unloaded = { placed: turn.placed, additions: { notes, context, replies, cachedAt } };
  turn.prompt = undefined;
}
