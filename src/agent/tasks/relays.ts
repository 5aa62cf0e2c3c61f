// How a root keeps track of its steers' relays to its children.
import type { SteerRow } from '../../db/schema.ts';
import { inOrderMade } from '../../ids.ts';
import { emit } from '../outputs.ts';
import type { SessionState } from '../state.ts';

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
