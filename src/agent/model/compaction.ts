import type { SummaryRow } from '../../db/schema.ts';
import { defang } from '../../prompt/markers/defang.ts';
import { CUT_OFF, summaryOf, summaryRequest, transcribe } from '../../prompt/summary.ts';
import { lastReply, type Window } from '../../prompt/window.ts';
import { wholeCharacters } from '../../protocol/text.ts';
import { type Fault, isRejection, type ModelLimits, windowOf } from '../../providers/provider.ts';
import { ReplyReader } from '../../providers/reply/reader.ts';
import { questionsIn } from '../calls/runners/question.ts';
import { beginActivity, emitRetry, recordUsage } from '../outputs.ts';
import { choiceOf, unsettledSteers } from '../selectors.ts';
import type { Compaction, SessionState, SummaryDraft, TurnPrompt, TurnState } from '../state.ts';
import { applySummary, historyFor, keepTrial } from './omissions.ts';
import { handleFault } from './retries.ts';
import { bytesPerToken, compactionLimit } from './when-to-compact.ts';

/** A transcript that is refused at this length will be refused at any. */
const SHORTEST_PIECE = 2000;
/** A summary that is cut off is asked for again at half the length, this many times. */
const MAX_SHORTENINGS = 2;

/** Asks the model to fold the next piece of the transcript into the summary. */
export function compact(session: SessionState, turn: TurnState, prompt: TurnPrompt, through: number): void {
  const session_id = session.settings.id;
  const { limits } = prompt;
  turn.compaction ??= newCompaction(session, prompt.window, through);
  const { compaction } = turn;
  const { summary, pieceLength, shortenings } = compaction;
  const spare = maxInputTokens(limits) * bytesPerToken(session.counters.history) - (summary?.length ?? 0);
  const piece = nextPiece(
    session,
    turn,
    compaction,
    Math.min(pieceLength, Math.max(Math.floor(spare), SHORTEST_PIECE)),
  );
  const text = defang([piece], session.settings.marker_key).join('');
  const tokens = Math.min(
    limits.output / 2,
    compactionLimit(limits, session.server.settings.contextTokens) / 10,
    16_000,
  );
  const request = { ...summaryRequest(summary, text, tokens / 2 ** shortenings), ...choiceOf(session) };
  const draft = {
    type: 'summarising',
    request,
    prompt,
    compaction,
    reader: new ReplyReader(),
    length: piece.length,
  } as const;
  beginActivity(session, turn, draft, { type: 'ask_model', request, ids: { session_id, turn_id: turn.row.id } });
}

const maxInputTokens = (limits: ModelLimits): number =>
  windowOf(limits) - Math.min(limits.output, windowOf(limits) / 4);

function newCompaction(session: SessionState, window: Window, through: number): Compaction {
  const messages = window.messages.filter(({ position }) => position <= through).reverse();
  const pieceLength = Number.POSITIVE_INFINITY;
  const questions = questionsIn(session, messages);
  return { through, transcript: '', messages, questions, summary: window.summary?.text, pieceLength, shortenings: 0 };
}

/** Only as much is transcribed as this piece needs, since every session waits meanwhile. */
function nextPiece(session: SessionState, turn: TurnState, compaction: Compaction, length: number): string {
  const { messages } = compaction;
  const history = historyFor(session, turn);
  while (compaction.transcript.length < length) {
    const message = messages.pop();
    if (!message) break;
    compaction.transcript += transcribe(message, history, compaction.questions) + (messages.length > 0 ? '\n\n' : '');
  }
  return compaction.transcript.slice(0, wholeCharacters(compaction.transcript, length));
}

/** The model's stream has ended. If it cannot summarise, the turn fails and the history is as it was. */
export function finishPiece(session: SessionState, turn: TurnState, draft: SummaryDraft): void {
  const { compaction, reader, length, prompt } = draft;
  const answer = summaryOf(reader);
  turn.activity = undefined;
  recordUsage(session, turn, draft);
  if (typeof answer === 'string') {
    Object.assign(compaction, { summary: answer, transcript: compaction.transcript.slice(length) });
    Object.assign(turn.attempts, { failed: 0, broken: 0, since: undefined });
    if (!compaction.transcript && compaction.messages.length === 0)
      finishSummary(session, turn, prompt, summaryRow(session, turn, draft, answer));
  } else if (answer.kind === 'overflow' && length > SHORTEST_PIECE) compaction.pieceLength = length >> 1;
  else if (answer === CUT_OFF && compaction.shortenings < MAX_SHORTENINGS) compaction.shortenings++;
  else if (mayGoOnWithout(turn, answer)) skipSummary(session, turn, answer);
  else handleFault(session, turn, answer, reader);
}

/** A summary that was only due, and that this history may never get, must not stop a request that may still fit. */
const mayGoOnWithout = ({ row, attempts }: TurnState, fault: Fault): boolean =>
  row.kind === 'regular' &&
  !attempts.summarise &&
  (isRejection(fault) || fault === CUT_OFF || fault.error.code === 'no_summary');

function skipSummary(session: SessionState, turn: TurnState, { error }: Fault): void {
  turn.compaction = undefined;
  turn.skipsDueSummary = true;
  emitRetry(session, turn, error);
}

function summaryRow(session: SessionState, turn: TurnState, draft: SummaryDraft, text: string): SummaryRow {
  const { steer_count, job_count, history } = session.counters;
  const { through } = draft.compaction;
  const { prompt } = turn.row;
  return {
    session_id: session.settings.id,
    through,
    task: prompt !== null && prompt <= through ? prompt : null,
    last_steer: (unsettledSteers(turn)[0]?.position ?? steer_count + 1) - 1,
    last_reply: lastReply(draft.prompt.window, through + 1),
    jobs: job_count > 0 ? [...session.jobs.keys()] : null,
    text,
    plan: history.plan ?? null,
  };
}

function finishSummary(session: SessionState, turn: TurnState, prompt: TurnPrompt, summary: SummaryRow): void {
  const { attempts } = turn;
  const isTrial = attempts.summarise?.isTrial;
  turn.compaction = attempts.summarise = undefined;
  const { length, omitted } = session.counters.history;
  // An error that names thinking, where there was none to leave out, is from a server that wants it back.
  const restored = omitted && attempts.cause === 'thinking' && { omitted: { ...omitted, thinking: false } };
  if (isTrial) attempts.trial = { summary, history: { thinking_from: length + 1, ...restored } };
  else {
    keepTrial(session, turn);
    applySummary(session, turn, prompt, summary);
  }
}
