import type { Admitted } from '../agent/inputs/command-types.ts';
import { needsActiveTurn } from '../agent/steers/slot.ts';
import { hasSpentBudget, limitsOf, newOwner } from '../db/owners.ts';
import type { OwnerRow, SessionRows } from '../db/schema.ts';
import { steerDefaultsOf, view } from '../db/views.ts';
import { Refusal } from '../protocol/errors.ts';
import { steerOptions } from '../protocol/intents.ts';
import { Owner, type SetOwner } from '../protocol/owners.ts';
import { roundCost, totalOf, Usage } from '../protocol/usage.ts';
import { FairSlots } from '../slots.ts';
import type { LiveSession } from './live.ts';
import type { Runtime } from './runtime.ts';

/**
 * Keeps owners within their limits. A count is read from the store, and what raises it is committed, while no other
 * request of that owner does either, on any node. So requests that come together cannot pass a limit.
 */
export class Owners {
  readonly #runtime: Runtime;
  readonly #turns = new FairSlots({ perKey: 1, total: Number.POSITIVE_INFINITY });

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  async get(owner: string): Promise<Owner> {
    const { store, settings, prices } = this.#runtime;
    const row = await store.read.owner(owner);
    const usage = view(Usage, row, {});
    const isPriced = totalOf(usage) > 0 || prices.size > 0;
    const cost = isPriced && row.cost !== null ? roundCost(row.cost) : null;
    return view(Owner, limitsOf(row, settings), { owner, usage, cost });
  }

  set(owner: string, limits: SetOwner): Promise<void> {
    return this.exclusively(owner, async () => {
      await this.#read(owner);
      await this.#runtime.store.commit([{ type: 'owner', row: { ...newOwner(owner), ...limits } }]);
    });
  }

  exclusively<Result>(owner: string, work: () => Promise<Result>): Promise<Result> {
    return this.#turns.run(owner, () => this.#runtime.cluster?.exclusively(`owner ${owner}`, work) ?? work());
  }

  async refuseIfFull(owner: string | null): Promise<void> {
    if (owner === null) return;
    const { store, settings } = this.#runtime;
    const max = limitsOf(await this.#read(owner), settings).max_sessions;
    if (max !== null && (await store.read.sessionCount(owner)) >= max)
      throw new Refusal('owner_limit', `The owner has reached its max_sessions, which is ${max}. Delete one first.`);
  }

  /** Runs `commit`, which stores a new session, unless the owner may have no more. */
  addSession<Result>(owner: string | null, commit: () => Promise<Result>): Promise<Result> {
    return owner === null ? commit() : this.exclusively(owner, () => this.refuseIfFull(owner).then(commit));
  }

  /** Runs `commit`, which applies a command, unless that would make a turn that the owner may not have. */
  async addTurn<Result>(session: LiveSession, command: Admitted, commit: () => Promise<Result>): Promise<Result> {
    const { store, settings } = this.#runtime;
    const { id, owner, parent } = session.rows.settings;
    if (owner === null || parent || !this.#makesTurn(session.rows, command)) return commit();
    const row = await this.#read(owner);
    const { token_budget, max_running_turns: max } = limitsOf(row, settings);
    if (hasSpentBudget(row, settings)) {
      const used = `The owner has used ${totalOf(row)} tokens, and its token_budget is ${token_budget}`;
      throw new Refusal('budget_exhausted', `${used}. Only the operator can raise that.`);
    }
    // A turn that queues behind another of its session takes that one's place.
    if (max === null || session.rows.counters.active_turn_id !== null) return commit();
    // The commit of a turn's end can wait long for a checkpoint, and the lock must not be held meanwhile.
    await session.journal.tryCommitted();
    return this.exclusively(owner, async () => {
      const running = await store.read.sessionsWithTurns(owner);
      if (running.length < max || running.includes(id)) return commit();
      const detail = `The owner has reached its max_running_turns, which is ${max}. Wait for one to end, or stop one.`;
      throw new Refusal('owner_limit', detail);
    });
  }

  #makesTurn({ settings, counters }: SessionRows, command: Admitted): boolean {
    if (command.type !== 'steer') return command.type === 'start_turn' || command.type === 'compact';
    const { intent } = steerOptions(steerDefaultsOf(settings, this.#runtime.settings), command);
    return counters.active_turn_id === null && !needsActiveTurn(settings, command, intent);
  }

  async #read(owner: string): Promise<OwnerRow> {
    const row = await this.#runtime.store.read.owner(owner);
    if (row.erased_at) throw new Refusal('unavailable', 'The owner is being erased. Try again when that is done.');
    return row;
  }
}
