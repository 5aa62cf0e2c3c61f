import { stripVTControlCharacters } from 'node:util';
import { textOf } from '../../protocol/text.ts';
import { type CallState, hasEnded, outputOf, tailOf, taskSubjectOf } from '../calls.ts';
import { type Change, changeOf } from '../changes.ts';
import { taskOf } from '../children.ts';
import type { Block, Message, MidturnEvent, Relay, Session, Steer, Transcript } from '../client.ts';
import { CUT_OFF, costNoticeOf, formatCost, lossOf, statusNoticeOf } from '../notices.ts';
import { numberedOptions, questionOf } from '../questions.ts';
import { isLost, isSettled, receiptOf } from '../steers.ts';
import { activeTurn } from '../transcript.ts';
import type { Past } from './past.ts';
import type { Colour, Screen } from './screen.ts';
import { clip, SUMMARY_COLUMNS } from './text.ts';

const STEER_COLOURS: Partial<Record<Steer['status'], Colour>> = { delivered: 'green', dropped: 'red' };
const NOTICE_COLOURS = { detail: 'dim', info: 'dim', warning: 'yellow', error: 'red' } as const;

const PLAN_MARKS = {
  pending: ['plain', '  [ ] '],
  in_progress: ['bold', '  [>] '],
  completed: ['dim', '  [x] '],
} as const;

/** Nobody can read more output than this at once, and drawing it all would block the keyboard. */
const BURST_CHARACTERS = 4000;
const RESULT_LINES = 3;
const GUTTER = '  │ ';
const CHILD_GUTTER = '  ├ ';
// biome-ignore lint/suspicious/noControlCharactersInRegex: the pattern finds an escape code
const UNFINISHED_CODE = /\x1b(\[[\d;]{0,40})?$/;

/** Prints a session's transcript: first its recent history, then what each event changes. */
export class Printer {
  transcript: Transcript;
  readonly #screen: Screen;
  readonly #childIds: string[];
  /** The call whose heading the next lines would stand under. */
  #headingId: string | undefined;

  constructor(screen: Screen, transcript: Transcript, childIds: string[]) {
    this.#screen = screen;
    this.#childIds = childIds;
    this.transcript = transcript;
  }

  printPast({ session, hasOlder }: Past): void {
    const { messages, calls } = this.transcript;
    const cost = session.cost && `cost ${formatCost(session.cost)}`;
    this.#screen.say([session.title, session.id, session.model, cost].filter(Boolean).join(' · '), 'dim');
    if (hasOlder) this.#screen.say(`Only the last ${messages.length} messages are shown.`, 'dim');
    const steers = [...this.transcript.steers.values()];
    const turn = activeTurn(this.transcript);
    const lost = steers.filter((steer) => isLost(steer) && steer.turn_id === turn?.id);
    const waiting = [...calls.values()].filter(isWaiting);
    for (const message of messages) {
      this.#message(message, false);
      for (const block of message.content) {
        const call = block.type === 'tool_use' && calls.get(block.id);
        if (call && !waiting.includes(call)) this.#call(call, undefined);
      }
      for (const steer of steers)
        if (steer.via === 'marker' && steer.after_message_id === message.id && !lost.includes(steer))
          this.#steer(steer);
    }
    if (session.plan.some(({ status }) => status !== 'completed')) this.#plan(session.plan);
    for (const steer of lost) this.#steer(steer);
    if (turn?.paused_by_restart) this.#screen.say(lossOf(lost.length), 'yellow', '· ');
    for (const call of waiting) this.#ask(call);
    for (const steer of steers) if (!isSettled(steer)) this.#steer(steer);
  }

  print(event: MidturnEvent): Change {
    const change = changeOf(this.transcript, event);
    const { before, after, message, calls, notice = statusNoticeOf(event) } = change;
    this.transcript = after;
    if (event.type === 'text.delta' && after.draft !== before.draft)
      this.#text(event.message_id, event.text, before.draft?.id !== event.message_id);
    if (event.type === 'tool.output') this.#output(event.call_id, event.text, outputOf(before, event.call_id));
    if (event.type === 'turn.ended' || (before.draft && !after.draft)) this.#screen.endStream();
    for (const { call, was } of calls) this.#call(call, was);
    if (message) this.#message(message, message.id === before.draft?.id);
    if (event.type === 'plan.updated') this.#plan(event.plan);
    if (event.type === 'relay.updated') this.#relay(event.relay);
    // A pending steer that was lost has an event of its own.
    if (event.type === 'turn.recovered')
      for (const steer of after.steers.values())
        if (steer.status === 'delivered' && event.lost_steers.includes(steer.id)) this.#steer(steer);
    if (notice) {
      const hint =
        event.type === 'files.rewound' && event.restored > 0
          ? ` ${activeTurn(after) ? 'After the turn, /redo' : '/redo'} takes that back.`
          : '';
      this.#screen.say(notice.text + hint, NOTICE_COLOURS[notice.level], '· ');
    } else if ('steer' in event) {
      const [steer, was] = [after.steers.get(event.steer.id), before.steers.get(event.steer.id)];
      const isNews = steer?.status !== was?.status || steer?.text !== was?.text;
      // An answer is printed as its question's result.
      if (steer && isNews && steer.status !== 'sending' && steer.via !== 'answer') this.#steer(steer);
    }
    const cost = costNoticeOf(event);
    if (cost) this.#screen.say(cost, 'dim', '· ');
    return change;
  }

  /** Prints a line for each call that a child starts, and for each that does not succeed. */
  printChild(task: CallState, { calls }: Change): void {
    for (const { call, was } of calls) {
      if (call.phase === was?.phase) continue;
      if (call.phase === 'running') this.#underTask(task, summaryOf(call), 'dim');
      else if (hasEnded(call) && call.phase !== 'ok')
        this.#underTask(task, `${summaryOf(call)}: ${call.phase}`, failureColourOf(call));
    }
  }

  #relay({ session_id, status }: Relay): void {
    const task = taskOf(this.transcript, session_id);
    if (task && status !== 'sending') this.#underTask(task, `↳ steer ${status}`, STEER_COLOURS[status] ?? 'yellow');
  }

  #underTask(task: CallState, line: string, colour: Colour): void {
    this.#heading(task);
    this.#screen.say(line, colour, CHILD_GUTTER);
  }

  #text(messageId: string, text: string, isStart: boolean): void {
    if (isStart) this.#screen.say('');
    this.#headingId = undefined;
    this.#screen.stream({ id: messageId, colour: 'plain', gutter: '' }, text);
  }

  #message({ id, role, content, stop_reason }: Message, wasStreamed: boolean): void {
    const words = wordsOf(content, role === 'user' ? '\n' : '');
    if (words && role === 'assistant' && !wasStreamed) this.#text(id, words, true);
    this.#screen.endStream();
    if (stop_reason === 'cut') this.#screen.say(CUT_OFF, 'dim', '· ');
    if (!words || role === 'assistant') return;
    this.#headingId = undefined;
    this.#screen.say('');
    this.#screen.say(words, 'bold', '» ');
  }

  #plan(plan: Session['plan']): void {
    this.#headingId = undefined;
    this.#screen.endStream();
    this.#screen.say('Plan', 'cyan', '• ');
    for (const { text, status } of plan) {
      const [colour, mark] = PLAN_MARKS[status];
      this.#screen.say(text, colour, mark);
    }
  }

  #steer(steer: Steer): void {
    const kind = steer.persist ? `${steer.intent} (persisted)` : steer.intent;
    const words = steer.text ? `: ${clip(steer.text, SUMMARY_COLUMNS)}` : '';
    this.#screen.say(
      `${kind} ${receiptOf(steer)}${words}`,
      (isLost(steer) ? 'red' : STEER_COLOURS[steer.status]) ?? 'yellow',
      '↳ ',
    );
  }

  #call(call: CallState, was: CallState | undefined): void {
    const { phase, job, result, task_child_id } = call;
    // A plan and a question are printed in place of their calls.
    if (call.name === 'ask_user' && phase === 'running') return;
    if (call.name === 'plan' && (phase === 'running' || phase === 'ok')) return;
    if (phase !== was?.phase && isWaiting(call)) this.#ask(call);
    else if (phase !== 'planned' && (!was || was.phase === 'planned')) this.#heading(call, '• ');
    if (task_child_id && !was?.task_child_id) {
      const number = this.#childIds.indexOf(task_child_id) + 1 || this.#childIds.push(task_child_id);
      this.#underTask(call, `sub-agent ${number} · /open ${number}`, 'dim');
    }
    if (result && !was?.result) this.#result(call, result);
    if (job?.ended_at && !was?.job?.ended_at) {
      this.#headingId = undefined;
      this.#screen.endStream();
      this.#screen.say(`${summaryOf(call)}, in the background, has ended: ${phase}`, failureColourOf(call), '· ');
    }
  }

  /** Whoever approves a call sees all of its input, never a summary. */
  #ask(call: CallState): void {
    const { call_id, input, phase, reason } = call;
    this.#headingId = call_id;
    this.#screen.endStream();
    if (phase === 'answer') {
      this.#screen.say(questionOf(call).question, 'yellow', '? ');
      for (const option of numberedOptions(questionOf(call))) this.#screen.say(option, 'plain', '    ');
      return;
    }
    const why = reason ? `: ${reason}` : '';
    this.#screen.say(
      `${nameOf(call)} waits for ${phase === 'approval' ? `your approval${why}` : 'its client'}`,
      'yellow',
      '? ',
    );
    for (const [field, value] of Object.entries(input)) {
      this.#screen.say(`${field}: ${typeof value === 'string' ? value : JSON.stringify(value)}`, 'plain', '    ');
    }
  }

  /** Several calls run at once, so a call is named again whenever something else came between. */
  #heading(call: CallState, bullet = '… '): void {
    if (this.#headingId === call.call_id) return;
    this.#headingId = call.call_id;
    this.#screen.endStream();
    const step = bullet === '• ' && this.#stepOf(call);
    this.#screen.say(step ? `${summaryOf(call)} (step ${step})` : summaryOf(call), 'cyan', bullet);
  }

  /** The number that `/diff` and `/undo` take. */
  #stepOf({ call_id }: CallState): number | null | undefined {
    const hasCall = ({ content }: Message) =>
      content.some((block) => block.type === 'tool_use' && block.id === call_id);
    return this.transcript.messages.findLast(hasCall)?.step;
  }

  #output(callId: string, piece: string, earlier: string): void {
    // An escape code can be split between two pieces, so its start is held back until the rest has come.
    const whole = (UNFINISHED_CODE.exec(earlier.slice(-50))?.[0] ?? '') + piece;
    const text = stripVTControlCharacters(whole.replace(UNFINISHED_CODE, ''));
    const shown = this.#screen.isTerminal && text.length > BURST_CHARACTERS ? endOf(text) : text;
    const call = this.transcript.calls.get(callId);
    if (call) this.#heading(call);
    this.#screen.stream({ id: callId, colour: 'dim', gutter: GUTTER }, shown);
  }

  /** Prints the start of a result, unless the output was seen as it came, and then any outcome but success. */
  #result(call: CallState, result: Block[]): void {
    const text = outputOf(this.transcript, call.call_id) ? '' : stripVTControlCharacters(wordsOf(result, '\n')).trim();
    const lines = text ? text.split('\n') : [];
    const isOk = call.phase === 'ok' || call.job?.detached;
    this.#screen.endStream();
    if (text || !isOk) this.#heading(call);
    for (const line of lines.slice(0, RESULT_LINES)) this.#screen.say(clip(line, SUMMARY_COLUMNS), 'dim', GUTTER);
    if (lines.length > RESULT_LINES) this.#screen.say(`… ${lines.length} lines in all`, 'dim', GUTTER);
    if (!isOk) this.#screen.say(`${call.name}: ${call.phase}`, failureColourOf(call), '  └ ');
  }
}

const isWaiting = ({ phase }: CallState) => phase === 'approval' || phase === 'result' || phase === 'answer';

const failureColourOf = ({ phase }: CallState): Colour => (phase === 'error' ? 'red' : 'yellow');

const nameOf = ({ name, child_id }: Pick<CallState, 'name' | 'child_id'>) =>
  child_id ? `a sub-agent's ${name}` : name;

export function summaryOf(call: Pick<CallState, 'name' | 'input' | 'child_id'>, columns = SUMMARY_COLUMNS): string {
  const { input } = call;
  const subject =
    taskSubjectOf(call) ?? Object.values(input).find((value) => typeof value === 'string') ?? JSON.stringify(input);
  return `${nameOf(call)} ${clip(subject, columns)}`;
}

function wordsOf(content: Block[], separator: string): string {
  const images = content.filter((block) => block.type === 'image').map(() => '[image]');
  return [textOf(content, separator), ...images].filter(Boolean).join(' ');
}

function endOf(burst: string): string {
  const end = tailOf(burst, BURST_CHARACTERS / 4);
  return `\n… ${burst.length - end.length} characters not shown\n${end}`;
}
