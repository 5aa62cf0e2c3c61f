import { messageOf } from '../../protocol/text.ts';
import { changeOf } from '../changes.ts';
import type { ConnectionState, Midturn } from '../client.ts';
import { activeTurn } from '../transcript.ts';
import type { Editor } from './editor.ts';
import { AVAILABLE_COMMANDS } from './slash-commands.ts';
import { Turns } from './turns.ts';
import { Updates } from './updates.ts';
import { Waits } from './waits.ts';

/** A session that an editor has open. All that the editor is shown comes from its events, whoever caused them. */
export class OpenSession {
  readonly turns: Turns;
  readonly #midturn: Midturn;
  readonly #editor: Editor;
  readonly #updates: Updates;
  readonly #waits: Waits;
  readonly #closing = new AbortController();
  #failures = 0;

  constructor(midturn: Midturn, editor: Editor, warnings: string[]) {
    this.#midturn = midturn;
    this.#editor = editor;
    this.#updates = new Updates(midturn, editor, this.#closing.signal);
    this.#waits = new Waits(midturn, editor, () => this.turns.release());
    this.turns = new Turns(midturn, editor, this.#waits, warnings);
  }

  /** Follows a session that has no history. */
  follow(): void {
    void this.#goLive();
    this.#watch().catch((error) => this.#giveUp(error));
  }

  /** Resolves once the history has been shown, and follows on from there. */
  async load(): Promise<void> {
    const lastId = await this.#lastEventId();
    if (lastId === undefined) return this.follow();
    await new Promise<void>((resolve, reject) => {
      this.#watch(lastId, resolve).then(resolve, (error) => {
        this.#giveUp(error);
        reject(error);
      });
    });
  }

  /** Stops following, and resolves once the editor's last commands have been sent. */
  close(): Promise<void> {
    this.#closing.abort();
    this.#updates.close();
    this.#waits.close();
    return this.turns.close(new Error('The session was loaded again. Its turn goes on.'));
  }

  /** A session with no message and no turn has no event, so its `last_event_id` would never come. */
  async #lastEventId(): Promise<string | undefined> {
    const [id, one] = [this.#editor.sessionId, { limit: 1 }];
    const pages = await Promise.all([this.#midturn.listMessages(id, one), this.#midturn.listTurns(id, one)]);
    if (pages.every(({ data }) => data.length === 0)) return undefined;
    return (await this.#midturn.getSession(id)).last_event_id;
  }

  async #watch(lastPastId?: string, onCaughtUp?: () => void): Promise<void> {
    const options = { signal: this.#closing.signal, onState: (state: ConnectionState) => this.#onConnection(state) };
    for await (const event of this.#midturn.events(this.#editor.sessionId, options)) {
      await this.#updates.catchUp(event);
      const change = changeOf(this.#editor.transcript, event);
      this.#editor.transcript = change.after;
      await this.#updates.send(change);
      this.#waits.update(change);
      if (event.type === 'turn.ended') this.turns.ended(event.turn);
      if (onCaughtUp && event.id === lastPastId) {
        await this.#goLive();
        onCaughtUp();
      }
      // An editor that reads slowly holds the stream back, so updates do not pile up here.
      await this.#editor.written;
    }
  }

  async #goLive(): Promise<void> {
    await this.#updates.goLive();
    // An editor cannot place these until it has the answer that opens their session.
    setImmediate(() => {
      this.#editor.send({ sessionUpdate: 'available_commands_update', availableCommands: AVAILABLE_COMMANDS });
      this.#waits.goLive();
    });
  }

  #onConnection(state: ConnectionState): void {
    this.#failures = state === 'reconnecting' ? this.#failures + 1 : 0;
    // An answer that was given during an outage may not have reached the server.
    if (state === 'open') this.#waits.askAll();
    // A cut that the first attempt mends is not worth a notice in mid-sentence.
    if (this.#failures === 2 && activeTurn(this.#editor.transcript))
      this.#editor.say('Midturn cannot be reached. Reconnecting.');
  }

  #giveUp(error: unknown): void {
    this.#editor.say(`The session can no longer be followed. ${messageOf(error)}`);
    void this.turns.close(error);
    void this.close();
  }
}
