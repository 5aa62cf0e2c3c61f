import { callsIn } from '../calls.ts';
import type { Turn } from '../client.ts';
import { howToAnswer, questionOf, waitingQuestion } from '../questions.ts';
import { isSettled } from '../steers.ts';
import { activeTurn, type Transcript } from '../transcript.ts';
import { summaryOf } from './printer.ts';
import type { Colour } from './screen.ts';

const SUBJECT_COLUMNS = 30;

/** The line above the prompt. */
export function statusOf(
  transcript: Transcript,
  { canResend, isChild }: { canResend: boolean; isChild: boolean },
): [text: string, colour: Colour] {
  const count = (n: number, noun: string, state: string) => (n ? `${n} ${noun}${n > 1 ? 's' : ''} ${state}` : '');
  const pending = [...transcript.steers.values()].filter((steer) => !isSettled(steer));
  const queued = [...transcript.turns.values()].filter(({ status }) => status === 'queued');
  const counts = [count(pending.length, 'steer', 'pending'), count(queued.length, 'turn', 'queued')];
  const line = (state: string, hint: string) =>
    [isChild && 'sub-agent', state, ...counts, canResend && '/resend', hint, isChild && '/back']
      .filter(Boolean)
      .join(' · ');
  const [asked] = callsIn(transcript, 'approval');
  const turn = activeTurn(transcript);
  const answers = asked?.can_remember ? '/always · /deny REASON' : '/deny REASON';
  // Children ask side by side, so the call that an answer goes to may not be the last one printed.
  const what = asked?.child_id ? summaryOf(asked, SUBJECT_COLUMNS) : asked?.name;
  if (asked) return [line(`Allow ${what}? y or n`, answers), 'yellow'];
  const question = waitingQuestion(transcript);
  if (question) return [line(howToAnswer(questionOf(question)), turn?.status === 'paused' ? '/resume' : ''), 'yellow'];
  if (turn?.status === 'paused')
    return [line(turn.paused_by_restart ? 'paused by a restart' : 'paused', '/resume'), 'yellow'];
  if (callsIn(transcript, 'result')[0]) return [line("waiting for a client tool's result", 'Ctrl-C interrupts'), 'dim'];
  if (!turn) return [line(isChild ? 'ended' : 'idle', '/help'), 'dim'];
  return [line(isThinking(transcript) ? 'thinking' : 'running', 'type to steer · /help · Ctrl-C interrupts'), 'dim'];
}

export const isThinking = ({ thinking, draft }: Transcript) => thinking !== '' && !draft;

/** How a turn ended, or the turn that took a steer. Returns nothing until that is known. */
export function outcomeOf({ turns, steers }: Transcript, id: string): Turn['status'] | undefined {
  const steer = steers.get(id);
  if (steer?.status === 'dropped' || steer?.status === 'retracted') return 'cancelled';
  const turn = turns.get((steer?.status === 'delivered' ? steer.turn_id : steer?.promoted_turn_id) ?? id);
  return turn?.ended_at ? turn.status : undefined;
}
