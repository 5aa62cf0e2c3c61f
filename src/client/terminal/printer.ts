import { stripVTControlCharacters } from 'node:util';
import { textOf } from '../../protocol/text.ts';
import { type CallState, callsIn, outputOf, tailOf, taskSubjectOf } from '../calls.ts';
import { type Change, changeOf } from '../changes.ts';
import type { Block, Message, MidturnEvent, Steer, Transcript } from '../client.ts';
import { statusNoticeOf } from '../notices.ts';
import { isSettled, receiptOf } from '../steers.ts';
import type { Colour, Screen } from './screen.ts';
import { clip, SUMMARY_COLUMNS } from './text.ts';

const STEER_COLOURS: Partial<Record<Steer['status'], Colour>> = { delivered: 'green', dropped: 'red' };
const NOTICE_COLOURS = { detail: 'dim', info: 'dim', warning: 'yellow', error: 'red' } as const;

/** Nobody can read more output than this at once, and drawing it all would block the keyboard. */
const BURST_CHARACTERS = 4000;
const RESULT_LINES = 3;
const GUTTER = '  │ ';
// biome-ignore lint/suspicious/noControlCharactersInRegex: the pattern finds an escape code
const UNFINISHED_CODE = /\x1b(\[[\d;]{0,40})?$/;

/** Prints a session's transcript: first its recent history, then what each event changes. */
export class Printer {
  transcript: Transcript;
  readonly #screen: Screen;
  /** The call whose heading the next lines would stand under. */
  #headingId: string | undefined;

  constructor(screen: Screen, transcript: Transcript) {
    this.#screen = screen;
    this.transcript = transcript;
  }

  printHistory(): void {
    const { messages, calls } = this.transcript;
    const steers = [...this.transcript.steers.values()];
    const waiting = [...callsIn(this.transcript, 'approval'), ...callsIn(this.transcript, 'result')];
    for (const message of messages) {
      this.#message(message, false);
      for (const block of message.content) {
        const call = block.type === 'tool_use' && calls.get(block.id);
        if (call && !waiting.includes(call)) this.#call(call, undefined);
      }
      for (const steer of steers)
        if (steer.via === 'marker' && steer.after_message_id === message.id) this.#steer(steer);
    }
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
    if (notice) this.#screen.say(notice.text, NOTICE_COLOURS[notice.level], '· ');
    else if ('steer' in event) {
      const [steer, was] = [after.steers.get(event.steer.id), before.steers.get(event.steer.id)];
      const isNews = steer?.status !== was?.status || steer?.text !== was?.text;
      if (steer && isNews && steer.status !== 'sending') this.#steer(steer);
    }
    return change;
  }

  #text(messageId: string, text: string, isStart: boolean): void {
    if (isStart) this.#screen.say('');
    this.#headingId = undefined;
    this.#screen.stream({ id: messageId, colour: 'plain', gutter: '' }, text);
  }

  #message({ id, role, content }: Message, wasStreamed: boolean): void {
    const words = wordsOf(content, role === 'user' ? '\n' : '');
    if (words && role === 'assistant' && !wasStreamed) this.#text(id, words, true);
    this.#screen.endStream();
    if (!words || role === 'assistant') return;
    this.#headingId = undefined;
    this.#screen.say('');
    this.#screen.say(words, 'bold', '» ');
  }

  #steer(steer: Steer): void {
    const kind = steer.persist ? `${steer.intent} (persisted)` : steer.intent;
    const words = steer.text ? `: ${clip(steer.text, SUMMARY_COLUMNS)}` : '';
    this.#screen.say(`${kind} ${receiptOf(steer)}${words}`, STEER_COLOURS[steer.status] ?? 'yellow', '↳ ');
  }

  #call(call: CallState, was: CallState | undefined): void {
    const { phase, job, result } = call;
    if (phase !== was?.phase && (phase === 'approval' || phase === 'result')) this.#ask(call);
    else if (phase !== 'planned' && (!was || was.phase === 'planned')) this.#heading(call, '• ');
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
    this.#screen.say(summaryOf(call), 'cyan', bullet);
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
