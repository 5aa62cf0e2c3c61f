// What a session refuses because it has no room for it: in the slot, in a request, in the queue or in the history.
import { allBytes, sizeOf, sizeOfAll } from '../../content/size.ts';
import type { SteerRow } from '../../db/schema.ts';
import { promptIn } from '../../prompt/window.ts';
import type { InputBlock } from '../../protocol/content.ts';
import { Refusal } from '../../protocol/errors.ts';
import { textBlocks } from '../../protocol/text.ts';
import type { Admitted } from '../command.ts';
import { refuseIfSlotOverflows, refuseIfUnreadable } from '../steer/limits.ts';
import { bytesPerToken, compactionLimit } from '../turn/compaction.ts';
import { type TurnState, wordsOf } from '../turn/state.ts';
import type { SessionState } from './state.ts';

/** About 150 MB of text. A turn has to load all that no summary covers, even to compact it. */
const MAX_UNSUMMARISED_TOKENS = 60_000_000;

const SHORT_STOP_BYTES = 1000;

function additionsOf({ unstored }: SessionState, { row }: TurnState): (string | undefined)[] {
  const text = unstored.turns.get(row.id);
  return [text?.context, text?.system];
}

export function refuseIfNoRoomToSteer(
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
  const fixed = textBlocks([instructions, JSON.stringify(client_tools), ...additionsOf(session, turn)]);
  const rest = sizeOf(fixed, sizeOfAll([prompt?.content ?? []]));
  refuseIfUnreadable(steers, rest, compactionLimit(model, undefined), bytesPerToken(session.counters.history));
}

/** The first turn to wait may be of any size. */
export function refuseIfNoRoomToQueue(
  session: SessionState,
  content: InputBlock[] = [],
  additions: (string | undefined)[],
): void {
  const { queue, server } = session;
  const { maxQueuedTurns, maxQueuedTurnBytes } = server.settings;
  const advice = 'Wait for one, or cancel one.';
  if (session.turn && queue.length >= maxQueuedTurns)
    throw new Refusal('too_many_pending', `${queue.length} turns are queued. ${advice}`);
  if (queue.length === 0) return;
  const texts = textBlocks([...additions, ...queue.flatMap((turn) => additionsOf(session, turn))]);
  const size = sizeOf(texts, sizeOfAll([content, ...queue.map(({ row }) => row.input?.content ?? [])]));
  if (allBytes(size) > maxQueuedTurnBytes)
    throw new Refusal('too_many_pending', `Queued turns can hold ${maxQueuedTurnBytes} bytes in all. ${advice}`);
}

export function refuseIfNoRoomToInject({ counters }: SessionState): void {
  if (counters.history.tokens < MAX_UNSUMMARISED_TOKENS) return;
  const limit = `A session can hold about ${MAX_UNSUMMARISED_TOKENS} tokens of messages that no summary covers`;
  throw new Refusal('too_large', `${limit}. Compact it, and then send this again.`);
}
