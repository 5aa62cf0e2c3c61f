import { tokensIn } from '../../content/size.ts';
import type { SessionRow, SteerRow } from '../../db/schema.ts';
import type { InputBlock } from '../../protocol/content.ts';
import { Refusal } from '../../protocol/errors.ts';
import type { LiveSession } from '../session.ts';
import type { Sessions } from '../sessions.ts';
import type { LiveTurn } from '../turn.ts';
import { wordsOf } from './receipts.ts';

/** Half of the largest request that the model API takes. */
const MAX_PERSISTED_BYTES = 16 * 2 ** 20;

/** About what the marker around a steer costs. */
const MARKER_TOKENS = 80;

const sizes = new WeakMap<InputBlock[], number>();

function bytesOf(content: InputBlock[]): number {
  const sizeOf = (block: InputBlock) =>
    block.type === 'text' ? Buffer.byteLength(block.text) : block.source.data.length;
  const size = sizes.get(content) ?? content.reduce((sum, block) => sum + sizeOf(block), 0);
  sizes.set(content, size);
  return size;
}

function fitsInSlot(session: LiveSession, rows: SteerRow[], ...more: InputBlock[][]): boolean {
  const { maxPendingSteers, maxPendingSteerBytes } = session.runtime.settings;
  const all = [...rows.map((row) => wordsOf(session, row) ?? []), ...more];
  return all.length <= maxPendingSteers && all.reduce((sum, words) => sum + bytesOf(words), 0) <= maxPendingSteerBytes;
}

export function refuseIfSlotIsFull({ slot, session }: LiveTurn, content: InputBlock[], replaced?: SteerRow): void {
  const others = slot.unsettled.filter((other) => other !== replaced);
  if (fitsInSlot(session, others, content)) return;
  const { maxPendingSteers, maxPendingSteerBytes } = session.runtime.settings;
  const limit = `At most ${maxPendingSteers} steers, of ${maxPendingSteerBytes} bytes in all, can be pending`;
  throw new Refusal('too_many_pending', `${limit}. Wait for the next step, or retract one.`);
}

/** Keeps a slot's worth of the newest retracted steers, since sending and retracting could otherwise fill the heap. */
export function keepRetracted({ slot, session }: LiveTurn, row: SteerRow): void {
  slot.retracted.push(row);
  while (!fitsInSlot(session, slot.retracted)) {
    const { id } = slot.retracted.shift() ?? row;
    slot.all.delete(id);
    session.unstored.steerWords.delete(id);
  }
}

/** Compaction keeps persisted steers whole, so without a limit they could fill the window for good. */
export async function refuseIfTooMuchIsPersisted(
  sessions: Sessions,
  { id, model }: SessionRow,
  content: InputBlock[],
  replacedId?: string,
): Promise<void> {
  const { models, store } = sessions.runtime;
  const maxTokens = Math.floor((await models.limits(model)).window / 4);
  const standing = await store.read.standingSteers(id);
  const ofThisTurn = sessions.peek(id)?.queue.active?.slot.all.values() ?? [];
  const others = new Map([...standing, ...ofThisTurn].map((row) => [row.id, row]));
  const kept = [...others.values()].filter((row) => row.persist && row.id !== replacedId && row.status !== 'retracted');
  const all = [...kept.flatMap((row) => row.content ?? []), ...content];
  const tokens = tokensIn(all) + (kept.length + 1) * MARKER_TOKENS;
  if (tokens <= maxTokens && bytesOf(all) <= MAX_PERSISTED_BYTES) return;
  const limit = `A session's persisted steers can hold ${maxTokens} tokens and ${MAX_PERSISTED_BYTES} bytes in all`;
  throw new Refusal('too_large', `${limit}. Forget one, or send this with "persist": false.`);
}
