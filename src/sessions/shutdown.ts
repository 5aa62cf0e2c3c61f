// What a server waits for when it shuts down.

import { successorOf } from '../agent/selectors.ts';
import type { Membership } from './membership.ts';
import type { Memory } from './memory.ts';
import type { Runtime } from './runtime.ts';

/** The part of the registry that a shutdown needs. */
interface Registry {
  readonly memory: Memory;
  readonly moving: ReadonlyMap<string, unknown>;
  handOver(id: string, cluster: Membership, to: string): Promise<void>;
}

const HAND_OVERS_AT_ONCE = 16;

/** Waits until no turn is running here. While another node takes them, each is handed over as soon as it can be. */
export async function waitForTurns(registry: Registry, runtime: Runtime, grace: AbortSignal): Promise<void> {
  const { hub, cluster, settings } = runtime;
  const isBusy = () => !grace.aborted && registry.memory.sessions.some((session) => session.isBusy);
  let hadSuccessor: boolean | undefined;
  const isDone = () => {
    const successor = successorOf(runtime);
    // Whether a turn may start its next step depends on this.
    if (hadSuccessor !== !!successor) for (const session of registry.memory.sessions) session.review();
    hadSuccessor = !!successor;
    if (successor) handOverSome(registry, runtime, grace.aborted);
    return !isBusy() && !(cluster && registry.moving.size > 0);
  };
  await hub.watchers.until(isDone, grace);
  // Handing over takes time of its own. What is left after that is taken as from a node that died.
  if (cluster) await hub.watchers.until(isDone, AbortSignal.timeout(settings.leaseMs));
}

function handOverSome(registry: Registry, runtime: Runtime, isGraceOver: boolean): void {
  const live = registry.memory.sessions.filter((session) => {
    return session.isClaimed && session.hasOpenWork && (isGraceOver || session.isBetweenSteps);
  });
  for (const ids of [live.map(({ id }) => id), registry.memory.parkedIds]) {
    for (const id of ids) {
      const successor = successorOf(runtime);
      if (!runtime.cluster || !successor || registry.moving.size >= HAND_OVERS_AT_ONCE) return;
      if (!registry.moving.has(id)) void registry.handOver(id, runtime.cluster, successor);
    }
  }
}
