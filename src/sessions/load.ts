// What is read from the store to bring a session into memory.
import type { OpenWork } from '../agent/restart/recover.ts';
import { KEPT_REWINDS } from '../agent/rewinds.ts';
import { successorOf } from '../agent/selectors.ts';
import type { Reads } from '../db/reads.ts';
import type { CountersRow, SessionRows } from '../db/schema.ts';
import { Elsewhere, type Membership } from './membership.ts';
import type { Memory } from './memory.ts';
import type { Runtime } from './runtime.ts';

/**
 * Returns a session's rows on PostgreSQL, and claims it unless it has no node and is only to be read. What memory has
 * of it is kept only if no other node has claimed it in between.
 */
export async function claimRows(
  runtime: Runtime,
  cluster: Membership,
  memory: Memory,
  id: string,
  toClaim: boolean,
): Promise<SessionRows | undefined> {
  const parked = memory.parked(id);
  const forgetUnlessAt = (epoch: number | undefined) => {
    if (epoch !== (parked ?? memory.peek(id)?.rows.counters)?.epoch) memory.forget(id);
  };
  if (!toClaim && !parked) {
    const rows = await runtime.store.read.session(id);
    forgetUnlessAt(rows?.counters.epoch);
    if (!rows?.counters.node) return rows;
  }
  const successor = !parked && successorOf(runtime);
  if (successor) throw new Elsewhere(successor);
  const rows = await cluster.claim(id, parked?.epoch).catch((error) => {
    if (error instanceof Elsewhere) memory.forget(id);
    throw error;
  });
  forgetUnlessAt(rows && rows.counters.epoch - 1);
  if (parked && rows) parked.epoch = rows.counters.epoch;
  return rows;
}

export async function readOpenWork(read: Reads, counters: CountersRow): Promise<OpenWork> {
  const { session_id: id, active_turn_id, history, job_count, steer_count, rewind_count, child_count } = counters;
  const work: OpenWork = {
    turns: await read.openTurns(id),
    jobs: job_count > 0 ? await read.untoldJobs(id) : [],
    rewinds: rewind_count > 0 ? await read.rewindsAfter(id, rewind_count - KEPT_REWINDS) : [],
    children: [],
    steers: [],
    relays: new Map(),
    calls: [],
    messages: new Map(),
    hasNotice: false,
  };
  for (const rows of child_count > 0 ? await read.activeChildren(id) : [])
    work.children.push({ rows, work: await readOpenWork(read, rows.counters) });
  if (active_turn_id === null) return work;
  const steers = steer_count > 0 ? await read.steersOfTurn(id, active_turn_id) : [];
  const positions = [history.length, ...steers.map(({ via, anchor }) => via === 'message' && anchor)];
  for (const position of positions) if (position) work.messages.set(position, await read.message(id, position));
  const calls = await read.callsOfReply(id, history.length);
  const hasTasks = work.children.length > 0 || calls.some(({ name }) => name === 'task');
  return {
    ...work,
    steers,
    calls,
    hasNotice: job_count > 0 && (await read.notices(id, history.length)).length > 0,
    ...(hasTasks && { persistedSteers: await read.persistedSteers(id) }),
    ...(child_count > 0 && {
      relays: await read.relays(
        id,
        steers.map((steer) => steer.id),
      ),
    }),
  };
}
