import { EventEmitter, once } from 'node:events';
import { createInterface } from 'node:readline';
import { newest } from '../../protocol/pages.ts';
import { callsIn, callUpdatesIn } from '../calls.ts';
import { type ConnectionState, Midturn, type Session } from '../client.ts';
import { isSettled } from '../steers.ts';
import { activeTurn, applyHistory, EMPTY_TRANSCRIPT } from '../transcript.ts';
import { type Keyboard, LineEditor } from './line-editor.ts';
import { Printer } from './printer.ts';
import { type Output, Screen } from './screen.ts';
import { type ChatContext, Sender } from './sender.ts';
import { isThinking, outcomeOf, statusOf } from './status.ts';
import { escapeControlCodes } from './text.ts';

interface Options {
  url: string;
  token: string;
  /** By default, a new session. */
  sessionId?: string | undefined;
  /** The folder of a new session. By default the server makes one. */
  workdir?: string | undefined;
}

/** What the chat needs of `process`. */
interface Stdio extends Pick<EventEmitter, 'once' | 'off'> {
  stdin: Keyboard;
  stdout: Output;
}

const RECENT_MESSAGES = 20;

/** Attaches to a session until the user leaves, or piped input has been answered. The session goes on afterwards. */
export async function chat({ url, token, sessionId, workdir }: Options, stdio: Stdio = process): Promise<void> {
  try {
    // A wrong address is reported at once. Only a server that has answered is worth waiting for.
    const withoutRetries = new Midturn({ url, token, retries: 0 });
    const session = await (sessionId === undefined
      ? withoutRetries.createSession({ workdir })
      : withoutRetries.getSession(sessionId));
    const midturn = new Midturn({ url, token });
    await new Chat(midturn, session, await recentPast(midturn, session.id), stdio).run();
  } catch (error) {
    // The caller prints the message, which may contain a server's words.
    if (error instanceof Error && escapeControlCodes(error.message) !== error.message)
      error.message = escapeControlCodes(error.message);
    throw error;
  }
}

type Past = Awaited<ReturnType<typeof recentPast>>;

async function recentPast(midturn: Midturn, sessionId: string) {
  // The page comes first. Whatever changes after it is in the events that follow its `last_event_id`.
  const page = await midturn.listMessages(sessionId, { order: 'desc', limit: RECENT_MESSAGES });
  const [{ active_turn_id }, turns, steers, calls, jobs] = await Promise.all([
    midturn.getSession(sessionId),
    newest(100, (query) => midturn.listTurns(sessionId, query)),
    newest(100, (query) => midturn.listSteers(sessionId, query)),
    newest(100, (query) => midturn.listToolCalls(sessionId, query)),
    newest(1000, (query) => midturn.listJobs(sessionId, query)),
  ]);
  if (active_turn_id) turns.push(await midturn.getTurn(sessionId, active_turn_id));
  // Whatever has ended since the page was read is left to its event, which would otherwise change and print nothing.
  const isInPage = (id: string | null) => page.data.some((message) => message.id === id);
  const uses = new Set(page.data.flatMap(callUpdatesIn).map(({ call_id }) => call_id));
  const transcript = applyHistory(EMPTY_TRANSCRIPT, {
    messages: page.data.toReversed(),
    turns: turns.filter(({ ended_at }) => !ended_at),
    steers: steers.filter((steer) => !isSettled(steer) || isInPage(steer.after_message_id)).reverse(),
    calls: calls.filter(({ call_id }) => uses.has(call_id)).reverse(),
    jobs: jobs.filter(({ ended_at }) => !ended_at).reverse(),
  });
  return { transcript, lastEventId: page.last_event_id, hasOlder: page.next_cursor !== null };
}

class Chat implements ChatContext {
  readonly midturn: Midturn;
  readonly session: Session;
  readonly screen: Screen;
  readonly printer: Printer;
  readonly leaving = new AbortController();
  readonly #stdio: Stdio;
  readonly #sender = new Sender(this);
  readonly #after: string;
  readonly #progress = new EventEmitter();
  #isOnline = true;

  constructor(midturn: Midturn, session: Session, { transcript, lastEventId, hasOlder }: Past, stdio: Stdio) {
    this.midturn = midturn;
    this.session = session;
    this.screen = new Screen(stdio.stdout);
    this.printer = new Printer(this.screen, transcript);
    this.#stdio = stdio;
    this.#after = lastEventId;
    this.screen.say([session.title, session.id, session.model].filter(Boolean).join(' · '), 'dim');
    if (hasOlder) this.screen.say(`Only the last ${transcript.messages.length} messages are shown.`, 'dim');
    this.printer.printHistory();
  }

  async run(): Promise<void> {
    const { stdin, stdout } = this.#stdio;
    const leave = () => this.leaving.abort();
    // An error from stdout means that its reader has gone, as `head` does.
    stdout.on('error', leave);
    this.#stdio.once('SIGTERM', leave);
    const stopReading = stdin.isTTY && this.screen.isTerminal ? this.#readKeys() : this.#readLines();
    try {
      await this.#watch();
      if (stdin.isTTY) this.screen.say(`To come back: midturn chat ${this.session.id}`, 'dim');
    } finally {
      leave();
      stopReading();
      await this.#sender.done;
      this.screen.close();
      this.#stdio.off('SIGTERM', leave);
    }
    const { reason } = this.leaving.signal;
    if (reason.name !== 'AbortError') throw reason;
  }

  async #watch(): Promise<void> {
    const onState = (state: ConnectionState) => {
      this.#isOnline = state !== 'reconnecting';
      this.#showStatus();
    };
    const options = { after: this.#after, signal: this.leaving.signal, onState };
    for await (const event of this.midturn.events(this.session.id, options)) {
      const { before, after } = this.printer.print(event);
      // The status reads every turn and steer, which is too much work for each delta.
      const isDelta = 'text' in event;
      if (!isDelta || isThinking(before) !== isThinking(after)) this.#showStatus();
      if (!isDelta) this.#progress.emit('change');
    }
  }

  #showStatus(): void {
    const unsent = this.#sender.unanswered ? 'still trying to send your line · ' : '';
    if (this.#isOnline) this.screen.setStatus(...statusOf(this.printer.transcript));
    else this.screen.setStatus(`reconnecting · ${unsent}Ctrl-C leaves`, 'red');
  }

  get #canInterrupt(): boolean {
    return this.#isOnline && activeTurn(this.printer.transcript) !== undefined;
  }

  #readKeys(): () => void {
    const editor = new LineEditor(this.#stdio.stdin, this.screen, {
      line: (text) => {
        this.#sender.submit(text);
        this.#showStatus();
        void this.#sender.done.then(() => this.#showStatus());
      },
      end: () => this.leaving.signal.aborted || this.#sender.submit('/quit'),
      ctrlC: () => {
        if (this.#canInterrupt) void this.#sender.interrupt();
        // Just after Enter, the turn to interrupt is the one that is on its way.
        else if (this.#isOnline && this.#sender.unanswered) this.#sender.submit('/stop');
        else if (editor.isEmpty) this.leaving.abort();
        else editor.clear();
      },
    });
    return () => editor.close();
  }

  #readLines(): () => void {
    const leave = (reason?: unknown) => this.leaving.abort(reason);
    const interrupt = async () => {
      if (this.#canInterrupt) await this.#sender.interrupt();
      leave(new Error('Interrupted.'));
    };
    const lines = createInterface({ input: this.#stdio.stdin, terminal: false, crlfDelay: Number.POSITIVE_INFINITY })
      .on('line', (text) => this.#sender.submit(text))
      .once('close', () => this.#waitForOutcomes().then(leave, leave));
    this.#stdio.once('SIGINT', interrupt);
    return () => {
      this.#stdio.off('SIGINT', interrupt);
      lines.close();
    };
  }

  /** After the last piped line: waits until all that was sent has been shown, and throws if any of it failed. */
  async #waitForOutcomes(): Promise<void> {
    const { signal } = this.leaving;
    await this.#sender.done;
    const outcomes = () => this.#sender.sent.map((id) => outcomeOf(this.printer.transcript, id));
    while (outcomes().includes(undefined)) {
      await Promise.all([once(this.#progress, 'change', { signal }), this.#refuseToWaitForAPerson()]);
    }
    if (this.#sender.refusals) throw new Error('Not every line was carried out.');
    if (outcomes().some((outcome) => outcome !== 'completed' && outcome !== 'cancelled')) {
      throw new Error('Not every turn completed.');
    }
  }

  async #refuseToWaitForAPerson(): Promise<void> {
    const { transcript } = this.printer;
    if (!callsIn(transcript, 'approval')[0] && activeTurn(transcript)?.status !== 'paused') return;
    // The last line may have approved the call or resumed the turn, with the event still on its way.
    const { status } = await this.midturn.getSession(this.session.id, { signal: this.leaving.signal });
    if (status !== 'waiting' && status !== 'paused') return;
    throw new Error(`The input has ended, and the turn is ${status}. To go on: midturn chat ${this.session.id}`);
  }
}
