// Keeps the cached copy of a session's persisted steers as the store would give them.
import type { SteerRow } from '../../db/schema.ts';
import { promptIsUnchecked } from '../../db/views.ts';
import { endActivity } from '../outputs.ts';
import type { SessionState } from '../state.ts';

/** A persisted steer has been delivered or promoted. */
export function addPersisted(session: SessionState, steer: SteerRow): void {
  const cached = session.cache.persistedSteers;
  const index = cached?.findLastIndex(({ position }) => position < steer.position) ?? -1;
  replacePersisted(session, cached?.toSpliced(index + 1, 0, steer));
}

/** A turn's prompt has entered the history, and with it any steers that it was made of. */
export function anchorPersisted({ cache }: SessionState, turnId: string, anchor: number): void {
  cache.persistedSteers &&= cache.persistedSteers.map((steer) =>
    steer.promoted_turn_id === turnId ? { ...steer, anchor } : steer,
  );
}

/** Without `steers`, the copy is read again when needed. A load that is under way has the old ones, so it starts again. */
export function replacePersisted(session: SessionState, steers?: SteerRow[]): void {
  session.cache.persistedSteers = steers;
  const { turn } = session;
  if (turn && !turn.prompt && !promptIsUnchecked(turn.row)) endActivity(session, turn);
}
