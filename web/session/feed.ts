import { listedCall, withCalls, withOutput } from '../../src/client/calls.ts';
import {
  type ConnectionState,
  type JobWithOutput,
  type Midturn,
  MidturnError,
  type MidturnEvent,
  type Session,
  type Steer,
  type ToolCallWithOutput,
  type Turn,
} from '../../src/client/client.ts';
import {
  applyEvent,
  applyHistory,
  EMPTY_TRANSCRIPT,
  isForgotten,
  type Transcript,
  withSteers,
  withTurns,
} from '../../src/client/transcript.ts';
import { textBlock } from '../../src/protocol/text.ts';
import { backwards } from '../parts/backwards.ts';
import { untilAnswered } from '../parts/retry.ts';
import { load, save } from '../parts/storage.ts';
import { POLL_MS } from '../shell/tabs.ts';
import { watchNetwork } from './network.ts';
import { receiptWatchers } from './outbox.ts';
import { pastReader } from './past.ts';

/** A burst of events is drawn once. */
const REDRAW_MS = 25;

/** Only events tell of notices, and old events are not read again, so the tab stores this many for a reload. */
const STORED_NOTICES = 50;

/** The server forgets an unpersisted steer's words with its turn. Words seen here last as long as the sign-in. */
const seenSteers = new WeakMap<Midturn, Record<string, Steer[]>>();

/** The state of one session: its newest messages, then its events from exactly that point on. */
export class SessionFeed {
  session: Session | undefined;
  transcript: Transcript;
  connection: ConnectionState = 'connecting';
  /** Why the feed has stopped for good. */
  failure: unknown;
  olderCursor: string | null = null;
  /** How many times the stream has opened. Output that was printed before each has to be fetched. */
  connections = 0;
  /** How many rewinds have ended while it watched. What is shown of the files has to be read again after each. */
  rewinds = 0;

  readonly id: string;
  readonly #client: Midturn;
  readonly #onChange: () => void;
  readonly #leaving = new AbortController();
  readonly #request = { signal: this.#leaving.signal };
  readonly #readPast;
  /** By call id, the newest reading of its output that is under way, with what the stream has brought since it began. */
  readonly #outputReads = new Map<string, { since: string }>();
  #lastEventId = '';
  #redraw: ReturnType<typeof setTimeout> | undefined;
  #sessionReads = 0;

  constructor(client: Midturn, id: string, onChange: () => void) {
    this.id = id;
    this.transcript = { ...EMPTY_TRANSCRIPT, notices: load('sessionStorage', `notices ${id}`, []) };
    this.#client = client;
    this.#onChange = onChange;
    this.#readPast = pastReader(client, id, this.#leaving.signal);
  }

  /** Reads the session's end, and returns the function that closes the feed. */
  open(): () => void {
    const onOutage = () => this.#setConnection('reconnecting');
    untilAnswered(() => this.#load(), this.#leaving.signal, onOutage).catch((error) => this.#fail(error));
    receiptWatchers.add(this.#showReceipt);
    return () => {
      this.#leaving.abort();
      receiptWatchers.delete(this.#showReceipt);
      const steers = [...this.transcript.steers.values()].filter((steer) => !steer.persist);
      seenSteers.set(this.#client, { ...seenSteers.get(this.#client), [this.id]: steers });
    };
  }

  /** Follows the stream from where it was left, and returns the function that lets go of it. */
  follow(): () => void {
    const probing = new AbortController();
    let stream = this.#openStream();
    // A connection that was open when the network went, or was begun while it was gone, may never fail by itself.
    void watchNetwork(this.#client, probing.signal, (answers) => {
      if (answers && this.connection === 'open') return;
      stream.abort();
      stream = this.#openStream();
      this.#setConnection('reconnecting');
    });
    return () => {
      probing.abort();
      stream.abort();
    };
  }

  /** In place of the stream, keeps only the status current, for the tab's title. Returns the function that stops. */
  poll(): () => void {
    const timer = setInterval(() => this.#readSession(), POLL_MS);
    return () => clearInterval(timer);
  }

  async readOlder(): Promise<void> {
    const past = await this.#readPast(this.olderCursor ?? undefined);
    this.olderCursor = past.olderCursor;
    this.#show(applyHistory(this.transcript, past));
  }

  /** Output is not replayed, so this fetches what a call or its job printed while nobody here was watching. */
  readOutput(callId: string): void {
    const job = this.transcript.calls.get(callId)?.job;
    const read = { since: '' };
    this.#outputReads.set(callId, read);
    const reading: Promise<JobWithOutput | ToolCallWithOutput> = job
      ? this.#client.getJob(this.id, job.id, this.#request)
      : this.#client.getToolCall(this.id, callId, this.#request);
    this.#whenRead(reading, (fetched) => {
      if (this.#outputReads.get(callId) !== read) return;
      this.#outputReads.delete(callId);
      this.#show(withFetchedOutput(this.transcript, fetched, read.since));
    });
  }

  /** Shows what a request has just made, unless the stream has been quicker. */
  readonly #showReceipt = (receipt: Steer | Turn): void => {
    // Before the session has loaded, a receipt would hide the newer state that its lists are about to give.
    if (receipt.session_id !== this.id || !this.session) return;
    const { steers, turns } = this.transcript;
    if ('intent' in receipt) {
      if (!steers.get(receipt.id)?.content) this.#show(withSteers(this.transcript, [receipt]));
    } else if (!turns.has(receipt.id)) this.#show(withTurns(this.transcript, [receipt]));
  };

  async #load(): Promise<void> {
    const [session, past] = await Promise.all([
      this.#client.getSession(this.id, this.#request),
      this.#readPast(undefined),
    ]);
    const state = applyHistory(this.transcript, past);
    const stillWorded = (seenSteers.get(this.#client)?.[this.id] ?? []).flatMap(({ id, text, content }) => {
      const steer = state.steers.get(id);
      return steer && !steer.content ? [{ ...steer, text, content }] : [];
    });
    this.session = session;
    this.olderCursor = past.olderCursor;
    this.#lastEventId = past.lastEventId;
    this.#show(withSteers(state, stillWorded));
  }

  #openStream(): AbortController {
    const stream = new AbortController();
    this.#follow(stream.signal).catch((error) => this.#fail(error));
    return stream;
  }

  async #follow(signal: AbortSignal): Promise<void> {
    const onState = (state: ConnectionState) => {
      if (signal.aborted) return;
      this.#setConnection(state);
      if (state === 'open') this.#catchUp();
    };
    for await (const event of this.#client.events(this.id, { after: this.#lastEventId, signal, onState })) {
      this.#take(event);
    }
  }

  #take(event: MidturnEvent): void {
    this.#lastEventId = event.id ?? this.#lastEventId;
    if (event.type === 'session.deleted') throw new MidturnError('not_found', 'This session has been deleted.');
    if (event.type === 'session.updated') {
      this.#sessionReads++;
      this.session = event.session;
    }
    if (event.type === 'files.rewound') this.rewinds++;
    // A replayed plan may be older than the session's. No event carries the usage that a reply adds in mid-turn.
    const isReply = event.type === 'message.completed' && event.message.role === 'assistant';
    if (isReply || event.type === 'plan.updated') this.#readSession();
    if (event.type === 'tool.output') {
      const read = this.#outputReads.get(event.call_id);
      if (read) read.since += event.text;
    }
    const next = applyEvent(this.transcript, event);
    if (next.notices !== this.transcript.notices) {
      save('sessionStorage', `notices ${this.id}`, next.notices.slice(-STORED_NOTICES));
    }
    this.#show(next);
  }

  /** Reads what live-only events would have told while there was no stream. Calls on screen read their own output. */
  #catchUp(): void {
    this.#readSession();
    this.connections++;
    const kept = [...this.transcript.steers.values()].filter((steer) => steer.persist && steer.content);
    const read = backwards((cursor) => this.#client.listSteers(this.id, { order: 'desc', cursor, ...this.#request }));
    const reading = read((oldest) => kept.every((steer) => steer.created_at >= oldest.created_at));
    this.#whenRead(reading, (steers) => {
      const isNews = (steer: Steer) => steer.status === 'sending' || isForgotten(this.transcript, steer);
      this.#show(withSteers(this.transcript, steers.filter(isNews)));
    });
  }

  /** An answer is dropped if anything newer has come, or been asked for, meanwhile. */
  #readSession(): void {
    const read = ++this.#sessionReads;
    this.#whenRead(this.#client.getSession(this.id, this.#request), (session) => {
      if (read === this.#sessionReads) this.session = session;
      this.#show();
    });
  }

  /** A failure is ignored: the stream meets the same fault, and either reports it or catches up once it is over. */
  #whenRead<Answer>(reading: Promise<Answer>, use: (answer: Answer) => void): void {
    reading.then(use, () => undefined);
  }

  #setConnection(state: ConnectionState): void {
    this.connection = state;
    this.#show();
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

/** Joins output that was fetched to what the stream brought meanwhile, which may begin with the same text. */
function withFetchedOutput(state: Transcript, fetched: JobWithOutput | ToolCallWithOutput, streamed: string) {
  const { call_id, output } = fetched;
  // The output of a call that has finished is the text of its result.
  if ('state' in fetched && fetched.state === 'finished') {
    const result = state.calls.get(call_id)?.result ?? [textBlock(output)];
    return withCalls(state, [{ ...listedCall(fetched), result }]);
  }
  let overlap = Math.min(output.length, streamed.length);
  while (!output.endsWith(streamed.slice(0, overlap))) overlap--;
  return withOutput(state, call_id, output + streamed.slice(overlap));
}
