// The client runs in browsers too, so it loads no server code and no zod.
import type { ChangePage, ChangesQuery, DiffQuery, ListedRewind, Rewind, StartRewind } from '../protocol/changes.ts';
import type { Input, Message } from '../protocol/content.ts';
import type { FileEntry, FilesQuery } from '../protocol/files.ts';
import type { Health } from '../protocol/health.ts';
import type { Job, JobWithOutput } from '../protocol/jobs.ts';
import type { Owner, SetOwner } from '../protocol/owners.ts';
import type { CreatePreview, Preview } from '../protocol/previews.ts';
import type { ListQuery, MessagePage, Page } from '../protocol/queries.ts';
import type { CreateSession, ForkSession, Session, SessionStatus, UpdateSession } from '../protocol/sessions.ts';
import type { EditSteer, SendSteer, Steer } from '../protocol/steers.ts';
import type { CreateServerToken, CreateSessionToken, Identity, ListedToken, Token } from '../protocol/tokens.ts';
import type { Approval, CallResult, ToolCall, ToolCallWithOutput } from '../protocol/tools.ts';
import type { Interrupt, Turn, TurnTarget } from '../protocol/turns.ts';
import { backoff, delay } from './backoff.ts';
import { isTransient, MidturnError } from './error.ts';
import { follow, type MidturnEvent, type StreamOptions } from './events.ts';
import { bytesOf, type DownloadOptions, download, type FileContent, fileAddress } from './files.ts';
import { type ApiRequest, baseOf, type Endpoint, exchange, newIdempotencyKey, unexpected } from './http.ts';
import type { OutputOf, TurnEvent, TurnId, TurnOf, TypedPrompt } from './output.ts';
import { UNSETTLED } from './steers.ts';

export type { ChangePage, FileChange, ListedRewind, NotCovered, Rewind, StartRewind } from '../protocol/changes.ts';
export type { Block, Input, InputBlock, Message, SentBlock } from '../protocol/content.ts';
export type { ErrorCode } from '../protocol/errors.ts';
export type { FileEntry } from '../protocol/files.ts';
export type { Job, JobWithOutput } from '../protocol/jobs.ts';
export type { Owner, SetOwner } from '../protocol/owners.ts';
export type { PlanStep } from '../protocol/plan.ts';
export type { Preview } from '../protocol/previews.ts';
export type { Problem } from '../protocol/problem.ts';
export type { MessagePage, Page } from '../protocol/queries.ts';
export type { CreateSession, Session, SessionStatus, UpdateSession } from '../protocol/sessions.ts';
export type { Intent, Relay, SendSteer, Steer } from '../protocol/steers.ts';
export type { Identity, ListedToken, Scope, Token } from '../protocol/tokens.ts';
export type { Approval, Outcome, ToolCall, ToolCallWithOutput, WaitingCall } from '../protocol/tools.ts';
export type { StartTurn, Turn } from '../protocol/turns.ts';
export type { Usage } from '../protocol/usage.ts';
export { type CallPhase, type CallState, outputOf } from './calls.ts';
export { MidturnError } from './error.ts';
export type { ConnectionState, MidturnEvent } from './events.ts';
export type { TurnOf } from './output.ts';
export { isLost } from './steers.ts';
export { activeTurn, applyEvent, applyHistory, EMPTY_TRANSCRIPT, type Transcript } from './transcript.ts';

interface Options {
  /** The server's address, with any path under which a proxy serves it. */
  url: string | URL;
  /** The operator's token, or a scoped one. */
  token: string;
  fetch?: typeof fetch;
  /** How many more times to send a request that failed and is safe to repeat. By default 6. Streams never give up. */
  retries?: number;
}

interface RequestOptions {
  signal?: AbortSignal;
}

interface PostOptions extends RequestOptions {
  /** A random key by default. Give your own to make a repeat safe even after your program has restarted. */
  idempotencyKey?: string;
}

interface SessionSearch {
  status?: SessionStatus;
  owner?: string;
  /** Lists this session's children, which are otherwise left out. */
  parent?: string;
  /** Text in the title, in any case, or six or more characters of the id. */
  q?: string;
  /** Values that the session's `metadata` has, by key. */
  metadata?: Record<string, string | number | boolean>;
  sort?: 'created_at' | 'updated_at';
}

type ListOptions = Partial<ListQuery> & RequestOptions;
type Events = AsyncGenerator<MidturnEvent, void>;

/** Node's fetch, and most proxies, give up on a long wait for an answer. So one is made of many short ones. */
const WAIT_SECONDS = 25;

/** A client of one Midturn server. Every failure is a `MidturnError`, or the reason of an aborted signal. */
export class Midturn {
  readonly #endpoint: Endpoint;
  readonly #retries: number;

  constructor({ url, token, fetch: send = fetch, retries = 6 }: Options) {
    // A browser's fetch throws if it is called as a method of anything but the window.
    this.#endpoint = { url: baseOf(url), token, fetch: (to, init) => send(to, init) };
    this.#retries = retries;
  }

  createSession(settings: CreateSession = {}, options?: PostOptions): Promise<Session> {
    return this.#post(['sessions'], settings, options);
  }

  listSessions({ metadata = {}, ...options }: ListOptions & SessionSearch = {}): Promise<Page<Session>> {
    const entries = Object.entries(metadata).map(([key, value]) => [`metadata.${key}`, value]);
    return this.#get(['sessions'], { ...options, ...Object.fromEntries(entries) });
  }

  getSession(sessionId: string, options?: RequestOptions): Promise<Session> {
    return this.#get(['sessions', sessionId], options);
  }

  updateSession(sessionId: string, changes: UpdateSession, options?: RequestOptions): Promise<Session> {
    return this.#retry({ method: 'PATCH', path: ['sessions', sessionId], body: changes, ...options });
  }

  deleteSession(sessionId: string, options?: RequestOptions): Promise<void> {
    return this.#delete(['sessions', sessionId], options);
  }

  forkSession(sessionId: string, at: ForkSession = {}, options?: PostOptions): Promise<Session> {
    return this.#post(['sessions', sessionId, 'fork'], at, options);
  }

  compact(sessionId: string, options?: PostOptions): Promise<Turn> {
    return this.#post(['sessions', sessionId, 'compact'], {}, options);
  }

  listMessages(sessionId: string, options?: ListOptions): Promise<MessagePage> {
    return this.#get(['sessions', sessionId, 'messages'], options);
  }

  /** Adds a user message to the history, and starts no turn. */
  appendMessage(sessionId: string, input: Input, options?: PostOptions): Promise<Message> {
    return this.#post(['sessions', sessionId, 'messages'], input, options);
  }

  /** Starts a turn, or queues it behind the active one. */
  startTurn<const Schema extends object>(
    sessionId: string,
    prompt: TypedPrompt<Schema>,
    options?: PostOptions,
  ): Promise<TurnOf<OutputOf<Schema>>> {
    return this.#post(['sessions', sessionId, 'turns'], prompt, options);
  }

  listTurns(sessionId: string, options?: ListOptions): Promise<Page<Turn>> {
    return this.#get(['sessions', sessionId, 'turns'], options);
  }

  getTurn<Output>(sessionId: string, turnId: TurnId<Output>, options?: RequestOptions): Promise<TurnOf<Output>> {
    return this.#get(['sessions', sessionId, 'turns', turnId], options);
  }

  /** Resolves when the turn has ended or is `waiting`, however long that takes. */
  waitForTurn<Output>(sessionId: string, turnId: TurnId<Output>, options?: RequestOptions): Promise<TurnOf<Output>> {
    return this.#wait(['sessions', sessionId, 'turns', turnId], ['queued', 'running', 'paused'], options);
  }

  /** Cancels a turn that is still queued. */
  cancelTurn(sessionId: string, turnId: string, options?: RequestOptions): Promise<Turn> {
    return this.#withdraw<Turn>(['sessions', sessionId, 'turns', turnId], 'cancelled', options);
  }

  interrupt(sessionId: string, target: Interrupt = {}, options?: PostOptions): Promise<Turn> {
    return this.#post(['sessions', sessionId, 'interrupt'], target, options);
  }

  pause(sessionId: string, target: TurnTarget = {}, options?: PostOptions): Promise<Turn> {
    return this.#post(['sessions', sessionId, 'pause'], target, options);
  }

  resume(sessionId: string, target: TurnTarget = {}, options?: PostOptions): Promise<Turn> {
    return this.#post(['sessions', sessionId, 'resume'], target, options);
  }

  listToolCalls(sessionId: string, options?: ListOptions & { turn_id?: string }): Promise<Page<ToolCall>> {
    return this.#get(['sessions', sessionId, 'tool_calls'], options);
  }

  getToolCall(sessionId: string, callId: string, options?: RequestOptions): Promise<ToolCallWithOutput> {
    return this.#get(['sessions', sessionId, 'tool_calls', callId], options);
  }

  /** Approves or denies a call that waits for it. */
  sendApproval(sessionId: string, callId: string, approval: Approval, options?: PostOptions): Promise<ToolCall> {
    return this.#post(['sessions', sessionId, 'tool_calls', callId, 'approval'], approval, options);
  }

  /** Answers a call of a client tool, or a question. */
  sendResult(sessionId: string, callId: string, result: CallResult, options?: PostOptions): Promise<ToolCall> {
    return this.#post(['sessions', sessionId, 'tool_calls', callId, 'result'], result, options);
  }

  steer(sessionId: string, steer: SendSteer, options?: PostOptions): Promise<Steer> {
    return this.#post(['sessions', sessionId, 'steer'], steer, options);
  }

  listSteers(sessionId: string, options?: ListOptions): Promise<Page<Steer>> {
    return this.#get(['sessions', sessionId, 'steers'], options);
  }

  getSteer(sessionId: string, steerId: string, options?: RequestOptions): Promise<Steer> {
    return this.#get(['sessions', sessionId, 'steers', steerId], options);
  }

  /** Resolves when the steer has settled, however long that takes. */
  waitForSteer(sessionId: string, steerId: string, options?: RequestOptions): Promise<Steer> {
    return this.#wait(['sessions', sessionId, 'steers', steerId], UNSETTLED, options);
  }

  /** Gives a pending steer new words, or a new `max_wait_ms`. */
  editSteer(sessionId: string, steerId: string, input: EditSteer, options?: RequestOptions): Promise<Steer> {
    return this.#retry({ method: 'PATCH', path: ['sessions', sessionId, 'steers', steerId], body: input, ...options });
  }

  retractSteer(sessionId: string, steerId: string, options?: RequestOptions): Promise<Steer> {
    return this.#withdraw<Steer>(['sessions', sessionId, 'steers', steerId], 'retracted', options);
  }

  /** Erases a persisted steer's words. */
  forgetSteer(sessionId: string, steerId: string, options?: PostOptions): Promise<Steer> {
    return this.#post(['sessions', sessionId, 'steers', steerId, 'forget'], {}, options);
  }

  listJobs(sessionId: string, options?: ListOptions): Promise<Page<Job>> {
    return this.#get(['sessions', sessionId, 'jobs'], options);
  }

  getJob(sessionId: string, jobId: string, options?: RequestOptions): Promise<JobWithOutput> {
    return this.#get(['sessions', sessionId, 'jobs', jobId], options);
  }

  killJob(sessionId: string, jobId: string, options?: RequestOptions): Promise<JobWithOutput> {
    return this.#withdraw<JobWithOutput>(['sessions', sessionId, 'jobs', jobId], 'killed', options);
  }

  /** What the agent has changed in the workdir: in all, in a turn, or in one of its steps. */
  listChanges(sessionId: string, options?: Partial<ChangesQuery> & RequestOptions): Promise<ChangePage> {
    return this.#get(['sessions', sessionId, 'changes'], options);
  }

  /** The same changes, as a patch that `git apply` takes. */
  getDiff(sessionId: string, { signal, ...query }: DiffQuery & RequestOptions = {}): Promise<string> {
    const request: ApiRequest = {
      method: 'GET',
      path: ['sessions', sessionId, 'diff'],
      query,
      accept: 'text/plain',
      signal,
    };
    return this.#repeat(() => this.#text(request), signal);
  }

  rewind(sessionId: string, to: StartRewind, options?: PostOptions): Promise<Rewind> {
    return this.#post(['sessions', sessionId, 'rewinds'], to, options);
  }

  listRewinds(sessionId: string, options?: ListOptions): Promise<Page<ListedRewind>> {
    return this.#get(['sessions', sessionId, 'rewinds'], options);
  }

  getRewind(sessionId: string, rewindId: string, options?: RequestOptions): Promise<Rewind> {
    return this.#get(['sessions', sessionId, 'rewinds', rewindId], options);
  }

  undoRewind(sessionId: string, rewindId: string, options?: PostOptions): Promise<Rewind> {
    return this.#post(['sessions', sessionId, 'rewinds', rewindId, 'undo'], {}, options);
  }

  listFiles(sessionId: string, options?: Partial<FilesQuery> & RequestOptions): Promise<Page<FileEntry>> {
    return this.#get(['sessions', sessionId, 'files'], options);
  }

  /** Writes a file in the workdir, whole or not at all. A stream is sent once, and other content again after a failure. */
  async putFile(sessionId: string, path: string, content: FileContent, options?: RequestOptions): Promise<FileEntry> {
    const request: ApiRequest = {
      method: 'PUT',
      path: fileAddress(sessionId, path),
      bytes: await bytesOf(content),
      ...options,
    };
    return request.bytes instanceof Blob ? this.#retry(request) : this.#once(request);
  }

  /** Resolves once the file begins to come. Read the answer's `body`, `blob()` or `text()`, or cancel its `body`. */
  async getFile(sessionId: string, path: string, options: DownloadOptions = {}): Promise<Response> {
    return this.#repeat(() => download(this.#endpoint, fileAddress(sessionId, path), options), options.signal);
  }

  /** Deletes a file, a link or an empty folder. */
  async deleteFile(sessionId: string, path: string, options?: RequestOptions): Promise<void> {
    await this.#delete(fileAddress(sessionId, path), options);
  }

  /** Makes a URL that shows the dev server on one of the session's ports. */
  createPreview(sessionId: string, preview: CreatePreview, options?: PostOptions): Promise<Preview> {
    return this.#post(['sessions', sessionId, 'previews'], preview, options);
  }

  listPreviews(sessionId: string, options?: ListOptions): Promise<Page<Preview>> {
    return this.#get(['sessions', sessionId, 'previews'], options);
  }

  deletePreview(sessionId: string, previewId: string, options?: RequestOptions): Promise<void> {
    return this.#delete(['sessions', sessionId, 'previews', previewId], options);
  }

  createSessionToken(sessionId: string, grant: CreateSessionToken, options?: RequestOptions): Promise<Token> {
    return this.#once({ method: 'POST', path: ['sessions', sessionId, 'tokens'], body: grant, ...options });
  }

  listSessionTokens(sessionId: string, options?: ListOptions): Promise<Page<ListedToken>> {
    return this.#get(['sessions', sessionId, 'tokens'], options);
  }

  revokeSessionToken(sessionId: string, tokenId: string, options?: RequestOptions): Promise<void> {
    return this.#delete(['sessions', sessionId, 'tokens', tokenId], options);
  }

  /** Makes a token for the sessions of an `owner`, or with none a `read` token over all sessions and the metrics. */
  createServerToken(grant: CreateServerToken = {}, options?: RequestOptions): Promise<Token> {
    return this.#once({ method: 'POST', path: ['tokens'], body: grant, ...options });
  }

  listServerTokens(options?: ListOptions & { owner?: string }): Promise<Page<ListedToken>> {
    return this.#get(['tokens'], options);
  }

  revokeServerToken(tokenId: string, options?: RequestOptions): Promise<void> {
    return this.#delete(['tokens', tokenId], options);
  }

  /** Replaces an owner's limits. */
  setOwner(owner: string, limits: SetOwner, options?: RequestOptions): Promise<Owner> {
    return this.#retry({ method: 'PUT', path: ['owners', owner], body: limits, ...options });
  }

  getOwner(owner: string, options?: RequestOptions): Promise<Owner> {
    return this.#get(['owners', owner], options);
  }

  /** Erases an owner's sessions, tokens, limits and usage. */
  eraseOwner(owner: string, options?: RequestOptions): Promise<void> {
    return this.#delete(['owners', owner], options);
  }

  /** What this client's token may do. */
  whoami(options?: RequestOptions): Promise<Identity> {
    return this.#get(['whoami'], options);
  }

  /** Asks once, and rejects unless the server is up and taking work. */
  async health(options?: RequestOptions): Promise<void> {
    await this.#once({ method: 'GET', path: ['health'], ...options });
  }

  /** Like `health`, and gives the id of the node that answered, or null from a server on SQLite. */
  async node(options?: RequestOptions): Promise<string | null> {
    return (await this.#once<Health>({ method: 'GET', path: ['health'], ...options })).node;
  }

  /** In Prometheus's text format. */
  metrics(options?: RequestOptions): Promise<string> {
    return this.#text({ method: 'GET', path: ['metrics'], ...options });
  }

  /** A session's events, each once and in order: from its start, after an event's id, or from `now`. */
  events(sessionId: string, { after, ...options }: StreamOptions & { after?: string } = {}): Events {
    const path = ['sessions', sessionId];
    let start = after;
    const open = async (lastId?: string): Promise<ApiRequest> => {
      // "Now" is fixed as an id. Asked for again after a cut, it would skip whatever happened in between.
      if (start === 'now') {
        start = (await this.#once<Session>({ method: 'GET', path, signal: options.signal })).last_event_id;
      }
      return eventsRequest(sessionId, lastId ?? start);
    };
    return follow(this.#endpoint, open, options);
  }

  /** Starts a turn, once iteration begins, and yields its events through `turn.ended`. Leaving does not stop the turn. */
  async *streamTurn<const Schema extends object>(
    sessionId: string,
    prompt: TypedPrompt<Schema>,
    options: StreamOptions & PostOptions = {},
  ): AsyncGenerator<TurnEvent<OutputOf<Schema>>, void> {
    const { idempotencyKey = newIdempotencyKey() } = options;
    const start: ApiRequest = { method: 'POST', path: ['sessions', sessionId, 'turns'], body: prompt, idempotencyKey };
    // Until an event has come, the key makes the POST safe to repeat. After that, the session's stream has the rest.
    const open = (lastId?: string) => (lastId ? eventsRequest(sessionId, lastId) : start);
    let turnId: string | undefined;
    for await (const event of follow(this.#endpoint, open, options)) {
      turnId ??= event.turn_id;
      if (event.turn_id !== turnId) continue;
      yield event as TurnEvent<OutputOf<Schema>>;
      if (event.type === 'turn.ended') return;
    }
  }

  /** Every session's changes of state. The server keeps no past of this, so read your lists again on each `open`. */
  feed(options: StreamOptions = {}): Events {
    return follow(this.#endpoint, () => ({ method: 'GET', path: ['events'] }), options);
  }

  #get<T>(path: string[], { signal, ...query }: RequestOptions = {}): Promise<T> {
    return this.#retry({ method: 'GET', path, query, signal });
  }

  #post<T>(path: string[], body: object, { signal, idempotencyKey = newIdempotencyKey() }: PostOptions = {}) {
    return this.#retry<T>({ method: 'POST', path, body, idempotencyKey, signal });
  }

  #delete(path: string[], options?: RequestOptions): Promise<void> {
    return this.#retry({ method: 'DELETE', path, ...options }, async (refusal) => {
      if (refusal.code !== 'not_found') throw refusal;
    });
  }

  /** A DELETE that leaves its resource in place, with this status. */
  #withdraw<T extends { status: string }>(path: string[], status: T['status'], options?: RequestOptions): Promise<T> {
    return this.#retry({ method: 'DELETE', path, ...options }, async (refusal) => {
      const resource = refusal.status === 409 ? await this.#get<T>(path, options) : undefined;
      if (resource?.status !== status) throw refusal;
      return resource;
    });
  }

  async #wait<T extends Turn | Steer>(path: string[], unsettled: T['status'][], options?: RequestOptions): Promise<T> {
    for (;;) {
      const query = { wait: true, timeout: WAIT_SECONDS };
      const resource = await this.#retry<T>({ method: 'GET', path, query, ...options });
      if (!unsettled.includes(resource.status)) return resource;
      // A server that is shutting down may answer at once.
      await delay(backoff(0), options?.signal);
    }
  }

  /** With no key, a repeat is refused when only the first answer was lost. `ifRepeatRefused` tells whether it was. */
  #retry<T>(request: ApiRequest, ifRepeatRefused?: (refusal: MidturnError) => Promise<T>): Promise<T> {
    return this.#repeat(() => this.#once(request), request.signal, ifRepeatRefused);
  }

  async #repeat<T>(
    attempt: () => Promise<T>,
    signal?: AbortSignal,
    ifRepeatRefused?: (refusal: MidturnError) => Promise<T>,
  ): Promise<T> {
    for (let failures = 0; ; failures++) {
      try {
        return await attempt();
      } catch (error) {
        const isRefusal = error instanceof MidturnError && !isTransient(error);
        if (isRefusal && failures > 0 && ifRepeatRefused) return ifRepeatRefused(error);
        if (!isTransient(error) || failures >= this.#retries) throw error;
        await delay(backoff(failures, error.retryAfterMs), signal);
      }
    }
  }

  async #once<T>(request: ApiRequest): Promise<T> {
    const text = await this.#text(request);
    if (!text && request.method === 'DELETE') return undefined as T;
    try {
      return JSON.parse(text);
    } catch {
      throw unexpected(this.#endpoint, 200);
    }
  }

  async #text(request: ApiRequest): Promise<string> {
    let text = '';
    for await (const piece of exchange(this.#endpoint, request)) text += piece;
    return text;
  }
}

/** The id goes in the query: a `Last-Event-ID` header is one more thing for CORS and proxies to let through. */
const eventsRequest = (sessionId: string, after?: string): ApiRequest => ({
  method: 'GET',
  path: ['sessions', sessionId, 'events'],
  query: { after },
});
