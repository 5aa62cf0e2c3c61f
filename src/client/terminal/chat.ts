import { EventEmitter, once } from 'node:events';
import { createInterface } from 'node:readline';
import { newest } from '../../protocol/pages.ts';
import { type ConnectionState, Midturn, type Session } from '../client.ts';
import { Activity } from './activity.ts';
import { Editor, type Keyboard } from './editor.ts';
import { harmless } from './harmless.ts';
import { type Output, Screen } from './screen.ts';
import { type Attached, runningJobs, Sender } from './sender.ts';
import { Transcript } from './transcript.ts';

interface Options {
  url: string;
  token: string;
  /** By default, a new session. */
  sessionId?: string | undefined;
  /** The folder of a new session. By default the server makes one. */
  workdir?: string | undefined;
}

/** What the chat needs of `process`. */
interface Host extends Pick<EventEmitter, 'once' | 'off'> {
  stdin: Keyboard;
  stdout: Output;
}

const RECENT_MESSAGES = 20;

/** Attaches to a session until the user leaves, or piped input has been answered. The session goes on afterwards. */
export async function chat({ url, token, sessionId, workdir }: Options, host: Host = process): Promise<void> {
  try {
    // A wrong address is reported at once. Only a server that has answered is worth waiting for.
    const impatient = new Midturn({ url, token, retries: 0 });
    const session = await (sessionId === undefined
      ? impatient.createSession({ workdir })
      : impatient.getSession(sessionId));
    const midturn = new Midturn({ url, token });
    await new Chat(midturn, session, await recentPast(midturn, session.id), host).run();
  } catch (error) {
    // The caller prints the message, which may contain a server's words.
    if (error instanceof Error && harmless(error.message) !== error.message) error.message = harmless(error.message);
    throw error;
  }
}

type Past = Awaited<ReturnType<typeof recentPast>>;

async function recentPast(midturn: Midturn, sessionId: string) {
  // The page comes first. Whatever changes after it is in the events that follow its `last_event_id`.
  const page = await midturn.listMessages(sessionId, { order: 'desc', limit: RECENT_MESSAGES });
  const [{ active_turn_id }, turns, steers, jobs] = await Promise.all([
    midturn.getSession(sessionId),
    newest(100, (query) => midturn.listTurns(sessionId, query)),
    newest(100, (query) => midturn.listSteers(sessionId, query)),
    runningJobs(midturn, sessionId),
  ]);
  const active = active_turn_id ? [await midturn.getTurn(sessionId, active_turn_id)] : [];
  const queued = turns.filter(({ status }) => status === 'queued');
  return { page, turns: [...queued, ...active], steers: steers.reverse(), jobs };
}

class Chat implements Attached {
  readonly midturn: Midturn;
  readonly sessionId: string;
  readonly session: Session;
  readonly screen: Screen;
  readonly activity: Activity;
  readonly leaving = new AbortController();
  readonly #host: Host;
  readonly #transcript: Transcript;
  readonly #sender = new Sender(this);
  readonly #after: string;
  readonly #progress = new EventEmitter();
  #isOnline = true;

  constructor(midturn: Midturn, session: Session, { page, turns, steers, jobs }: Past, host: Host) {
    this.midturn = midturn;
    this.sessionId = session.id;
    this.session = session;
    this.screen = new Screen(host.stdout);
    this.activity = new Activity(turns, steers);
    this.#host = host;
    this.#transcript = new Transcript(this.screen);
    this.#after = page.last_event_id;
    this.screen.say([session.title, session.id, session.model].filter(Boolean).join(' · '), 'dim');
    if (page.next_cursor) this.screen.say(`Only the last ${page.data.length} messages are shown.`, 'dim');
    this.#transcript.recall(page.data.reverse(), steers, this.activity.waiting.values(), jobs);
  }

  async run(): Promise<void> {
    const { stdin, stdout } = this.#host;
    const leave = () => this.leaving.abort();
    // An error from stdout means that its reader has gone, as `head` does.
    stdout.on('error', leave);
    this.#host.once('SIGTERM', leave);
    const stopReading = stdin.isTTY && this.screen.isTerminal ? this.#readKeys() : this.#readLines();
    try {
      await this.#watch();
      if (stdin.isTTY) this.screen.say(`To come back: midturn chat ${this.sessionId}`, 'dim');
    } finally {
      leave();
      stopReading();
      await this.#sender.done;
      this.screen.close();
      this.#host.off('SIGTERM', leave);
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
    for await (const event of this.midturn.events(this.sessionId, options)) {
      this.activity.apply(event);
      this.#transcript.show(event);
      this.#showStatus();
      this.#progress.emit('event');
    }
  }

  #showStatus(): void {
    const unsent = this.#sender.unanswered ? 'still trying to send your line · ' : '';
    if (this.#isOnline) this.screen.setStatus(...this.activity.describe());
    else this.screen.setStatus(`reconnecting · ${unsent}Ctrl-C leaves`, 'red');
  }

  #readKeys(): () => void {
    const editor = new Editor(this.#host.stdin, this.screen, {
      line: (text) => {
        this.#sender.submit(text);
        this.#showStatus();
        void this.#sender.done.then(() => this.#showStatus());
      },
      end: () => this.leaving.signal.aborted || this.#sender.submit('/quit'),
      ctrlC: () => {
        if (this.#isOnline && this.activity.turnId) void this.#sender.interrupt();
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
      if (this.#isOnline && this.activity.turnId) await this.#sender.interrupt();
      leave(new Error('Interrupted.'));
    };
    const lines = createInterface({ input: this.#host.stdin, terminal: false, crlfDelay: Number.POSITIVE_INFINITY })
      .on('line', (text) => this.#sender.submit(text))
      .once('close', () => this.#waitForOutcomes().then(leave, leave));
    this.#host.once('SIGINT', interrupt);
    return () => {
      this.#host.off('SIGINT', interrupt);
      lines.close();
    };
  }

  /** After the last piped line: waits until all that was sent has been shown, and throws if any of it failed. */
  async #waitForOutcomes(): Promise<void> {
    const { signal } = this.leaving;
    await this.#sender.done;
    const outcomes = () => this.#sender.sent.map((id) => this.activity.outcomeOf(id));
    while (outcomes().includes(undefined)) {
      await Promise.all([once(this.#progress, 'event', { signal }), this.#refuseToWaitForAPerson()]);
    }
    if (this.#sender.refusals) throw new Error('Not every line was carried out.');
    if (outcomes().some((outcome) => outcome !== 'completed' && outcome !== 'cancelled')) {
      throw new Error('Not every turn completed.');
    }
  }

  async #refuseToWaitForAPerson(): Promise<void> {
    if (!this.activity.question && !this.activity.isPaused) return;
    // The last line may have answered or resumed it, with the event still on its way.
    const { status } = await this.midturn.getSession(this.sessionId, { signal: this.leaving.signal });
    if (status !== 'waiting' && status !== 'paused') return;
    throw new Error(`The input has ended, and the turn is ${status}. To go on: midturn chat ${this.sessionId}`);
  }
}
