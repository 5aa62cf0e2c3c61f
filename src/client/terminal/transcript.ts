import type { Job, Message, MidturnEvent, Steer, WaitingCall } from '../client.ts';
import { noticeOf } from '../notices.ts';
import { isSettled } from '../steers.ts';
import { Calls, wordsOf } from './calls.ts';
import { receiptOf } from './receipt.ts';
import { clip, SUMMARY_COLUMNS } from './rows.ts';
import type { Colour, Screen } from './screen.ts';

const STEER_COLOURS: Partial<Record<Steer['status'], Colour>> = { delivered: 'green', dropped: 'red' };

/** Tells a session's story on the screen: first its recent history, then its events. */
export class Transcript {
  readonly #screen: Screen;
  readonly #calls: Calls;
  /** The messages and steers of the history, which the first events may tell of again. */
  readonly #recalled = new Set<string>();
  #streamingId: string | undefined;

  constructor(screen: Screen) {
    this.#screen = screen;
    this.#calls = new Calls(screen);
  }

  recall(messages: Message[], steers: Steer[], waiting: Iterable<WaitingCall>, jobs: Job[]): void {
    for (const message of messages) {
      this.#message(message);
      this.#recalled.add(message.id);
      const delivered = steers.filter(
        ({ via, after_message_id }) => via === 'marker' && after_message_id === message.id,
      );
      for (const steer of delivered) this.#steer(steer);
    }
    for (const job of jobs) this.#calls.jobStarted(job);
    for (const call of waiting) this.#calls.ask(call);
    this.#calls.announceAll();
    for (const steer of steers) {
      if (!isSettled(steer)) this.#steer(steer);
      this.#recalled.add(steer.id);
    }
  }

  /** Event types may grow, so one that is not known here is passed over. */
  show(event: MidturnEvent): void {
    if (event.type === 'steer.sending' || (event.type === 'steer.pending' && this.#recalled.has(event.steer.id)))
      return;
    if ('steer' in event && event.type !== 'steer.forgotten') this.#steer(event.steer);
    else if (event.type === 'text.delta') this.#text(event.message_id, event.text);
    else if (event.type === 'message.completed') this.#message(event.message);
    else if (event.type === 'tool.started') this.#calls.announce(event.call_id);
    else if (event.type === 'tool.waiting') this.#calls.ask(event);
    else if (event.type === 'tool.output') this.#calls.output(event.call_id, event.text);
    else if (event.type === 'tool.finished') this.#calls.finished(event.call_id, event.outcome, event.result);
    else if (event.type === 'job.started') this.#calls.jobStarted(event.job);
    else if (event.type === 'job.ended') this.#calls.jobEnded(event.job);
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
    this.#calls.current = undefined;
    this.#screen.stream({ id: messageId, colour: 'plain', gutter: '' }, text);
  }

  #message({ id, role, content }: Message): void {
    if (this.#recalled.has(id)) return;
    const words = wordsOf(content, role === 'user' ? '\n' : '');
    if (words && role === 'assistant' && id !== this.#streamingId) this.#text(id, words);
    this.#screen.endStream();
    for (const block of content) this.#calls.read(block);
    if (words && role === 'user') {
      this.#calls.current = undefined;
      this.#screen.say('');
      this.#screen.say(words, 'bold', '» ');
    }
  }

  #steer(steer: Steer): void {
    const kind = steer.persist ? `${steer.intent} (persisted)` : steer.intent;
    const words = steer.text ? `: ${clip(steer.text, SUMMARY_COLUMNS)}` : '';
    this.#screen.say(`${kind} ${receiptOf(steer)}${words}`, STEER_COLOURS[steer.status] ?? 'yellow', '↳ ');
  }
}
