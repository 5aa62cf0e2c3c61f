// What a session and its children hold in memory, of the things that can be large.
import { allBytes, sizeOfAll } from '../content/size.ts';
import { promptIsUnchecked } from '../db/views.ts';
import { unloadOwnHistory } from './model/history.ts';
import type { SessionState } from './state.ts';

/** In bytes. `loaded` is a copy of what the store has, and `held` has to stay until a turn goes on. */
export interface Footprint {
  loaded: number;
  held: number;
}

export function footprintOf(root: SessionState): Footprint {
  const footprint = { loaded: 0, held: root.ephemeral.bytes };
  for (const { cache, counters, turn, queue } of [root, ...root.children]) {
    const turns = turn ? [turn, ...queue] : queue;
    const steers = [...(turn?.steers.values() ?? [])];
    // Words are counted as ephemeral text from their commit on.
    const known = turn && root.ephemeral.turns.get(turn.row.id)?.steerWords;
    const words = steers.map(({ id, content }) => content ?? (known?.has(id) ? [] : (turn?.words.get(id) ?? [])));
    footprint.held += allBytes(sizeOfAll([...turns.map(({ row }) => row.input?.content ?? []), ...words]));
    footprint.loaded += cache.window ? counters.history.bytes : 0;
    // Persisted steers are kept without a window only where a task is about to need them.
    const persisted = cache.persistedSteers?.flatMap(({ id, content }) =>
      content && !turn?.steers.has(id) ? [content] : [],
    );
    footprint[cache.window ? 'loaded' : 'held'] += allBytes(sizeOfAll(persisted ?? []));
  }
  return footprint;
}

/** Frees each history that no request is being made from. */
export function unloadIfWaiting(root: SessionState): void {
  for (const member of [root, ...root.children])
    if (!member.turn?.activity || promptIsUnchecked(member.turn.row)) unloadOwnHistory(member);
}
