import { textOf, wholeCharacters } from '../../protocol/text.ts';
import type { Block, Job, Message, MidturnEvent, Outcome, Steer, Turn, WaitingCall } from '../client.ts';
import { isSettled } from '../steers.ts';
import { receiptOf } from './receipt.ts';
import { clip } from './rows.ts';
import type { Colour, Screen } from './screen.ts';

interface OpenCall {
  name: string;
  input: Record<string, unknown>;
  announced?: boolean;
  asked?: boolean;
  streamed?: boolean;
}

/** Nobody can read more than this at once, and drawing it all would block the keyboard. */
const BURST_CHARACTERS = 4000;
const RESULT_LINES = 3;
const SUMMARY_COLUMNS = 160;
const STEER_COLOURS: Partial<Record<Steer['status'], Colour>> = { delivered: 'green', dropped: 'red' };

/** Tells a session's story on the screen: first its recent history, then its events. */
export class Transcript {
  readonly #screen: Screen;
  /** Calls whose results are still to come. */
  readonly #calls = new Map<string, OpenCall>();
  /** The messages and steers of the history, which the first events may tell of again. */
  readonly #recalled = new Set<string>();
  #streamingId: string | undefined;

  constructor(screen: Screen) {
    this.#screen = screen;
  }

  recall(messages: Message[], steers: Steer[], waiting: Iterable<WaitingCall>): void {
    for (const message of messages) {
      this.#message(message);
      this.#recalled.add(message.id);
      const delivered = steers.filter(
        ({ via, after_message_id }) => via === 'marker' && after_message_id === message.id,
      );
      for (const steer of delivered) this.#steer(steer);
    }
    for (const call of waiting) this.#ask(call);
    for (const callId of this.#calls.keys()) this.#announce(callId);
    for (const steer of steers) {
      if (!isSettled(steer)) this.#steer(steer);
      this.#recalled.add(steer.id);
    }
  }

  /** Event types may grow, so one that is not known here is passed over. */
  show(event: MidturnEvent): void {
    if (event.type === 'steer.pending' && this.#recalled.has(event.steer.id)) return;
    if ('steer' in event) this.#steer(event.steer);
    else if (event.type === 'text.delta') this.#text(event.message_id, event.text);
    else if (event.type === 'message.completed') this.#message(event.message);
    else if (event.type === 'tool.started') this.#announce(event.call_id);
    else if (event.type === 'tool.waiting') this.#ask(event);
    else if (event.type === 'tool.output') this.#output(event.call_id, event.text);
    else if (event.type === 'tool.finished') this.#finished(event.call_id, event.outcome);
    else if (event.type === 'job.ended') this.#jobEnded(event.job);
    else {
      if (event.type === 'message.discarded' || event.type === 'turn.ended') this.#screen.endStream();
      const notice = noticeOf(event);
      if (notice) this.#screen.say(...notice, '· ');
    }
  }

  #text(messageId: string, text: string): void {
    if (this.#recalled.has(messageId)) return;
    if (this.#streamingId !== messageId) this.#screen.say('');
    this.#streamingId = messageId;
    this.#screen.stream({ id: messageId, colour: 'plain', gutter: '' }, text);
  }

  #message({ id, role, content }: Message): void {
    if (this.#recalled.has(id)) return;
    const words = wordsOf(content, role === 'user' ? '\n' : '');
    if (words && role === 'assistant' && id !== this.#streamingId) this.#text(id, words);
    this.#screen.endStream();
    for (const block of content) {
      if (block.type === 'tool_use') this.#calls.set(block.id, { name: block.name, input: block.input });
      if (block.type === 'tool_result') this.#result(block);
    }
    if (words && role === 'user') {
      this.#screen.say('');
      this.#screen.say(words, 'bold', '» ');
    }
  }

  #announce(callId: string): void {
    const call = this.#calls.get(callId);
    if (!call || call.announced) return;
    call.announced = true;
    const gist = Object.values(call.input).find((value) => typeof value === 'string') ?? JSON.stringify(call.input);
    this.#screen.endStream();
    this.#screen.say(`${call.name} ${clip(gist, SUMMARY_COLUMNS)}`, 'cyan', '• ');
  }

  /** Whoever approves a call sees all of its input, never a summary. */
  #ask({ call_id, name, input, for: need }: WaitingCall): void {
    if (this.#calls.get(call_id)?.asked) return;
    this.#calls.set(call_id, { name, input, announced: true, asked: true });
    this.#screen.endStream();
    this.#screen.say(`${name} waits for ${need === 'approval' ? 'your approval' : 'its client'}`, 'yellow', '? ');
    for (const [field, value] of Object.entries(input)) {
      this.#screen.say(`${field}: ${typeof value === 'string' ? value : JSON.stringify(value)}`, 'plain', '    ');
    }
  }

  #output(callId: string, text: string): void {
    const call = this.#calls.get(callId);
    if (call) call.streamed = true;
    const shown = this.#screen.isTerminal && text.length > BURST_CHARACTERS ? endOf(text) : text;
    this.#screen.stream({ id: callId, colour: 'dim', gutter: '  │ ' }, shown);
  }

  #finished(callId: string, outcome: Outcome): void {
    this.#announce(callId);
    this.#screen.endStream();
    const name = this.#calls.get(callId)?.name ?? 'call';
    if (outcome !== 'ok') this.#screen.say(`${name}: ${outcome}`, outcome === 'error' ? 'red' : 'yellow', '  └ ');
  }

  #jobEnded({ name, status }: Job): void {
    this.#screen.endStream();
    this.#screen.say(`${name}, in the background, has ended: ${status}`, status === 'error' ? 'red' : 'yellow', '· ');
  }

  /** The start of a result, unless it was seen as it came. */
  #result({ tool_use_id, content }: Extract<Block, { type: 'tool_result' }>): void {
    this.#announce(tool_use_id);
    const call = this.#calls.get(tool_use_id);
    this.#calls.delete(tool_use_id);
    const text = wordsOf(content, '\n').trim();
    if (!call || call.streamed || !text) return;
    const lines = text.split('\n');
    for (const line of lines.slice(0, RESULT_LINES)) this.#screen.say(clip(line, SUMMARY_COLUMNS), 'dim', '  │ ');
    if (lines.length > RESULT_LINES) this.#screen.say(`… ${lines.length} lines in all`, 'dim', '  │ ');
  }

  #steer(steer: Steer): void {
    const kind = steer.persist ? `${steer.intent} (persisted)` : steer.intent;
    const words = steer.text ? `: ${clip(steer.text, SUMMARY_COLUMNS)}` : '';
    this.#screen.say(`${kind} ${receiptOf(steer)}${words}`, STEER_COLOURS[steer.status] ?? 'yellow', '↳ ');
  }
}

function endOf(burst: string): string {
  const cut = wholeCharacters(burst, burst.length - BURST_CHARACTERS / 4);
  return `\n… ${cut} characters not shown\n${burst.slice(cut)}`;
}

function wordsOf(content: Block[], separator: string): string {
  const images = content.filter((block) => block.type === 'image').map(() => '[image]');
  return [textOf(content, separator), ...images].filter(Boolean).join(' ');
}

type Notice = [text: string, colour: Colour];

function noticeOf(event: MidturnEvent): Notice | undefined {
  switch (event.type) {
    case 'turn.paused':
      return ['Paused. What is in flight will finish.', 'yellow'];
    case 'turn.resumed':
      return ['Resumed.', 'dim'];
    case 'turn.ended':
      return endingOf(event.turn);
    case 'message.discarded':
      return [`The unfinished reply was discarded (${event.reason}).`, 'yellow'];
    case 'model.retrying':
      return [`Trying the model again: ${event.error.message}`, 'yellow'];
    case 'plugin.failed':
      return [`The plugin ${event.plugin} failed in ${event.hook} (${event.reason}).`, 'yellow'];
    case 'marker.defanged':
      return [`Text from ${event.source} imitated a steer, and was defanged.`, 'yellow'];
    case 'turn.recovered':
      if (event.lost_steers.length === 0) return ['The server was interrupted, and the turn goes on.', 'dim'];
      return [
        'A restart lost steers that were not persisted, so the turn is paused. Send them again, and /resume.',
        'yellow',
      ];
    case 'history.omitted':
      return [`Requests now leave out ${event.what.replace('_', ' ')}, which the provider would not take.`, 'yellow'];
    case 'history.compacted':
      return ['The history was compacted.', 'dim'];
    default:
      return undefined;
  }
}

function endingOf({ status, reason, error, stop_reason, stop_details }: Turn): Notice | undefined {
  if (status === 'failed') return [`The turn failed: ${error?.message ?? reason}`, 'red'];
  if (stop_reason === 'refusal') return [`The model refused. ${stop_details?.explanation ?? ''}`.trim(), 'yellow'];
  if (reason === 'answered') return undefined;
  const why = reason === 'user' ? '' : ` (${reason})`;
  return [`The turn ${status === 'completed' ? 'ended' : `was ${status}`}${why}.`, 'yellow'];
}
