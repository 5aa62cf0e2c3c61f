import { setTimeout as sleep } from 'node:timers/promises';
import { getHeapStatistics } from 'node:v8';
import type { Footprint } from '../agent/footprint.ts';
import type { Admitted } from '../agent/inputs/command-types.ts';
import { allBytes, sizeOfAll } from '../content/size.ts';
import { SMALL_PROMPT_BYTES } from '../db/prompts.ts';
import { Refusal } from '../protocol/errors.ts';
import { FairSlots } from '../slots.ts';

/** So much a session may always hold, and load, so that a full server still runs a short turn. A short steer always passes. */
const ALLOWANCE = 64 * 1024;
const RETRY_MS = 50;

/** A session that takes memory, live or parked. */
export interface Holder {
  readonly tenant: string;
  readonly footprint: Footprint;
  unloadIfWaiting?(): void;
}

const sum = (holders: Holder[], bytesIn: (footprint: Footprint) => number) =>
  holders.reduce((all, { footprint }) => all + bytesIn(footprint), 0);

/**
 * The one budget for what all sessions hold in memory. When it is full, histories that are not in use go first, since the
 * store has them. After that a load waits, and a command that brings much text is refused. Sizes are added up only
 * when something large asks for room, and once a second, so no count can drift.
 */
export class MemoryBudget {
  readonly #limit: number;
  /** The least recently used come first. Memory sets this, since it is made later than the runtime. */
  holders = (): Holder[] => [];
  #loading = 0;
  /** Each look for room goes through all sessions, so only the first in the queue looks. Nor can small loads starve a large one. */
  readonly #queue = new FairSlots({ perKey: 1, total: 1 });

  constructor(limit: number) {
    this.#limit = limit;
  }

  get bytes(): number {
    return this.#loading + sum(this.holders(), ({ loaded, held }) => loaded + held);
  }

  /** Frees histories, the least recently used first, until `bytes` more would fit. Returns whether they do. */
  makeRoom(bytes = 0): boolean {
    // Sessions hold no more than the whole heap does, which is far quicker to ask.
    if (getHeapStatistics().used_heap_size + this.#loading + bytes <= this.#limit) return true;
    let excess = this.bytes + bytes - this.#limit;
    for (const session of excess > 0 ? this.holders() : []) {
      const { loaded } = session.footprint;
      if (loaded > ALLOWANCE) session.unloadIfWaiting?.();
      excess -= loaded - session.footprint.loaded;
      if (excess <= 0) break;
    }
    return excess <= 0;
  }

  /** Waits only for the requests of other turns, which end by themselves. With none of those, one load passes alone. */
  async whenThereIsRoom<Result>(
    { tenant, bytes }: { tenant: string; bytes: number },
    signal: AbortSignal,
    load: () => Promise<Result>,
  ): Promise<Result> {
    if (bytes <= ALLOWANCE) return load();
    const isAlone = () => this.#loading === 0 && !this.holders().some(({ footprint }) => footprint.loaded > ALLOWANCE);
    await this.#queue.run(tenant, async () => {
      signal.throwIfAborted();
      while (!this.makeRoom(bytes) && !isAlone()) await sleep(RETRY_MS, undefined, { signal });
      this.#loading += bytes;
    });
    return load().finally(() => {
      this.#loading -= bytes;
    });
  }

  /** An owner, or a session with none, may hold half of the budget. Its first large text passes whatever its size. */
  refuseIfNoRoom(session: Holder, command: Admitted): void {
    const bytes = bytesToHold(command);
    if (bytes <= SMALL_PROMPT_BYTES || session.footprint.held + bytes <= ALLOWANCE) return;
    const own = this.holders().filter(({ tenant }) => tenant === session.tenant);
    const held = sum(own, ({ held }) => held);
    if (held > ALLOWANCE && held + bytes > this.#limit / 2) {
      const limit = `The prompts, context and steers that one owner or session has in memory can take ${this.#limit / 2} bytes`;
      throw new Refusal('too_many_pending', `${limit}. Wait for a turn to end, or cancel one.`);
    }
    if (!this.makeRoom(bytes) && this.bytes > ALLOWANCE)
      throw new Refusal(
        'unavailable',
        'The server has no memory for so much text just now. Try again shortly, or send less.',
      );
  }
}

/** A result is cut to a small size, and an injected message need not stay. */
function bytesToHold(command: Admitted): number {
  if (command.type !== 'start_turn' && command.type !== 'steer' && command.type !== 'edit_steer') return 0;
  const bytes = allBytes(sizeOfAll([command.content]));
  if (command.type === 'start_turn')
    return bytes + (command.context?.length ?? 0) + (command.ephemeral_system_prompt?.length ?? 0);
  return bytes;
}
