// How many steers a session takes: in its slot, in one request, and persisted.

import type { Settings } from '../../config.ts';
import { allBytes, MAX_REQUEST_BYTES, type Size, sizeOf, sizeOfAll, tokensFor } from '../../content/size.ts';
import type { SteerRow } from '../../db/schema.ts';
import { promptIn } from '../../prompt/window.ts';
import type { InputBlock } from '../../protocol/content.ts';
import { Refusal } from '../../protocol/errors.ts';
import { textBlocks } from '../../protocol/text.ts';
import type { Admitted } from '../inputs/command-types.ts';
import { bytesPerToken, compactionLimit } from '../model/when-to-compact.ts';
import { wordsOf } from '../selectors.ts';
import type { SessionState, TurnState } from '../state.ts';
import { fitsInSlot } from '../turns/ephemeral.ts';

const SHORT_STOP_BYTES = 1000;

/** Half of the largest request that the model API takes. */
const MAX_PERSISTED_BYTES = 16 * 2 ** 20;

/** About what the marker around a steer costs. */
const MARKER_TOKENS = 80;

export function refuseIfSteerTooLarge(
  session: SessionState,
  turn: TurnState,
  { content, limits, intent }: Pick<Admitted<'steer'>, 'content' | 'limits' | 'intent'>,
  replaced?: SteerRow,
): void {
  const words = (rows: SteerRow[]) => [content, ...rows.map((row) => wordsOf(turn, row)).filter((words) => !!words)];
  const others = [...turn.steers.values()].filter((row) => row !== replaced);
  refuseIfSlotOverflows(words(others.filter(({ settled_at }) => settled_at === null)), session.server.settings);
  const model = turn.prompt?.limits ?? limits;
  // However full a turn is, a few words can stop it.
  const isFirstStop = intent === 'stop' && others.every((row) => row.intent !== 'stop');
  if (!model || (isFirstStop && allBytes(sizeOf(content)) <= SHORT_STOP_BYTES)) return;
  const persisted = (session.cache.persistedSteers ?? []).filter(({ id }) => !turn.steers.has(id));
  const steers = words([...persisted, ...others.filter(({ status }) => status !== 'promoted')]);
  const prompt = (turn.prompt && promptIn(turn.prompt.window, turn.row.prompt)) ?? turn.row.input;
  const { instructions, client_tools } = session.settings;
  const fixed = textBlocks([instructions, JSON.stringify(client_tools), ...session.ephemeral.additionsOf(turn.row.id)]);
  const rest = sizeOf(fixed, sizeOfAll([prompt?.content ?? []]));
  refuseIfUnreadable(steers, rest, compactionLimit(model, undefined), bytesPerToken(session.counters.history));
}

function refuseIfSlotOverflows(steers: InputBlock[][], settings: Settings): void {
  if (fitsInSlot(steers, settings)) return;
  const limit = `At most ${settings.maxPendingSteers} steers, of ${settings.maxPendingSteerBytes} bytes in all, can be pending`;
  throw new Refusal('too_many_pending', `${limit}. Wait for the next step, or retract one.`);
}

const tokensOf = (steers: InputBlock[][], bytesPerToken?: number): number =>
  tokensFor(sizeOfAll(steers), bytesPerToken) + steers.length * MARKER_TOKENS;

/** Compaction takes no steer out of a turn's requests, and nor does it the `rest`, so all must fit in one. */
function refuseIfUnreadable(steers: InputBlock[][], rest: Size, maxTokens: number, bytesPerToken: number): void {
  // The sizes are estimates, and a turn with a very long prompt can still be steered.
  const tokens = Math.floor(Math.max(maxTokens - tokensFor(rest, bytesPerToken), maxTokens / 10));
  const bytes = Math.max(MAX_REQUEST_BYTES - allBytes(rest), 2 ** 20);
  if (tokensOf(steers, bytesPerToken) <= tokens && allBytes(sizeOfAll(steers)) <= bytes) return;
  const limit = `In this turn the model can read about ${tokens} tokens and ${bytes} bytes of steers, delivered or pending`;
  throw new Refusal('too_many_pending', `${limit}. Shorten this one, retract one, or wait for the turn to end.`);
}

/** Compaction keeps persisted steers whole, so without a limit they could fill the window for good. */
export function refuseIfTooMuchIsPersisted(steers: InputBlock[][], windowTokens: number): void {
  const maxTokens = Math.floor(windowTokens / 4);
  if (tokensOf(steers) <= maxTokens && allBytes(sizeOfAll(steers)) <= MAX_PERSISTED_BYTES) return;
  const limit = `A session's persisted steers can hold ${maxTokens} tokens and ${MAX_PERSISTED_BYTES} bytes in all`;
  throw new Refusal('too_large', `${limit}. Forget one, or send this with "persist": false.`);
}
