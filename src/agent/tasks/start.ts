// A child is a session with one turn. It is at work for as long as its root's call of `task` runs, or the job made of that.
import { EMPTY_HISTORY, newCounters } from '../../db/new-rows.ts';
import type { SessionRows } from '../../db/schema.ts';
import { childId } from '../../ids.ts';
import { newMarkerKey } from '../../prompt/markers/marker.ts';
import { INTENTS } from '../../protocol/intents.ts';
import { textBlocks } from '../../protocol/text.ts';
import { shortened } from '../../providers/faults.ts';
import { now } from '../../time.ts';
import { emit, updateCounters } from '../outputs.ts';
import { choiceOf } from '../selectors.ts';
import { newSessionState, type SessionState, type TurnState } from '../state.ts';
import { relay } from '../steers/slot.ts';
import { addTurn, startTurn } from '../turns/queue.ts';
import { steersInForce } from './relays.ts';
import { childSettings } from './settings.ts';

const MAX_TITLE = 1000;

export function startChild(
  root: SessionState,
  turn: TurnState,
  call_id: string,
  task: { prompt: string; title?: string | undefined },
): void {
  const { id: turn_id, session_id, sender_id, input } = turn.row;
  updateCounters(root, { child_count: root.counters.child_count + 1 });
  const settings = childSettings(root.settings, {
    id: childId(session_id, root.counters.child_count),
    created_at: now(),
    marker_key: newMarkerKey(),
    title: task.title ? shortened(task.title, MAX_TITLE) : null,
    parent: { session_id, turn_id, call_id },
    ...choiceOf(root),
  });
  const child = addChild(root, { settings, counters: newCounters(settings, EMPTY_HISTORY) }, true);
  const [, system] = root.ephemeral.additionsOf(turn_id);
  const own = addTurn(child, {
    content: textBlocks([task.prompt]),
    sender_id,
    platform: input?.platform ?? null,
    has_additions: !!system,
  });
  if (system) child.ephemeral.of(own.row.id).system = system;
  startTurn(child, own);
  emit(root, turn_id, { type: 'task.started', call_id, child_id: settings.id });
  // A `stop` that was persisted was for its own turn alone.
  for (const { steer, words } of steersInForce(root)) if (!INTENTS[steer.intent].isLast) relay(child, steer, words);
}

export function addChild(root: SessionState, rows: SessionRows, isNew: boolean): SessionState {
  const state = newSessionState(root.server, rows, root.ephemeral, root);
  root.children.add(state);
  root.outputs.children.push({ state, rows, isNew });
  return state;
}
