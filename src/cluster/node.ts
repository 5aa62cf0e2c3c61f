import { randomBytes } from 'node:crypto';
import type { RequestListener } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import type { AccessTokens } from '../auth/access-tokens.ts';
import type { Settings } from '../config.ts';
import { claimSession, type NodeRow, otherNodes } from '../db/postgres/ownership.ts';
import { removeOldReceipts } from '../db/postgres/receipts.ts';
import { PostgresStore } from '../db/postgres/store.ts';
import type { SessionRows } from '../db/schema.ts';
import { newId } from '../ids.ts';
import type { Logger } from '../log.ts';
import type { Event } from '../protocol/events.ts';
import type { InFlight } from '../routes/transport/in-flight.ts';
import type { Hub } from '../sessions/events/hub.ts';
import { Elsewhere, type HandOver, type Membership } from '../sessions/membership.ts';
import type { SessionNode } from '../sessions/node.ts';
import type { LocalSessions } from '../sessions/service.ts';
import { Forwarder } from './forward.ts';
import { checkWithPeers, ownUrl, seesFile } from './join.ts';
import { Lease } from './lease.ts';
import { Orphans } from './orphans.ts';
import { Peers } from './peers.ts';
import { type RpcMethods, secretOf } from './protocol.ts';
import { serveRpc } from './serve.ts';

const RENEWALS_PER_LEASE = 4;
/** After a renewal has failed, the next comes sooner, so that the lease outlasts as long an outage as it can. */
const RETRIES_PER_LEASE = 16;
const RETRY_MS = 100;

/** A start waits this long for the sessions that were left open. Any others are taken up while it serves. */
const START_WAIT_MS = 1000;

interface Options {
  settings: Settings;
  url: string;
  token: string;
  log: Logger;
  onCommitFailure(): void;
}

/** The rest of the server, which is made with this node's store and so comes later. */
interface Parts extends LocalSessions {
  hub: Hub;
  tokens: AccessTokens;
}

/** This server as one node among several on a PostgreSQL database. */
export class Node implements Membership {
  readonly node = newId('node');
  readonly store: PostgresStore;
  readonly #options: Options;
  readonly #row: NodeRow = { id: this.node, url: '', salt: randomBytes(32).toString('base64url'), takes_work: false };
  readonly #lease: Lease;
  readonly #peers: Peers;
  #parts!: Parts;
  #orphans!: Orphans;
  #forwarder: Forwarder | undefined;
  #hasJoined = false;
  #hasLeft = false;
  /** The latest renewal. Renewals go one after another, so that an older list of nodes never replaces a newer. */
  #renewal: Promise<unknown> = Promise.resolve();
  #timer: NodeJS.Timeout | undefined;

  constructor(options: Options) {
    const { url, token, log, settings } = options;
    const { leaseMs, databaseConnections: connections } = settings;
    this.#options = options;
    this.store = new PostgresStore({ ...options, connections, leaseMs, isLeased: () => this.isLeased });
    this.#lease = new Lease(url, leaseMs, log, () => this.#stopWork());
    this.#peers = new Peers({
      token,
      settings,
      log,
      onEvent: (event) => this.#relay(event),
      onGap: () => this.#dropCopies(),
    });
  }

  get isLeased(): boolean {
    return this.#hasJoined && this.#lease.isHeld;
  }

  get unreachableNodes(): number {
    return this.#peers.unreachable;
  }

  async isAlive(node: string): Promise<boolean> {
    const others = await this.store.guard('isAlive', () => otherNodes(this.store.db, this.node));
    return others.some(({ id }) => id === node);
  }

  successor(): string | undefined {
    return this.#peers.successor()?.id;
  }

  async claim(id: string, epoch: number | undefined): Promise<SessionRows | undefined> {
    const { store, node } = this;
    const claimed = await store.once('claim', (receipt) => claimSession(store.db, id, node, receipt, epoch));
    // If the answer to a claim was lost, the session is this node's already.
    const rows = claimed ?? (await store.read.session(id));
    if (rows && rows.counters.node !== node) throw new Elsewhere(rows.counters.node ?? undefined);
    this.#peers.forgetNodeOf(id);
    return rows;
  }

  exclusively<Result>(key: string, work: () => Promise<Result>): Promise<Result> {
    return this.store.exclusively(key, work);
  }

  async handOver(to: string, handOver: HandOver): Promise<void> {
    const [peer, { settings, log }] = [this.#peers.get(to), this.#options];
    if (!peer) throw new Elsewhere();
    try {
      await peer.rpc('takeOver', [handOver], AbortSignal.timeout(Math.ceil(settings.leaseMs / 3)));
    } catch (error) {
      peer.failedAt = performance.now();
      log.warn({ session_id: handOver.id, node: to }, 'a node did not take a session');
      await sleep(RETRY_MS);
      throw error;
    }
  }

  /** Returns a `SessionNode` that forwards each request to its session's node. */
  attach(parts: Parts): SessionNode {
    this.#parts = parts;
    this.#orphans = new Orphans(this.store, parts.registry, this.node);
    const { leaseMs } = this.#options.settings;
    this.#forwarder = new Forwarder({ ...parts, peers: this.#peers, leaseMs });
    return this.#forwarder;
  }

  /** Puts the other nodes' RPCs in front of the API. */
  listener(api: RequestListener, inFlight: InFlight): RequestListener {
    const { local, registry, hub } = this.#parts;
    const { settings, token, log } = this.#options;
    const methods: RpcMethods = {
      send: local.send.bind(local),
      delete: local.delete.bind(local),
      steer: local.steer.bind(local),
      steers: local.steers.bind(local),
      job: local.job.bind(local),
      call: local.call.bind(local),
      connect: local.connect.bind(local),
      follow: local.follow.bind(local),
      turnEndedOrWaiting: local.turnEndedOrWaiting.bind(local),
      steerSettled: local.steerSettled.bind(local),
      rewindEnded: local.rewindEnded.bind(local),
      events: async () => hub.follow('nodes'),
      takeOver: (handOver) => registry.takeOver(handOver),
      refresh: async () => void (await this.#refresh()),
      ping: async () => undefined,
      check: async (caller, file) => {
        await this.#refresh();
        const peer = this.#peers.get(caller);
        return { seesFile: await seesFile(settings, file), reachesCaller: !peer || (await this.#peers.followed(peer)) };
      },
    };
    return serveRpc(
      { node: this.node, secret: secretOf(token, this.#row.salt), methods, settings, inFlight, log },
      api,
    );
  }

  async join(listening: string): Promise<void> {
    const { settings, log } = this.#options;
    this.#row.url = ownUrl(settings, listening);
    if (!(await this.#renew())) throw new Error('Cannot take a lease in the PostgreSQL database. The log says why.');
    this.#timer = setTimeout(() => this.#tick(), settings.leaseMs / RENEWALS_PER_LEASE).unref();
    await checkWithPeers(this.#row, this.#peers.all, settings);
    this.#hasJoined = true;
    await this.#setTakesWork(true);
    await this.store.guard('receipts', () => removeOldReceipts(this.store.db)).catch(() => undefined);
    log.info({ node: this.node, url: this.#row.url, peers: this.#peers.all.length }, 'joined');
    await Promise.race([this.#adoptOrphans(), sleep(START_WAIT_MS, undefined, { ref: false })]);
  }

  /** Has every other node look at the database now. One that does not answer will at its next renewal. */
  async tellPeers(): Promise<void> {
    const signal = AbortSignal.timeout(Math.ceil(this.#options.settings.leaseMs / RENEWALS_PER_LEASE));
    const reachable = this.#peers.all.filter(({ isFollowed }) => isFollowed);
    await Promise.allSettled(reachable.map((peer) => peer.rpc('refresh', [], signal)));
  }

  /** The first step of a shutdown. The node still answers, and hands its sessions over. */
  stopTakingWork(): void {
    void this.#setTakesWork(false);
  }

  async leave(): Promise<void> {
    this.#hasLeft = true;
    clearTimeout(this.#timer);
    await this.#renewal;
    await this.#lease.giveUp(this.node);
    await this.tellPeers();
    // Last, because requests still come in while the steps above wait, and this starts the time that they have left.
    this.#forwarder?.close();
  }

  async close(): Promise<void> {
    if (!this.#hasLeft) await this.leave();
    this.#peers.update([]);
    await this.store.close();
  }

  async #setTakesWork(takesWork: boolean): Promise<void> {
    if (this.#row.takes_work === takesWork) return;
    this.#row.takes_work = takesWork;
    await this.#renew();
    await this.tellPeers();
  }

  async #tick(): Promise<void> {
    const start = performance.now();
    const isRenewed = await this.#refresh();
    if (this.#hasLeft) return;
    if (isRenewed) this.#peers.checkLinks();
    const perLease = !isRenewed && this.#lease.isHeld ? RETRIES_PER_LEASE : RENEWALS_PER_LEASE;
    const due = start + this.#options.settings.leaseMs / perLease;
    this.#timer = setTimeout(() => this.#tick(), Math.max(0, due - performance.now())).unref();
  }

  /** Returns false if the node has not joined, or could not renew its lease. */
  async #refresh(): Promise<boolean> {
    if (!(await this.#renew()) || !this.isLeased) return false;
    void this.#adoptOrphans();
    this.#parts.tokens.recheck().catch(() => undefined);
    return true;
  }

  /** Renews the lease and the list of peers, and returns whether that worked. */
  #renew(): Promise<boolean> {
    const renewal = this.#renewal.then(async () => {
      if (this.#hasLeft) return false;
      const rows = await this.#lease.renew(this.#row);
      if (rows) this.#peers.update(rows);
      else this.store.db.$client.reconnect();
      this.#parts.hub.watchers.wake();
      return rows !== undefined;
    });
    this.#renewal = renewal;
    return renewal;
  }

  async #adoptOrphans(): Promise<void> {
    if (this.#row.takes_work) await this.#orphans.adopt(() => this.#row.takes_work);
  }

  #stopWork(): void {
    for (const session of this.#parts.registry.memory.sessions) if (session.isClaimed) session.loseStore();
  }

  #relay(event: Event): void {
    const { hub, registry } = this.#parts;
    hub.relay(event);
    if (event.type === 'steer.forgotten') registry.memory.peek(event.session_id)?.events.tell(event);
    if ('session' in event)
      void registry.outdate(event.session_id, event.type === 'session.deleted' ? event : undefined);
  }

  #dropCopies(): void {
    const { hub, registry } = this.#parts;
    for (const { id } of registry.memory.sessions) void registry.outdate(id);
    hub.watchers.wake();
  }
}
