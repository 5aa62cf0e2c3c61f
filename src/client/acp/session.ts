import type { AgentContext } from '@agentclientprotocol/sdk';
import { messageOf } from '../../protocol/text.ts';
import type { ConnectionState, Midturn, Session } from '../client.ts';
import { Approvals } from './approvals.ts';
import { Calls } from './calls.ts';
import { Editor } from './editor.ts';
import type { Setup } from './setup.ts';
import { Transcript } from './transcript.ts';
import { Turns } from './turns.ts';

/** A session that an editor has open. All that the editor is shown comes from its events, whoever caused them. */
export class OpenSession {
  readonly turns: Turns;
  readonly #midturn: Midturn;
  readonly #id: string;
  readonly #editor: Editor;
  readonly #calls: Calls;
  readonly #transcript: Transcript;
  readonly #approvals: Approvals;
  readonly #closing = new AbortController();
  #failures = 0;

  constructor(midturn: Midturn, session: Session, client: AgentContext, { folder, warnings }: Setup) {
    this.#midturn = midturn;
    this.#id = session.id;
    this.#editor = new Editor(client, session.id);
    this.#calls = new Calls(midturn, session.id, this.#editor, folder);
    this.#transcript = new Transcript(this.#editor, this.#calls);
    this.#approvals = new Approvals(midturn, session.id, this.#editor, folder);
    this.turns = new Turns(midturn, session, this.#editor, this.#approvals, warnings);
  }

  /** Follows a session that has no history. */
  follow(): void {
    this.#goLive();
    this.#watch().catch((error) => this.#lose(error));
  }

  /** Resolves once the history has been shown, and follows on from there. */
  async load(): Promise<void> {
    const lastId = await this.#lastEventId();
    if (lastId === undefined) return this.follow();
    await new Promise<void>((resolve, reject) => {
      this.#watch(lastId, resolve).then(resolve, (error) => {
        this.#lose(error);
        reject(error);
      });
    });
  }

  /** Stops following, and resolves once the editor's last commands have been sent. */
  close(): Promise<void> {
    this.#closing.abort();
    this.#calls.close();
    this.#approvals.withdrawAll();
    return this.turns.close(new Error('The session was loaded again. Its turn goes on.'));
  }

  /** A session with no message and no turn has no event, so its `last_event_id` would never come. */
  async #lastEventId(): Promise<string | undefined> {
    const one = { limit: 1 };
    const pages = await Promise.all([
      this.#midturn.listMessages(this.#id, one),
      this.#midturn.listTurns(this.#id, one),
    ]);
    if (pages.every(({ data }) => data.length === 0)) return undefined;
    return (await this.#midturn.getSession(this.#id)).last_event_id;
  }

  async #watch(lastPastId?: string, onCaughtUp?: () => void): Promise<void> {
    const options = { signal: this.#closing.signal, onState: (state: ConnectionState) => this.#connectionIs(state) };
    for await (const event of this.#midturn.events(this.#id, options)) {
      await this.#transcript.show(event);
      this.#approvals.apply(event);
      this.turns.apply(event);
      if (onCaughtUp && event.id === lastPastId) {
        await this.#calls.showEarlierOutput();
        this.#goLive();
        onCaughtUp();
      }
      // An editor that reads slowly holds the stream back, so updates do not pile up here.
      await this.#editor.written;
    }
  }

  #goLive(): void {
    this.#transcript.goLive();
    // An editor cannot place a question about a session until it has the answer that opens it.
    setImmediate(() => this.#approvals.goLive());
  }

  #connectionIs(state: ConnectionState): void {
    this.#failures = state === 'reconnecting' ? this.#failures + 1 : 0;
    // An answer that was given during an outage may not have reached the server.
    if (state === 'open') this.#approvals.askAll();
    // A cut that the first attempt mends is not worth a notice in mid-sentence.
    if (this.#failures === 2 && this.turns.activeId) this.#editor.say('Midturn cannot be reached. Reconnecting.');
  }

  #lose(error: unknown): void {
    this.#editor.say(`The session can no longer be followed. ${messageOf(error)}`);
    void this.turns.close(error);
    void this.close();
  }
}
