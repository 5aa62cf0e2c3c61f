import type { SettingsRow } from '../db/schema.ts';
import { Refusal } from '../protocol/errors.ts';
import type { CreateSession, ForkSession } from '../protocol/sessions.ts';
import { messageOf } from '../protocol/text.ts';
import { removeWorkspace } from '../tools/workspace.ts';
import { admitCommand, type Lookups } from './admission/commands.ts';
import { type NewSession, prepareFork, prepareSession } from './admission/new-session.ts';
import type { Command, RequestKey } from './command.ts';
import { Queries } from './queries.ts';
import { type Runtime, refuseIfDraining } from './runtime.ts';
import { Registry } from './session/registry.ts';

export type { Command, RequestKey };

/** The one door to the sessions. A change resolves once it is committed, with the id of what it made or changed. */
export class Agent {
  readonly read: Queries;
  readonly #runtime: Runtime;
  readonly #registry: Registry;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    this.#registry = new Registry(runtime);
    this.read = new Queries(runtime, this.#registry);
  }

  get liveSessions(): number {
    return this.#registry.sessions.length;
  }

  get runningJobs(): number {
    return this.#registry.sessions.reduce((sum, { runningJobs }) => sum + runningJobs.length, 0);
  }

  /** Takes ownership of the sessions in which the last server left work. Those that only wait do not delay the start. */
  async start(): Promise<void> {
    const { read } = this.#runtime.store;
    const waiting = new Set(await read.sessionsThatOnlyWait());
    const others = (await read.sessionsWithOpenWork()).filter((id) => !waiting.has(id));
    await Promise.all(others.map(async (id) => (await this.#registry.own(id)).journal.tryCommitted()));
    void this.#registry.ownInTurn([...waiting]);
  }

  /** Lets running turns go on until they end or `grace` aborts, and then lets plugins hear of it. */
  async close(grace: AbortSignal): Promise<void> {
    await this.#registry.close(grace);
    await this.#runtime.plugins.notified();
  }

  async create(fields: CreateSession, key?: RequestKey): Promise<string> {
    this.refuseIfDraining();
    return this.#add(await prepareSession(this.#runtime, fields), key);
  }

  async fork(id: string, fields: ForkSession, key?: RequestKey): Promise<string> {
    this.refuseIfDraining();
    return this.#add(await prepareFork(this.#runtime, id, fields), key);
  }

  async send(id: string, command: Command, key?: RequestKey): Promise<string> {
    const lookups: Lookups = {
      settings: await this.read.settings(id),
      isPersisted: async (steerId) => (await this.read.steer(id, steerId)).persist,
      activeSteers: () => this.#registry.peek(id)?.steers?.values() ?? [],
    };
    const admitted = await admitCommand(this.#runtime, lookups, command);
    const session = await this.#registry.own(id);
    const changed = session.send(admitted, key);
    await session.journal.committed();
    if (changed === undefined) throw await this.#refusalFor(id, command);
    if (command.type === 'forget_steer') await this.#runtime.store.scrub();
    return changed;
  }

  async delete(id: string): Promise<void> {
    const { settings } = await this.#registry.delete(id);
    await this.#runtime.store.scrub();
    await this.#removeWorkspace(settings);
  }

  refuseIfDraining(): void {
    refuseIfDraining(this.#runtime);
  }

  /** Whoever can instruct a session that has bash and no sandbox has the server's OS user. */
  async refuseIfBareShell(id: string): Promise<void> {
    const { toolbox, settings } = this.#runtime;
    if (!toolbox.givesBareShell(await this.read.settings(id)) || settings.sandbox === 'off') return;
    throw new Refusal(
      'sandbox_required',
      "This session has bash and no sandbox, so any scope beyond read would hand over the server's OS user. " +
        'Install bubblewrap, use a session without bash, or accept that with MIDTURN_SANDBOX=off.',
    );
  }

  async #add({ changes, ...rows }: NewSession, key: RequestKey | undefined): Promise<string> {
    const session = this.#registry.add(rows);
    session.create(changes, key);
    if (!(await session.journal.tryCommitted())) await this.#removeWorkspace(rows.settings);
    await session.journal.committed();
    return session.id;
  }

  async #removeWorkspace(session: SettingsRow): Promise<void> {
    await removeWorkspace(session, this.#runtime.settings.dataDir).catch((error) => {
      this.#runtime.log.warn({ session_id: session.id, error: messageOf(error) }, 'could not remove a workspace');
    });
  }

  /** A session knows only what can still change. The store says what became of the rest, or that it never existed. */
  async #refusalFor(id: string, command: Command): Promise<Refusal> {
    if ('steer_id' in command) {
      const steer = await this.read.steer(id, command.steer_id);
      const detail = `The steer is ${steer.status}, so it cannot change. Send another.`;
      return new Refusal('steer_not_pending', detail, { steer });
    }
    if ('job_id' in command) {
      const { status } = await this.read.job(id, command.job_id);
      return new Refusal('job_not_running', `The job has ended (${status}), so there is nothing to kill.`);
    }
    if ('call_id' in command) {
      const { outcome } = await this.read.call(id, command.call_id);
      const answer = command.type === 'approve' ? 'approval' : 'result';
      const state =
        outcome && outcome !== 'background' ? `has finished (${outcome})` : `is not waiting for its ${answer}`;
      const detail = `The call ${state}. The turn's waiting_for lists those that wait.`;
      return new Refusal('tool_call_not_waiting', detail, outcome ? { outcome } : {});
    }
    const { status } = await this.read.turn(id, 'turn_id' in command ? command.turn_id : '');
    const detail = `The turn is ${status}. Only a queued one can be cancelled; interrupt an active one.`;
    return new Refusal('turn_not_queued', detail);
  }
}
