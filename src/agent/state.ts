// A session in memory. The functions under `agent` change it and record their outputs, and none of them waits.
import type { Settings } from '../config.ts';
import type {
  CallRow,
  CountersRow,
  HistoryState,
  JobRow,
  MessageRow,
  RewindRow,
  SessionRows,
  SettingsRow,
  Span,
  SteerRow,
  SummaryRow,
  TurnRow,
} from '../db/schema.ts';
import type { Change } from '../db/writes.ts';
import type { Effect, LoadedHistory, ToolResult } from '../effects/effect.ts';
import type { Plugins } from '../plugins/hooks.ts';
import type { Additions, PlacedSteer } from '../prompt/additions.ts';
import type { Rendered } from '../prompt/render.ts';
import type { Window } from '../prompt/window.ts';
import type { InputBlock, ToolUseBlock } from '../protocol/content.ts';
import type { EventData, EventOf } from '../protocol/events.ts';
import type { Relay } from '../protocol/steers.ts';
import type { ToolDefinition } from '../protocol/tools.ts';
import type { ENDINGS, TurnError } from '../protocol/turns.ts';
import type { Prices } from '../providers/prices.ts';
import type { ModelLimits, ModelRequest, Rejection } from '../providers/provider.ts';
import type { ReplyReader } from '../providers/reply/reader.ts';
import type { Secrets } from '../tools/secret-mask.ts';
import type { Terminal } from '../tools/terminal.ts';
import type { Toolbox } from '../tools/toolbox.ts';
import type { EphemeralText } from './turns/ephemeral.ts';

/** What a session's decisions take from its server. */
export interface ServerState {
  readonly settings: Settings & { model: string };
  readonly prices: Prices;
  readonly toolbox: Toolbox;
  readonly plugins: Pick<Plugins, 'has'>;
  /** Undefined on SQLite. `successor` returns a node that would take this one's work, if there is any. */
  readonly cluster?: { successor(): string | undefined } | undefined;
  /** During a shutdown, running turns go on or are handed over, and no other turn starts here. */
  readonly isShuttingDown: boolean;
}

export interface SessionState {
  readonly server: ServerState;
  settings: SettingsRow;
  counters: CountersRow;
  /** The active turn. */
  turn: TurnState | undefined;
  queue: TurnState[];
  /** The jobs that are running, and those whose end the model has yet to hear of. */
  readonly jobs: Map<string, Job>;
  /** Set while the session is a child at work. A root and such children take each input together, and commit together. */
  readonly root?: SessionState | undefined;
  /** The children that are at work, in the order that they were made. */
  readonly children: Set<SessionState>;
  /** The ids of the calls that it and its children have made since it was loaded, once it has had a child. */
  readonly familyCallIds: Set<string>;
  /** The last rewinds, in order. */
  rewinds: readonly RewindRow[];
  /** A copy of what the store has, which is loaded when a turn needs it. */
  cache: Partial<LoadedHistory>;
  readonly ephemeral: EphemeralText;
  /** Values that plugins have given to its commands, which no tool's output may show. */
  secrets: Secrets;
  readonly outputs: Outputs;
}

/** What one input gives rise to. None of it takes effect until the input has been handled whole. */
export interface Outputs {
  readonly changes: Change[];
  readonly events: EventOutput[];
  /** Null stops the effect that has the key. */
  readonly effects: Map<string, Effect | null>;
  /** Children that have come into memory. `rows` are those that each began with. */
  readonly children: { state: SessionState; rows: SessionRows; isNew: boolean }[];
}

/** The events that viewers see only as they happen. */
type LiveOnly = EventData & { type: 'thinking.delta' | 'tool.output' | 'steer.sending' };

/** The events that report a committed change, and are not stored themselves. */
export type Announcement = EventData & { type: `session.${string}` | 'steer.forgotten' };

export type EventOutput =
  /** `message` is the position of a message that has the event's content. */
  | { type: 'stored'; data: EventData; turn_id: string | null; message: number | null }
  | { type: 'live'; data: LiveOnly; turn_id: string | null }
  | { type: 'announced'; data: Announcement }
  /** A reply has begun. `position` is the one that it will have if it is stored. */
  | { type: 'reply'; reply: Omit<Span, 'from' | 'to'> }
  | { type: 'text'; text: string };

/** A turn that has not ended. Its rows are stored, and everything else is only in memory. */
export interface TurnState {
  row: TurnRow;
  /** In the order of their acknowledgements. A retracted steer leaves. */
  readonly steers: Map<string, SteerRow>;
  /** What has become of the steers in children, by steer. */
  readonly relays: Map<string, Relay[]>;
  /** The calls of the last reply, until their results become a message. */
  calls: Call[];

  /** The words of the unpersisted steers, by id. */
  readonly words: Map<string, InputBlock[]>;
  /** The turn was rebuilt from the store. */
  isResumed?: boolean;
  /** Undefined until the history is loaded, which is when a request first needs it. */
  prompt?: TurnPrompt | undefined;
  /** The steers that are in the turn's requests, by id. Each stays there, byte for byte, for the rest of the turn. */
  readonly placed: Map<string, PlacedSteer>;
  /** What the turn is waiting for, apart from calls. */
  activity?: Activity | undefined;
  attempts: Attempts;
  /** How often each call has failed, by a digest of its name and input. */
  readonly failures: Map<string, number>;
  readonly clock: Clock;
  compaction?: Compaction | undefined;
  /** The model could not summarise, so the turn compacts only if a request is rejected. */
  skipsDueSummary?: boolean;
  /** What the store says of the owner's budget. Other sessions spend it too, so `left` holds only until the turn next waits. */
  ownerBudget?: 'left' | 'spent' | undefined;
  /** The position of the reply that has been found to fit the turn's `output_schema`. */
  fittingReply?: number | null;
  /** Set when the model has failed for good. */
  error?: TurnError;
  /** The keys of the effects to stop when the turn ends. */
  readonly effects: Set<string>;
}

/** What has gone wrong so far in asking for the next reply, and what is being tried about it. */
export interface Attempts {
  /** The count of transient faults, and of those among them that came once the model had written something. */
  failed: number;
  broken: number;
  /** When the first came, in milliseconds from any fixed moment. */
  since?: number | undefined;
  /** The count of retries for any cause, as viewers have been told it. */
  retries: number;
  emptyReplies: number;
  /** Why the provider rejected the last request, which decides the fallbacks. */
  cause?: Rejection | 'summary_rejected';
  readonly triedFallbacks: Set<string>;
  summarise?: { through: number; isTrial: boolean } | undefined;
  trial?: Trial | undefined;
}

/** A change to what requests have, which is stored only if the provider then answers. */
export interface Trial {
  history: Partial<HistoryState>;
  omits?: EventOf<'history.omitted'>['what'];
  summary?: SummaryRow;
}

export type Activity = Draft | SummaryDraft | { type: 'preparing' | 'checking' | 'backing_off' };

/** What a turn's requests are made from, apart from its own steers. `window` is the session's cached one. */
export interface TurnPrompt {
  readonly window: Window;
  readonly additions: Omit<Additions, 'steers' | 'rewinds' | 'misfits'>;
  limits: ModelLimits;
}

/** A reply that the model has been asked for. */
export interface Draft extends Omit<Rendered, 'request'> {
  readonly type: 'writing';
  readonly id: string;
  readonly request: ModelRequest;
  readonly prompt: TurnPrompt;
  readonly reader: ReplyReader;
  /** The reply follows a `stop`, so it may make no calls. */
  readonly isLast: boolean;
}

export interface SummaryDraft {
  readonly type: 'summarising';
  readonly request: ModelRequest;
  readonly prompt: TurnPrompt;
  readonly reader: ReplyReader;
  readonly compaction: Compaction;
  /** How much of the transcript is in the request. */
  readonly length: number;
}

/** A transcript that does not fit the window is folded into the summary piece by piece. */
export interface Compaction {
  /** The last message that the summary covers. */
  readonly through: number;
  /** What the summary lacks: text, and then messages that are not transcribed yet, the last first. */
  transcript: string;
  readonly messages: MessageRow[];
  /** The ids of the calls whose results are the user's own words. */
  readonly questions: Set<string>;
  summary: string | undefined;
  pieceLength: number;
  shortenings: number;
}

export interface Call {
  row: CallRow;
  /** As the model wrote it, which is what events show. */
  readonly input: ToolUseBlock['input'];
  /** The input with quoted numbers and booleans converted. Plugins judge the same input that the runner gets. */
  readonly coercedInput: ToolUseBlock['input'];
  readonly runner: Runner;
  /** Whether the plugins have let the call through, and its input fits its runner's `definition`. */
  check: 'due' | 'running' | 'passed';
  /** Whether it has waited for an answer. One that was running when its server died is taken to have. */
  hasWaited: boolean;
  /** The variables that the plugins gave it. */
  env?: Record<string, string> | undefined;
  /** The output so far, which becomes the result if the call is interrupted. */
  output: Terminal;
}

/** All that differs between kinds of call. `calls/runners.ts` chooses one for each call. */
export interface Runner {
  /**
   * Who does the work. A call on the `server` is lost with the process, and one on the `client` has a deadline. A steer
   * can move or kill either, and a `child` session, which outlives the process as its root does. A `person` is asked
   * until a deadline too, but a steer skips the question. The `core` answers a call itself, so `start` is simply
   * repeated after a restart.
   */
  readonly runsOn: 'server' | 'client' | 'child' | 'person' | 'core';
  /** Neighbouring read-only calls run together, as do neighbouring calls on children. */
  readonly readOnly?: boolean | undefined;
  /** Set if numbers and booleans that the model wrote as strings are converted to fit this schema. */
  readonly inputSchema?: ToolDefinition['input_schema'];
  /** Set if the input has to be checked against this definition before the call starts. */
  readonly definition?: ToolDefinition;
  /** Returns the error result of a call that must not even reach the plugins. */
  whyUnrunnable?(session: SessionState, call: Call): string | undefined;
  /** Returns a reason to ask a person first, which an approval with `remember` lifts. */
  whyUnsafe?(session: SessionState): string | undefined;
  /** Returns a reason to ask a person about this one call. `onApproved` grants what that asked for. */
  whyAsk?(session: SessionState, call: Call): string | undefined;
  onApproved?(session: SessionState, call: Call): void;
  start(session: SessionState, turn: TurnState, call: Call): void;
  /** Returns the id of the job that a call waits for. The job's end, or any steer, ends the wait. */
  awaitedJobId?(call: Call): string;
  /** Gives a result to a running call whose wait is over. */
  endWait?(session: SessionState, turn: TurnState, call: Call): void;
  /** Returns what a job's result adds to the output that it has streamed. By default that is all of the result. */
  restOfResult?(session: SessionState, job: Job, result: ToolResult): InputBlock[];
}

/** A call that goes on in the background. It belongs to the session, and is in memory until the model knows of its end. */
export interface Job {
  row: JobRow;
  /** Undefined for a job that was loaded from the store, which has no work in this process. */
  readonly runner?: Runner | undefined;
  /** The step of its turn that made the call. A job that was loaded has none. */
  readonly step?: number;
  output: Terminal;
  /** The output since the model last read it. */
  unread: Terminal;
}

/** Measures how long steers have waited, in milliseconds. It runs only while a call does, and not during a pause. */
export interface Clock {
  /** The reading at `startedAt`, which is undefined while the clock is stopped. */
  total: number;
  startedAt?: number | undefined;
  /** The reading when each steer was accepted, by id. */
  readonly acceptedAt: Map<string, number>;
  /** The reading that a timer is set for. */
  alarm?: number | undefined;
}

type Ending<Status extends keyof typeof ENDINGS> = { status: Status; reason: (typeof ENDINGS)[Status][number] };

export type TurnEnd =
  Ending<'completed'> | Ending<'interrupted'> | (Ending<'failed'> & { error: TurnError }) | Ending<'cancelled'>;

/** A session as its rows have it, with none of its open work yet. */
export function newSessionState(
  server: ServerState,
  rows: SessionRows,
  ephemeral: EphemeralText,
  root?: SessionState,
): SessionState {
  const { history, steer_count } = rows.counters;
  // A child reads its window in any case, for the ids of its family's calls.
  const cache = {
    ...(history.length === 0 && !root && { window: { messages: [], notices: [], callIds: new Set<string>() } }),
    ...(steer_count === 0 && { persistedSteers: [] }),
  };
  return {
    server,
    settings: rows.settings,
    counters: rows.counters,
    turn: undefined,
    queue: [],
    jobs: new Map(),
    root,
    children: new Set(),
    familyCallIds: root?.familyCallIds ?? new Set(),
    rewinds: [],
    cache,
    ephemeral,
    secrets: root?.secrets ?? [],
    outputs: { changes: [], events: [], effects: new Map(), children: [] },
  };
}

export const noAttempts = (): Attempts => ({
  failed: 0,
  broken: 0,
  retries: 0,
  emptyReplies: 0,
  triedFallbacks: new Set(),
});

export const newTurnState = (row: TurnRow): TurnState => ({
  row,
  steers: new Map(),
  relays: new Map(),
  calls: [],
  words: new Map(),
  placed: new Map(),
  attempts: noAttempts(),
  failures: new Map(),
  clock: { total: 0, acceptedAt: new Map() },
  effects: new Set(),
});
