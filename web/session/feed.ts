import {
  type ConnectionState,
  type Midturn,
  MidturnError,
  type MidturnEvent,
  type Page,
  type Session,
  type Steer,
  type Turn,
} from '../../src/client/client.ts';
import { apply, EMPTY, type Transcript, withSteers, withTurns } from '../transcript/state.ts';

const MESSAGES_PER_PAGE = 60;
/** A burst of events is drawn once. */
const REDRAW_MS = 25;

/** The server forgets an unpersisted steer's words with its turn. Those seen here are kept until the page is left. */
const seenSteers = new Map<string, ReadonlyMap<string, Steer>>();

/** Reads a list from its newest item backwards, only as far as it is asked to. */
function backwards<Item>(read: (cursor?: string) => Promise<Page<Item>>) {
  const items: Item[] = [];
  let cursor: string | null | undefined;
  return async (isFarEnough: (oldest: Item) => boolean): Promise<Item[]> => {
    while (cursor !== null && !items.slice(-1).some(isFarEnough)) {
      const page = await read(cursor);
      items.push(...page.data);
      cursor = page.next_cursor;
    }
    return items.toReversed();
  };
}

/** The state of one session: its newest messages, then its events from exactly that point on. */
export class SessionFeed {
  session: Session | undefined;
  transcript: Transcript = EMPTY;
  connection: ConnectionState = 'connecting';
  /** Why the feed has stopped for good. */
  failure: unknown;
  olderCursor: string | null = null;
  /** A queued turn shows no prompt until it starts, so those sent from here are remembered, by turn id. */
  readonly prompts = new Map<string, string>();

  readonly id: string;
  readonly #client: Midturn;
  readonly #onChange: () => void;
  readonly #leaving = new AbortController();
  readonly #turns;
  readonly #steers;
  #redraw: ReturnType<typeof setTimeout> | undefined;
  #sessionReads = 0;

  constructor(client: Midturn, id: string, onChange: () => void) {
    this.id = id;
    this.#client = client;
    this.#onChange = onChange;
    const newestFirst = { order: 'desc', signal: this.#leaving.signal } as const;
    this.#turns = backwards((cursor) => client.listTurns(id, { ...newestFirst, cursor }));
    this.#steers = backwards((cursor) => client.listSteers(id, { ...newestFirst, cursor }));
  }

  /** Starts following, and returns the function that stops. */
  open(): () => void {
    this.#follow().catch((error) => this.#fail(error));
    return () => {
      this.#leaving.abort();
      seenSteers.set(this.id, this.transcript.steers);
    };
  }

  /** Reads the page of messages before those loaded, with their turns and steers. Gives the id to follow on from. */
  async readOlder(): Promise<string> {
    const { signal } = this.#leaving;
    const query = { order: 'desc', limit: MESSAGES_PER_PAGE, cursor: this.olderCursor ?? undefined, signal } as const;
    const page = await this.#client.listMessages(this.id, query);
    // Read after the messages, so that no change can fall between these lists and the stream.
    const since = (page.next_cursor && page.data.at(-1)?.created_at) || '';
    const [turns, steers] = await Promise.all([
      this.#turns((turn) => turn.started_at !== null && turn.started_at < since),
      // Steers settle in the order in which they came, unless they are retracted.
      this.#steers((steer) => steer.status !== 'retracted' && steer.settled_at !== null && steer.settled_at < since),
    ]);
    const state = withSteers(withTurns(this.transcript, this.#unknown(turns)), this.#unknown(steers));
    this.olderCursor = page.next_cursor;
    this.#show({ ...state, messages: [...page.data.toReversed(), ...state.messages] });
    return page.last_event_id;
  }

  /** Shows what a request has just made, unless the stream has been quicker. */
  showSteer(steer: Steer): void {
    const known = this.transcript.steers.get(steer.id);
    if (!known?.content) this.#show(withSteers(this.transcript, [steer]));
  }

  showPrompt(turn: Turn, text: string): void {
    this.prompts.set(turn.id, text);
    this.#show(withTurns(this.transcript, this.#unknown([turn])));
  }

  /** The one time that words leave the screen: the user has had them erased. */
  showForgotten(steer: Steer): void {
    this.#show({ ...this.transcript, steers: new Map(this.transcript.steers).set(steer.id, steer) });
  }

  /** What is already loaded is kept current by the stream, and a list that was read earlier must not undo that. */
  #unknown<Item extends Turn | Steer>(items: Item[]): Item[] {
    return items.filter(({ id }) => !this.transcript.turns.has(id) && !this.transcript.steers.has(id));
  }

  async #follow(): Promise<void> {
    const { signal } = this.#leaving;
    const [session, after] = await Promise.all([this.#client.getSession(this.id, { signal }), this.readOlder()]);
    const seen = [...(seenSteers.get(this.id)?.values() ?? [])].filter((steer) => !steer.persist);
    const stillWorded = seen.flatMap(({ id, text, content }) => {
      const steer = this.transcript.steers.get(id);
      return steer && !steer.content ? [{ ...steer, text, content }] : [];
    });
    this.session = session;
    this.#show(withSteers(this.transcript, stillWorded));
    const onState = (state: ConnectionState) => {
      this.connection = state;
      if (state === 'open') this.#readSession();
      this.#show();
    };
    for await (const event of this.#client.events(this.id, { after, signal, onState })) this.#take(event);
  }

  #take(event: MidturnEvent): void {
    if (event.type === 'session.deleted') throw new MidturnError('not_found', 'This session has been deleted.');
    if (event.type === 'session.updated') {
      this.#sessionReads++;
      this.session = event.session;
    }
    // No event carries the usage that a reply adds in mid-turn.
    if (event.type === 'message.completed' && event.message.role === 'assistant') this.#readSession();
    this.#show(apply(this.transcript, event));
  }

  /** An answer is dropped if anything newer has come, or been asked for, meanwhile. */
  #readSession(): void {
    const read = ++this.#sessionReads;
    this.#client.getSession(this.id, { signal: this.#leaving.signal }).then(
      (session) => {
        if (read === this.#sessionReads) this.session = session;
        this.#show();
      },
      // The stream meets the same fault, and either reports it or reads the session again once it is over.
      () => undefined,
    );
  }

  #fail(error: unknown): void {
    if (this.#leaving.signal.aborted) return;
    this.failure = error;
    this.#show();
  }

  #show(transcript = this.transcript): void {
    this.transcript = transcript;
    this.#redraw ??= setTimeout(() => {
      this.#redraw = undefined;
      this.#onChange();
    }, REDRAW_MS);
  }
}
