import { randomUUID } from 'node:crypto';
import { addAbortListener, setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Changed, Command, RequestKey, Sessions } from '../agent/agent.ts';
import { Elsewhere } from '../agent/membership.ts';
import type { Following, Owner } from '../agent/owner.ts';
import { isUnavailable } from '../protocol/errors.ts';
import { Frame, type SessionFeed } from '../protocol/frame.ts';
import type { ListQuery } from '../protocol/queries.ts';
import { inSeconds, now } from '../time.ts';
import { NoAnswer } from './peer.ts';
import type { Peers } from './peers.ts';
import { RoamingFeed } from './roaming-feed.ts';

/** Nodes that are asked one after the other, before a pause. */
const MAX_HOPS = 3;
const PAUSE_MS = 50;
const WAIT_RETRY_MS = 500;
const KEY_SECONDS = 3 * 3600;

type Result<Name extends keyof Owner> = Awaited<ReturnType<Owner[Name]>>;

interface Parts extends Sessions {
  peers: Peers;
  leaseMs: number;
}

/** Takes each call to the node that owns its session, which may be this one. */
export class Forwarder implements Owner {
  readonly #parts: Parts;
  readonly #closing = new AbortController();

  constructor(parts: Parts) {
    this.#parts = parts;
    setMaxListeners(0, this.#closing.signal);
  }

  /** Answers waits and ends streams, so that their clients go to another node. */
  close(): void {
    this.#closing.abort();
  }

  /** A command for another node is given a key if it has none, so that it can be sent again if that node dies. */
  async send(id: string, command: Command, given: RequestKey | undefined): Promise<Changed> {
    if (given || !this.#parts.peers.ownerOf(id))
      return this.#ask('send', [id, command, given], { isRepeatable: !!given });
    const key = { key: randomUUID(), body: '', expires_at: inSeconds(KEY_SECONDS) };
    const changed = await this.#ask('send', [id, command, { ...key, isNew: true }], { isRepeatable: false }).catch(
      (error) => {
        if (error instanceof NoAnswer) return this.#ask('send', [id, command, key]);
        throw error;
      },
    );
    return { ...changed, replayed: false };
  }

  delete(id: string) {
    return this.#ask('delete', [id], { isRepeatable: false });
  }

  steer(id: string, steerId: string) {
    return this.#ask('steer', [id, steerId]);
  }

  steers(id: string, list: ListQuery) {
    return this.#ask('steers', [id, list]);
  }

  job(id: string, jobId: string) {
    return this.#ask('job', [id, jobId]);
  }

  turnEndedOrWaiting(id: string, turnId: string, signal: AbortSignal) {
    return this.#wait('turnEndedOrWaiting', [id, turnId], signal);
  }

  steerSettled(id: string, steerId: string, signal: AbortSignal) {
    return this.#wait('steerSettled', [id, steerId], signal);
  }

  async follow(id: string, following: Following): Promise<SessionFeed> {
    return new RoamingFeed(await this.#ask('follow', [id, following]), this.#closing.signal, async (after) => {
      const feed = await this.#ask('follow', [id, { ...following, after }]);
      // A `session.updated` is not stored, so one that came between the two feeds has to be made up for.
      const session = following.turnId ? undefined : await this.#parts.read.session(id).catch(() => undefined);
      const event = session && ({ type: 'session.updated', session_id: id, created_at: now(), session } as const);
      return { feed, news: event ? [new Frame(event)] : [] };
    });
  }

  /** The work has been accepted, so a wait outlasts any change of owner. */
  async #wait(name: 'turnEndedOrWaiting' | 'steerSettled', values: [string, string], wanted: AbortSignal) {
    const waiting = new AbortController();
    const { signal } = waiting;
    const listeners = [wanted, this.#closing.signal].map((end) => addAbortListener(end, () => waiting.abort()));
    try {
      while (!signal.aborted) {
        const isMet = await this.#ask(name, values, { signal }).catch((error) => {
          if (!isUnavailable(error)) throw error;
        });
        if (isMet) return true;
        await sleep(WAIT_RETRY_MS, undefined, { signal }).catch(() => undefined);
      }
      return false;
    } finally {
      for (const listener of listeners) listener[Symbol.dispose]();
    }
  }

  /** While the owner is dead or changing, a call is held for as long as a fail-over takes. */
  async #ask<Name extends keyof Owner>(
    name: Name,
    values: [id: string, ...unknown[]],
    { isRepeatable = true, signal }: { isRepeatable?: boolean; signal?: AbortSignal } = {},
  ): Promise<Result<Name>> {
    const { local, peers, leaseMs, registry } = this.#parts;
    const deadline = performance.now() + 2 * leaseMs;
    let peer = peers.ownerOf(values[0]);
    for (let hops = 1; ; hops++) {
      try {
        const asked = peer ? peer.call(name, values, signal) : Reflect.apply(local[name], local, [...values, signal]);
        return (await asked) as Result<Name>;
      } catch (error) {
        const mayRetry = error instanceof Elsewhere || (error instanceof NoAnswer && isRepeatable);
        const isPauseDue = hops % MAX_HOPS === 0;
        if (!mayRetry || signal?.aborted || performance.now() > deadline || (isPauseDue && registry.memory.closed))
          throw error;
        peer = error instanceof Elsewhere ? peers.get(error.node) : undefined;
        if (isPauseDue) await sleep(Math.min((hops * PAUSE_MS) / MAX_HOPS, leaseMs / 16));
      }
    }
  }
}
