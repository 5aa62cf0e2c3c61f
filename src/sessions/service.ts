import type { Changed, Command, RequestKey } from '../agent/inputs/command-types.ts';
import { refuseIfShuttingDown, shuttingDown } from '../agent/selectors.ts';
import type { SessionRows } from '../db/schema.ts';
import type { LeftOpen } from '../db/sqlite/open-work.ts';
import type { Change } from '../db/writes.ts';
import { Refusal } from '../protocol/errors.ts';
import type { CreateSession, ForkSession } from '../protocol/sessions.ts';
import { admitFork, copyIntoFork } from './admission/fork.ts';
import { admitSettings, discardWorkspace, prepareSession } from './admission/new-session.ts';
import { Changes } from './changes.ts';
import { Erasures } from './erasures.ts';
import { Idempotency } from './idempotency.ts';
import { LocalNode, type SessionNode } from './node.ts';
import { Owners } from './owners.ts';
import { Previews } from './previews.ts';
import { Queries } from './queries.ts';
import { Registry } from './registry.ts';
import { Removals } from './removals.ts';
import type { Runtime } from './runtime.ts';

export type { Changed, Command, RequestKey };

/** This server's own sessions. */
export interface LocalSessions {
  local: SessionNode;
  registry: Registry;
  read: Queries;
}

/** All that routes may ask of sessions. A change resolves once it is committed. */
export class SessionService {
  readonly read: Queries;
  readonly changes: Changes;
  readonly node: SessionNode;
  readonly previews: Previews;
  readonly owners: Owners;
  readonly erasures: Erasures;
  readonly #runtime: Runtime;
  readonly #registry: Registry;
  readonly #keys: Idempotency;
  readonly #removals: Removals;

  /** `share` lets other nodes reach this one's sessions, and returns a `SessionNode` that reaches theirs too. */
  constructor(runtime: Runtime, share?: (sessions: LocalSessions) => SessionNode) {
    this.#runtime = runtime;
    this.#registry = new Registry(runtime);
    this.#keys = new Idempotency(runtime.store);
    this.#removals = new Removals(runtime);
    this.read = new Queries(runtime, this.#registry);
    this.changes = new Changes(runtime);
    this.previews = new Previews(runtime, this.read, this.#keys);
    this.owners = new Owners(runtime);
    const local = new LocalNode(runtime, this.#registry, this.read, this.#keys, this.#removals, this.owners);
    this.node = share?.({ local, registry: this.#registry, read: this.read }) ?? local;
    const { owners, node } = this;
    this.erasures = new Erasures(runtime, { owners, node, registry: this.#registry, removals: this.#removals });
  }

  get nodeId(): string | null {
    return this.#runtime.cluster?.node ?? null;
  }

  get liveSessions(): number {
    return this.#registry.memory.sessions.length;
  }

  get unrecoverableSessions(): number {
    return this.#registry.unrecoverable.size;
  }

  get runningJobs(): number {
    const all = this.#registry.memory.sessions.flatMap((session) => [session, ...session.children.values()]);
    return all.reduce((sum, { runningJobs }) => sum + runningJobs.length, 0);
  }

  /** Claims the sessions in which the last server left work. Sessions that only wait do not delay the start. */
  async recover({ waiting, others }: LeftOpen): Promise<void> {
    const recover = (id: string) => this.#registry.use(id, async ({ claim }) => (await claim()).journal.tryCommitted());
    // The registry has logged a session that fails, and has set it apart.
    await Promise.allSettled(others.map(recover));
    void this.#registry.claimOneByOne(waiting);
  }

  /** Begins to remove expired sessions, and what crashes leave of deletes, erasures and forks. */
  sweep(): void {
    void this.#removals.sweep();
    void this.erasures.sweep();
  }

  /** Lets running turns go on until they end, are handed over or `grace` aborts, and then lets plugins hear of it. */
  async close(grace: AbortSignal): Promise<void> {
    this.erasures.close();
    await this.#registry.close(grace);
    await this.#removals.close(grace);
    await this.#runtime.plugins.notified();
  }

  create(fields: CreateSession, key?: RequestKey): Promise<Changed> {
    return this.#keys.once(key, async () => {
      refuseIfShuttingDown(this.#runtime);
      const rows = await prepareSession(this.#runtime, fields);
      return this.#add(rows, [], key).catch(async (error) => {
        // A commit that fails on its way back has taken effect.
        if (!(await this.read.exists(rows.settings.id))) await discardWorkspace(this.#runtime, rows.settings);
        throw error;
      });
    });
  }

  /** Refuses settings that `create` would. */
  async check(fields: CreateSession): Promise<void> {
    await admitSettings(this.#runtime, fields);
  }

  fork(id: string, fields: ForkSession, key?: RequestKey): Promise<Changed> {
    return this.#keys.once(key, async () => {
      refuseIfShuttingDown(this.#runtime);
      const fork = await admitFork(this.#runtime, id, fields);
      await this.owners.refuseIfFull(fork.source.owner);
      const forkId = fork.rows.settings.id;
      return this.#removals.guardFork(forkId, async () => {
        await copyIntoFork(this.#runtime, fork);
        return this.#add(fork.rows, [{ type: 'finish_fork', id: forkId }], key);
      });
    });
  }

  /** Tells a load balancer to send its requests elsewhere. */
  refuseIfUnhealthy(): void {
    const { isShuttingDown, cluster } = this.#runtime;
    if (isShuttingDown) throw shuttingDown();
    if (cluster?.isLeased === false) throw new Refusal('unavailable', 'This node cannot reach its database.');
  }

  /** Whoever can instruct a session that has bash and no sandbox has the server's OS user. */
  refuseIfBareShell({ tools }: Pick<CreateSession, 'tools'>): void {
    const { toolbox, settings } = this.#runtime;
    if (!toolbox.givesBareShell({ tools: tools ?? toolbox.names }) || settings.sandbox === 'off') return;
    throw new Refusal(
      'sandbox_required',
      "This session has bash and no sandbox, so any scope beyond read would hand over the server's OS user. " +
        "Mend the sandbox as the server's log says, use a session without bash, or accept that with MIDTURN_SANDBOX=off.",
    );
  }

  #add(rows: SessionRows, changes: Change[], key: RequestKey | undefined): Promise<string> {
    return this.owners.addSession(rows.settings.owner, async () => {
      const session = this.#registry.memory.add(rows);
      session.create(changes, key);
      await session.journal.committed();
      return session.id;
    });
  }
}
