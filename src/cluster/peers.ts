import type { Settings } from '../config.ts';
import type { LeasedNode } from '../db/postgres/ownership.ts';
import type { Logger } from '../log.ts';
import type { Event } from '../protocol/events.ts';
import type { Feed } from '../protocol/frame.ts';
import { Peer } from './peer.ts';

interface Options {
  token: string;
  settings: Settings;
  log: Logger;
  onEvent(event: Event): void;
  /** A node's events have begun to arrive or have stopped, so some may have been missed. */
  onGap(): void;
}

/** The other living nodes. This node follows the server-wide events of each, which also say where sessions run. */
export class Peers {
  readonly #options: Options;
  readonly #byId = new Map<string, Peer>();
  readonly #following = new Map<Peer, Promise<void>>();
  readonly #pinging = new Set<Peer>();
  /** The node of each session, as a hint that saves asking the database. */
  readonly #nodes = new Map<string, Peer>();

  constructor(options: Options) {
    this.#options = options;
  }

  get all(): Peer[] {
    return [...this.#byId.values()];
  }

  get unreachable(): number {
    return this.all.filter(({ isUnreachable }) => isUnreachable).length;
  }

  get(id: string | undefined): Peer | undefined {
    return this.#byId.get(id ?? '');
  }

  nodeOf(sessionId: string): Peer | undefined {
    return this.#nodes.get(sessionId);
  }

  /** The session is this node's now. */
  forgetNodeOf(sessionId: string): void {
    this.#nodes.delete(sessionId);
  }

  /** Returns any node that takes work. A node that has just failed to is tried only if there is no other. */
  successor(): Peer | undefined {
    const able = this.all.filter(({ row, isFollowed }) => row.takes_work && isFollowed);
    const sound = able.filter(({ failedAt }) => performance.now() - failedAt > this.#options.settings.leaseMs);
    const best = sound.length > 0 ? sound : able;
    return best[Math.floor(Math.random() * best.length)];
  }

  update(rows: LeasedNode[]): void {
    for (const peer of this.all) {
      if (rows.some(({ id }) => id === peer.id)) continue;
      this.#byId.delete(peer.id);
      this.#forgetSessionsOf(peer);
      peer.close(this.#options.settings.leaseMs / 8);
    }
    for (const row of rows) {
      const peer = this.get(row.id) ?? new Peer(row, this.#options.token, this.#options.settings);
      this.#byId.set(peer.id, peer);
      peer.row = row;
      if (!this.#following.has(peer)) this.#following.set(peer, this.#follow(peer));
    }
  }

  /** Pings the other nodes, since a broken link would otherwise show only as requests that wait and fail. */
  checkLinks(): void {
    for (const peer of this.all) if (!this.#pinging.has(peer)) void this.#checkLink(peer);
  }

  /** Resolves once a node's events arrive, or it is known that they do not. */
  async followed(peer: Peer): Promise<boolean> {
    await this.#following.get(peer);
    return peer.isFollowed;
  }

  async #checkLink(peer: Peer): Promise<void> {
    const { settings, log } = this.#options;
    this.#pinging.add(peer);
    const error = await peer.ping(Math.ceil(settings.leaseMs / 2));
    this.#pinging.delete(peer);
    const [isUnreachable, hasLeft] = [error !== undefined, !this.#byId.has(peer.id)];
    if (hasLeft || isUnreachable === peer.isUnreachable) return;
    peer.isUnreachable = isUnreachable;
    const fields = { node: peer.id, url: peer.row.url, error };
    if (isUnreachable) log.warn(fields, 'a node cannot be reached');
    else log.info(fields, 'a node can be reached again');
  }

  /** A feed that fails or ends is opened again at the next update. */
  async #follow(peer: Peer): Promise<void> {
    const feed = await peer.rpc('events', []).catch(() => undefined);
    if (!feed) return void this.#following.delete(peer);
    peer.isFollowed = true;
    this.#options.onGap();
    const unwatch = feed.watch(() => {
      this.#readAll(peer, feed);
      if (!feed.done || !peer.isFollowed) return;
      unwatch();
      peer.isFollowed = false;
      this.#following.delete(peer);
      this.#forgetSessionsOf(peer);
      this.#options.onGap();
    });
  }

  #readAll(peer: Peer, feed: Feed): void {
    for (let frames = feed.read(); Array.isArray(frames) && frames.length > 0; frames = feed.read()) {
      for (const { event } of frames) {
        if (event.type === 'session.updated' && event.session.node) this.#nodes.set(event.session_id, peer);
        else if ('session' in event && this.nodeOf(event.session_id) === peer) this.#nodes.delete(event.session_id);
        this.#options.onEvent(event);
      }
    }
  }

  #forgetSessionsOf(peer: Peer): void {
    for (const [id, node] of this.#nodes) if (node === peer) this.#nodes.delete(id);
  }
}
