import { randomUUID } from 'node:crypto';
import { addAbortListener, setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { isUnavailable, Refusal } from '../protocol/errors.ts';
import { Frame, type SessionFeed } from '../protocol/frame.ts';
import type { ListQuery } from '../protocol/queries.ts';
import { FLUSH_MS } from '../routes/transport/connection.ts';
import { Elsewhere } from '../sessions/membership.ts';
import type { Following, SessionNode } from '../sessions/node.ts';
import type { Changed, Command, LocalSessions, RequestKey } from '../sessions/service.ts';
import { inSeconds, now } from '../time.ts';
import { FailOverFeed } from './fail-over-feed.ts';
import { NoAnswer, type Peer } from './peer.ts';
import type { Peers } from './peers.ts';

/** Nodes that are asked one after the other, before a pause. */
const MAX_HOPS = 3;
const PAUSE_MS = 50;
const WAIT_RETRY_MS = 500;
const KEY_SECONDS = 3 * 3600;

interface Parts extends LocalSessions {
  peers: Peers;
  leaseMs: number;
}

/** Takes each request to the node that runs its session, which may be this one. */
export class Forwarder implements SessionNode {
  readonly #parts: Parts;
  readonly #closing = new AbortController();
  /** No request is held past this, so that its refusal is sent before the node's connections are cut. */
  #lastDeadline = Number.POSITIVE_INFINITY;

  constructor(parts: Parts) {
    this.#parts = parts;
    setMaxListeners(0, this.#closing.signal);
  }

  /** Answers waits and ends streams, so that their clients go to another node. */
  close(): void {
    this.#closing.abort();
    this.#lastDeadline = performance.now() + FLUSH_MS / 2;
  }

  /** A command that goes to another node is given a key if it has none, so that it can be sent again if that node dies. */
  async send(id: string, command: Command, given: RequestKey | undefined): Promise<Changed> {
    let key = given;
    const changed = await this.#route(id, (peer) => {
      if (key || !peer) return this.#invoke(peer, 'send', [id, command, key]);
      key = { key: randomUUID(), body: '', expires_at: inSeconds(KEY_SECONDS) };
      return this.#invoke(peer, 'send', [id, command, { ...key, isNew: true }]);
    });
    return given ? changed : { ...changed, replayed: false };
  }

  /** A delete is not sent again, since the answer would then be that there is no such session. */
  delete(id: string) {
    return this.#route(id, (peer) =>
      this.#invoke(peer, 'delete', [id]).catch((error) => {
        throw error instanceof NoAnswer ? new Refusal('unavailable', error.message) : error;
      }),
    );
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

  call(id: string, callId: string) {
    return this.#ask('call', [id, callId]);
  }

  connect(id: string, port: number) {
    return this.#route(id, (peer) => (peer ?? this.#parts.local).connect(id, port));
  }

  turnEndedOrWaiting(id: string, turnId: string, signal: AbortSignal) {
    return this.#wait('turnEndedOrWaiting', [id, turnId], signal);
  }

  steerSettled(id: string, steerId: string, signal: AbortSignal) {
    return this.#wait('steerSettled', [id, steerId], signal);
  }

  rewindEnded(id: string, rewindId: string, signal: AbortSignal) {
    return this.#wait('rewindEnded', [id, rewindId], signal);
  }

  async follow(id: string, following: Following): Promise<SessionFeed> {
    return new FailOverFeed(await this.#ask('follow', [id, following]), this.#closing.signal, async (after) => {
      const feed = await this.#ask('follow', [id, { ...following, after }]);
      // A `session.updated` is not stored, so one that came between the two feeds has to be made up for.
      const session = following.turnId ? undefined : await this.#parts.read.session(id).catch(() => undefined);
      const event = session && ({ type: 'session.updated', session_id: id, created_at: now(), session } as const);
      return { feed, missed: event ? [new Frame(event)] : [] };
    });
  }

  /** The work has been accepted, so a wait outlasts any change of node. */
  async #wait(
    name: 'turnEndedOrWaiting' | 'steerSettled' | 'rewindEnded',
    values: [string, string],
    wanted: AbortSignal,
  ) {
    const waiting = new AbortController();
    const { signal } = waiting;
    const listeners = [wanted, this.#closing.signal].map((end) => addAbortListener(end, () => waiting.abort()));
    try {
      while (!signal.aborted) {
        const isMet = await this.#ask(name, values, signal).catch((error) => {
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

  #ask<Name extends keyof SessionNode>(name: Name, values: [id: string, ...unknown[]], signal?: AbortSignal) {
    return this.#route(values[0], (peer) => this.#invoke(peer, name, values, signal), signal);
  }

  /** With no peer, the method is this node's own. */
  #invoke<Name extends keyof SessionNode>(peer: Peer | undefined, name: Name, values: unknown[], signal?: AbortSignal) {
    const { local } = this.#parts;
    const called = peer ? peer.rpc(name, values, signal) : Reflect.apply(local[name], local, [...values, signal]);
    return called as Promise<Awaited<ReturnType<SessionNode[Name]>>>;
  }

  /** While the session's node is dead or changing, a request is held for as long as a fail-over takes. */
  async #route<Result>(id: string, call: (peer: Peer | undefined) => Promise<Result>, signal?: AbortSignal) {
    const { peers, leaseMs } = this.#parts;
    const deadline = performance.now() + 2 * leaseMs;
    let peer = peers.nodeOf(id);
    for (let hops = 1; ; hops++) {
      try {
        return await call(peer);
      } catch (error) {
        const msLeft = Math.min(deadline, this.#lastDeadline) - performance.now();
        const isOver = signal?.aborted || msLeft <= 0;
        if (isOver || !(error instanceof Elsewhere || error instanceof NoAnswer)) throw error;
        peer = error instanceof Elsewhere ? peers.get(error.node) : undefined;
        if (hops % MAX_HOPS === 0) await sleep(Math.min((hops / MAX_HOPS) * PAUSE_MS, leaseMs / 16, msLeft));
      }
    }
  }
}
