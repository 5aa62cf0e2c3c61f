import { tokensIn, tokensInText } from '../../content/size.ts';
import { wholeCharacters } from '../../protocol/text.ts';
import { ReplyReader } from '../../providers/reply.ts';
import { summaryOf, summaryRequest, transcriptOf } from '../prompt/summary.ts';
import { canCompact, lastToSummarise } from '../turn/next.ts';
import { type Compaction, type SummaryDraft, type TurnPrompt, type TurnState, unsettledSteers } from '../turn/state.ts';
import { dropThinking } from './history.ts';
import { retryOrFail } from './retries.ts';
import { beginActivity, emit, recordUsage, type SessionState, updateHistory, updateTurn } from './state.ts';

/** A transcript that is refused at this length will be refused at any. */
const SHORTEST_PIECE = 2000;

/** Asks the model to fold the next piece of the transcript into the summary. */
export function compact(session: SessionState, turn: TurnState, prompt: TurnPrompt): void {
  const { settings, counters } = session;
  // Only a compaction turn comes here with nothing to summarise, and then it is done.
  if (!canCompact(turn, counters.history)) return updateTurn(session, turn, { progress: 'answered' });
  turn.compaction ??= newCompaction(prompt, lastToSummarise(turn, counters.history), settings.marker_key);
  const { compaction } = turn;
  const piece = compaction.transcript.slice(0, wholeCharacters(compaction.transcript, compaction.pieceLength));
  const request = { ...summaryRequest(compaction.summary, piece), model: settings.model, effort: settings.effort };
  const draft = { type: 'summarising', prompt, compaction, reader: new ReplyReader(), length: piece.length } as const;
  beginActivity(session, turn, draft, { type: 'ask_model', request });
}

function newCompaction({ window, limits }: TurnPrompt, through: number, markerKey: string): Compaction {
  const covered = window.messages.filter(({ position }) => position <= through);
  const transcript = transcriptOf(covered, markerKey);
  return { covered, transcript, summary: window.summary?.text, pieceLength: limits.window * 3, failed: 0 };
}

/** The model's stream has ended. If it cannot summarise, the turn fails and the history is as it was. */
export function finishPiece(session: SessionState, turn: TurnState, draft: SummaryDraft): void {
  const { compaction, reader, length } = draft;
  const answer = summaryOf(reader);
  turn.activity = undefined;
  recordUsage(session, turn, reader.usage);
  if (typeof answer === 'string') {
    Object.assign(compaction, { summary: answer, transcript: compaction.transcript.slice(length), failed: 0 });
    if (!compaction.transcript) applySummary(session, turn, draft, answer);
  } else if (answer.kind === 'overflow' && length > SHORTEST_PIECE) compaction.pieceLength = length >> 1;
  else retryOrFail(session, turn, answer, ++compaction.failed);
}

/** Lets the summary replace the older messages, in requests alone. They stay in the store. */
function applySummary(session: SessionState, turn: TurnState, draft: SummaryDraft, text: string): void {
  const { prompt, compaction } = draft;
  const { window } = prompt;
  const { position: through = 0, id: through_message_id = '' } = compaction.covered.at(-1) ?? {};
  const task = [window.task, ...compaction.covered].find((message) => message?.position === turn.row.prompt);
  const last_steer = (unsettledSteers(turn)[0]?.position ?? session.counters.steer_count + 1) - 1;
  const jobs = session.counters.job_count > 0 ? [...session.jobs.keys()] : null;
  const reply = compaction.covered.findLast(({ role }) => role === 'assistant');
  const last_reply = reply?.position ?? window.summary?.last_reply ?? 0;
  const session_id = session.settings.id;
  window.summary = { session_id, through, task: task?.position ?? null, last_steer, last_reply, jobs, text };
  window.task = task;
  window.messages = window.messages.filter(({ position }) => position > through);
  window.notices = window.notices.filter(({ told_at }) => (told_at ?? 0) >= last_reply);
  prompt.additions.cachedAt = null;
  turn.compaction = undefined;

  const kept = [task, ...window.messages].flatMap((message) => message?.content ?? []);
  updateHistory(session, { summarised: through, tokens: tokensInText(text) + tokensIn(kept), cached_at: null });
  dropThinking(session);
  session.outputs.changes.push({ type: 'summary', row: window.summary });
  emit(session, turn.row.id, { type: 'history.compacted', through_message_id });
  if (turn.row.kind === 'compaction') updateTurn(session, turn, { progress: 'answered' });
}
