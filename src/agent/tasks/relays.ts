// How a root keeps track of its steers' relays to its children.
import type { SteerRow } from '../../db/schema.ts';
import { inOrderMade } from '../../ids.ts';
import type { InputBlock } from '../../protocol/content.ts';
import { emit } from '../outputs.ts';
import { wordsOf } from '../selectors.ts';
import type { SessionState } from '../state.ts';

/** A root's persisted steers and those of its turn, oldest first, with the words of each. */
export function steersInForce({ turn, cache }: SessionState): { steer: SteerRow; words: InputBlock[] }[] {
  if (!turn) return [];
  const earlier = (cache.persistedSteers ?? []).filter(({ id, anchor }) => anchor !== null && !turn.steers.has(id));
  return [...earlier, ...turn.steers.values()].flatMap((steer) => {
    // After a restart, only the history has the words of an unpersisted steer that became a message.
    const words = wordsOf(turn, steer) ?? (steer.via === 'message' && turn.placed.get(steer.id)?.content);
    const isInForce = steer.status !== 'dropped' && (steer.status !== 'promoted' || steer.persist);
    return words && isInForce ? { steer, words } : [];
  });
}

/** The pending relays of a root's steer, each with its child. */
export const pendingRelays = ({ children }: SessionState, steerId: string) =>
  [...children].flatMap((child) =>
    [...(child.turn?.steers.values() ?? [])].flatMap(({ id, relay_of, status }) =>
      relay_of === steerId && status === 'pending' ? { child, id } : [],
    ),
  );

/** Puts a relay's new status on the receipt of the root's steer. */
export function reportRelay({ root }: SessionState, { session_id, relay_of: steer_id, status }: SteerRow): void {
  if (!root?.turn || !steer_id) return;
  const known = root.turn.relays.get(steer_id) ?? [];
  if (known.some((each) => each.session_id === session_id && each.status === status)) return;
  const relay = { session_id, status };
  const all = [...known.filter((each) => each.session_id !== session_id), relay];
  root.turn.relays.set(
    steer_id,
    all.sort((a, b) => inOrderMade(a.session_id, b.session_id)),
  );
  if (status !== 'sending') emit(root, root.turn.row.id, { type: 'relay.updated', steer_id, relay });
}
