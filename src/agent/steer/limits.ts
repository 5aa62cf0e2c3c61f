import type { Settings } from '../../config.ts';
import { tokensIn } from '../../content/size.ts';
import type { InputBlock } from '../../protocol/content.ts';
import { Refusal } from '../../protocol/errors.ts';

/** Half of the largest request that the model API takes. */
const MAX_PERSISTED_BYTES = 16 * 2 ** 20;

/** About what the marker around a steer costs. */
const MARKER_TOKENS = 80;

const sizes = new WeakMap<InputBlock[], number>();

function bytesOf(words: InputBlock[]): number {
  const sizeOf = (block: InputBlock) =>
    block.type === 'text' ? Buffer.byteLength(block.text) : block.source.data.length;
  const size = sizes.get(words) ?? words.reduce((sum, block) => sum + sizeOf(block), 0);
  sizes.set(words, size);
  return size;
}

export const fitsInSlot = (steers: InputBlock[][], { maxPendingSteers, maxPendingSteerBytes }: Settings): boolean =>
  steers.length <= maxPendingSteers && steers.reduce((sum, words) => sum + bytesOf(words), 0) <= maxPendingSteerBytes;

export function refuseIfSlotOverflows(steers: InputBlock[][], settings: Settings): void {
  if (fitsInSlot(steers, settings)) return;
  const limit = `At most ${settings.maxPendingSteers} steers, of ${settings.maxPendingSteerBytes} bytes in all, can be pending`;
  throw new Refusal('too_many_pending', `${limit}. Wait for the next step, or retract one.`);
}

/** Compaction keeps persisted steers whole, so without a limit they could fill the window for good. */
export function refuseIfTooMuchIsPersisted(steers: InputBlock[][], windowTokens: number): void {
  const maxTokens = Math.floor(windowTokens / 4);
  const all = steers.flat();
  if (tokensIn(all) + steers.length * MARKER_TOKENS <= maxTokens && bytesOf(all) <= MAX_PERSISTED_BYTES) return;
  const limit = `A session's persisted steers can hold ${maxTokens} tokens and ${MAX_PERSISTED_BYTES} bytes in all`;
  throw new Refusal('too_large', `${limit}. Forget one, or send this with "persist": false.`);
}
