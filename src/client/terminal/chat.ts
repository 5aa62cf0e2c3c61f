import { EventEmitter, once } from 'node:events';
import { createInterface } from 'node:readline';
import { callsIn } from '../calls.ts';
import { Children } from '../children.ts';
import { type ConnectionState, Midturn } from '../client.ts';
import { activeTurn } from '../transcript.ts';
import type { ChatContext } from './context.ts';
import { type Keyboard, LineEditor } from './line-editor.ts';
import { type Past, recentPast } from './past.ts';
import { Printer } from './printer.ts';
import { type Output, Screen } from './screen.ts';
import { Sender } from './sender.ts';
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

/** Attaches to a session until the user leaves, or piped input has been answered. The session goes on afterwards. */
export async function chat({ url, token, sessionId, workdir }: Options, stdio: Stdio = process): Promise<void> {
  try {
    // A wrong address is reported at once. Only a server that has answered is worth waiting for.
    const withoutRetries = new Midturn({ url, token, retries: 0 });
    const session = await (sessionId === undefined
      ? createSession(withoutRetries, workdir, stdio.stdin.isTTY === true)
      : withoutRetries.getSession(sessionId));
    const midturn = new Midturn({ url, token });
    await new Chat(midturn, await recentPast(midturn, session.id), stdio).run();
  } catch (error) {
    // The caller prints the message, which may contain a server's words.
    if (error instanceof Error && escapeControlCodes(error.message) !== error.message)
      error.message = escapeControlCodes(error.message);
    throw error;
  }
}

/** Nobody could answer a question for a pipe. An owner's token brings its own settings. */
async function createSession(midturn: Midturn, workdir: string | undefined, hasKeyboard: boolean) {
  const mayAsk = hasKeyboard && (await midturn.whoami()).kind === 'operator';
  return midturn.createSession({ workdir, ...(mayAsk && { questions: true }) });
}

/** The session on the screen. */
interface View extends Past {
  printer: Printer;
  /** Aborted when another takes its place. */
  closing: AbortController;
}

class Chat implements ChatContext {
  readonly midturn: Midturn;
  readonly screen: Screen;
  readonly hasKeyboard: boolean;
  readonly childIds: string[] = [];
  readonly leaving = new AbortController();
  readonly #stdio: Stdio;
  readonly #sender = new Sender(this);
  readonly #progress = new EventEmitter();
  #view: View;
  #isOnline = true;

  constructor(midturn: Midturn, past: Past, stdio: Stdio) {
    this.midturn = midturn;
    this.screen = new Screen(stdio.stdout);
    this.hasKeyboard = stdio.stdin.isTTY === true;
    this.#stdio = stdio;
    this.#view = this.#show(past);
  }

  get session() {
    return this.#view.session;
  }

  get printer() {
    return this.#view.printer;
  }

  async open(sessionId: string): Promise<void> {
    const past = await recentPast(this.midturn, sessionId, this.leaving.signal);
    this.#view.closing.abort();
    this.screen.endStream();
    this.screen.say('');
    this.#view = this.#show(past);
  }

  #show(past: Past): View {
    const printer = new Printer(this.screen, past.transcript, this.childIds);
    printer.printPast(past);
    return { ...past, printer, closing: new AbortController() };
  }

  async run(): Promise<void> {
    const { stdin, stdout } = this.#stdio;
    const leave = () => this.leaving.abort();
    // An error from stdout means that its reader has gone, as `head` does.
    stdout.on('error', leave);
    this.#stdio.once('SIGTERM', leave);
    const stopReading = stdin.isTTY && this.screen.isTerminal ? this.#readKeys() : this.#readLines();
    try {
      while (!this.leaving.signal.aborted) await this.#watch(this.#view);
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

  async #watch({ session, printer, lastEventId, closing }: View): Promise<void> {
    const signal = AbortSignal.any([this.leaving.signal, closing.signal]);
    const onState = (state: ConnectionState) => {
      this.#isOnline = state !== 'reconnecting';
      this.#showStatus();
    };
    const children = new Children(this.midturn, signal, (task, change) => printer.printChild(task, change));
    children.follow(printer.transcript);
    // A child has one turn, after which the server may keep closing its stream. Its last screen stays until /back.
    const isOver = session.parent && !session.active_turn_id && session.last_event_id === lastEventId;
    this.#showStatus();
    for await (const event of isOver ? [] : this.midturn.events(session.id, { after: lastEventId, signal, onState })) {
      await children.catchUp(event);
      if (signal.aborted) return;
      const { before, after } = printer.print(event);
      if (event.type === 'task.started') children.follow(after);
      // The status reads every turn and steer, which is too much work for each delta.
      const isDelta = 'text' in event;
      if (!isDelta || isThinking(before) !== isThinking(after)) this.#showStatus();
      if (!isDelta) this.#progress.emit('change');
      if (session.parent && event.type === 'turn.ended') break;
    }
    if (!signal.aborted) await once(signal, 'abort');
  }

  #showStatus(): void {
    const { transcript } = this.printer;
    const { unanswered, review, words } = this.#sender;
    const unsent = unanswered ? 'still trying to send your line · ' : '';
    if (!this.#isOnline) return this.screen.setStatus(`reconnecting · ${unsent}Ctrl-C leaves`, 'red');
    if (review.isAsking) return this.screen.setStatus('Undo? y or n', 'yellow');
    const canResend = words.lost(activeTurn(transcript)?.id).length > 0;
    this.screen.setStatus(...statusOf(transcript, { canResend, isChild: this.session.parent !== null }));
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
        if (this.#sender.review.isAsking) {
          this.#sender.review.decline();
          this.#showStatus();
        } else if (this.#canInterrupt) void this.#sender.interrupt();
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
    const outcomes = () => this.#sender.words.sent.map((id) => outcomeOf(this.printer.transcript, id));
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
    const isAsked = callsIn(transcript, 'approval')[0] ?? callsIn(transcript, 'answer')[0];
    if (!isAsked && activeTurn(transcript)?.status !== 'paused') return;
    // The last line may have approved the call or resumed the turn, with the event still on its way.
    const { status } = await this.midturn.getSession(this.session.id, { signal: this.leaving.signal });
    if (status !== 'waiting' && status !== 'paused') return;
    throw new Error(`The input has ended, and the turn is ${status}. To go on: midturn chat ${this.session.id}`);
  }
}
