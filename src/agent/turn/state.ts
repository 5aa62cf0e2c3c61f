import type { CallRow, HistoryState, JobRow, MessageRow, SteerRow, SummaryRow, TurnRow } from '../../db/schema.ts';
import type { Additions, PlacedSteer } from '../../prompt/additions.ts';
import type { Rendered } from '../../prompt/render.ts';
import type { Window } from '../../prompt/window.ts';
import type { InputBlock, ToolUseBlock } from '../../protocol/content.ts';
import type { EventOf } from '../../protocol/events.ts';
import { INTENTS, type IntentRules } from '../../protocol/intents.ts';
import type { ENDINGS, TurnError } from '../../protocol/turns.ts';
import type { ModelLimits, ModelRequest, Rejection } from '../../providers/provider.ts';
import type { ReplyReader } from '../../providers/reply.ts';
import type { HeadAndTail } from '../../tools/budget.ts';
import type { JobInput } from '../../tools/core.ts';

/** A turn that has not ended. Its rows are stored, and everything else is only in memory. */
export interface TurnState {
  row: TurnRow;
  /** In the order of their acknowledgements. A retracted steer leaves. */
  readonly steers: Map<string, SteerRow>;
  /** The calls of the last reply, until their results become a message. */
  calls: Call[];

  /** The words of its unpersisted steers, by id. */
  readonly words: Map<string, InputBlock[]>;
  /** It was put back together from the store. */
  isResumed?: boolean;
  /** Undefined until the history is loaded, which is when a request first needs it. */
  prompt?: TurnPrompt | undefined;
  /** The steers that are in its requests, by id. Each stays there, byte for byte, for the rest of the turn. */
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
  /** Set when the model has failed for good. */
  error?: TurnError;
  /** The keys of the effects to stop when it ends. */
  readonly effects: Set<string>;
}

/** What has gone wrong so far in asking for the next reply, and what is being tried about it. */
export interface Attempts {
  /** Faults that may pass, and all that viewers have been told of. */
  failed: number;
  retries: number;
  emptyReplies: number;
  ladder?: Rejection | 'summary_rejected';
  /** Those that have been tried. */
  readonly rungs: Set<string>;
  summarise?: { through: number; isTrial: boolean } | undefined;
  trial?: Trial | undefined;
}

/** A change to what requests have, which is stored only if the provider then answers. */
export interface Trial {
  history: Partial<HistoryState>;
  omits?: EventOf<'history.omitted'>['what'];
  summary?: SummaryRow;
}

export type Activity = Draft | SummaryDraft | { type: 'preparing' | 'backing_off' };

/** What a turn's requests are made from, apart from its own steers. `window` is the session's cached one. */
export interface TurnPrompt {
  readonly window: Window;
  readonly additions: Omit<Additions, 'steers'>;
  limits: ModelLimits;
}

/** A reply that the model has been asked for. */
export interface Draft extends Omit<Rendered, 'request'> {
  readonly type: 'writing';
  readonly id: string;
  readonly request: ModelRequest;
  readonly prompt: TurnPrompt;
  readonly reader: ReplyReader;
  /** It follows a `stop`, so it may make no calls. */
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
  /** The last message that it covers. */
  readonly through: number;
  /** What the summary lacks: text, and then messages that are not transcribed yet, the last first. */
  transcript: string;
  readonly messages: MessageRow[];
  summary: string | undefined;
  pieceLength: number;
  shortenings: number;
}

export interface Call {
  row: CallRow;
  readonly input: ToolUseBlock['input'];
  readonly readOnly: boolean;
  /** Whether the plugins have let it through, and a client's call fits its schema. */
  check: 'due' | 'running' | 'passed';
  /** The variables that they gave it. */
  env?: Record<string, string> | undefined;
  /** What it has printed so far, which is its result if it is interrupted. */
  readonly output: HeadAndTail;
  /** Set for a call of the `job` tool, which the session answers itself. */
  job?: JobInput;
}

/** A call that goes on in the background. It belongs to the session, and is in memory until the model knows of its end. */
export interface Job {
  row: JobRow;
  output: HeadAndTail;
  /** What it has printed since the model last read it. */
  unread: HeadAndTail;
}

/** Measures how long steers have waited, in milliseconds. It runs only while a call does, and not during a pause. */
export interface Clock {
  /** Its reading at `startedAt`, which is undefined while it is stopped. */
  total: number;
  startedAt?: number | undefined;
  /** Its reading when each steer was accepted, by id. */
  readonly acceptedAt: Map<string, number>;
  /** The reading that a timer is set for. */
  alarm?: number | undefined;
}

type Ending<Status extends keyof typeof ENDINGS> = { status: Status; reason: (typeof ENDINGS)[Status][number] };

export type TurnEnd =
  Ending<'completed'> | Ending<'interrupted'> | (Ending<'failed'> & { error: TurnError }) | Ending<'cancelled'>;

export const noAttempts = (): Attempts => ({ failed: 0, retries: 0, emptyReplies: 0, rungs: new Set() });

export const newTurnState = (row: TurnRow): TurnState => ({
  row,
  steers: new Map(),
  calls: [],
  words: new Map(),
  placed: new Map(),
  attempts: noAttempts(),
  failures: new Map(),
  clock: { total: 0, acceptedAt: new Map() },
  effects: new Set(),
});

export const wordsOf = (turn: TurnState, steer: SteerRow) => steer.content ?? turn.words.get(steer.id);

export const unsettledSteers = (turn: TurnState): SteerRow[] =>
  [...turn.steers.values()].filter((steer) => steer.settled_at === null);

/** Whether a steer is pending, with this rule if one is given.  */
export function hasPending({ steers }: TurnState, rule?: keyof IntentRules): boolean {
  for (const { status, intent } of steers.values())
    if (status === 'pending' && (!rule || INTENTS[intent][rule])) return true;
  return false;
}

export const hasPlacedStop = ({ placed }: TurnState): boolean =>
  [...placed.values()].some(({ intent }) => INTENTS[intent].isLast);

export const isStopping = (turn: TurnState): boolean =>
  turn.row.progress === 'stopped' || hasPending(turn, 'isLast') || hasPlacedStop(turn);

/** Whether its prompt has yet to enter the history. A compaction has none. */
export const promptIsUnchecked = ({ row }: Pick<TurnState, 'row'>): boolean =>
  row.kind === 'regular' && row.prompt === null;

/** A shutdown has left it for the next server. */
export const isPutAside = ({ row }: TurnState): boolean => !!row.recovery?.was_put_aside;

/** A `stop` overrides a pause, unless it was sent before a restart lost other steers. */
export const isPaused = (turn: TurnState): boolean =>
  turn.row.status === 'paused' && (!!turn.row.recovery?.awaits_resume || !isStopping(turn));

/** The calls that could become jobs: a server's tool that is running, or a client's. */
export const runningCalls = ({ calls }: TurnState): Call[] =>
  calls.filter(({ row, job }) => row.state === 'running' && !job);

export const isWaitForJob = ({ row, job }: Call): boolean => row.state === 'running' && job?.action === 'wait';

export const isRunning = (job: Job | undefined): boolean => job?.row.status === 'running';

/** A client's call has a deadline, and needs no process. */
export const runsHere = (job: Job): boolean => isRunning(job) && job.row.deadline === null;

/** The jobs that a turn's steers made of its calls. */
export const movedJobs = (turn: TurnState, jobs: ReadonlyMap<string, Job>): Job[] =>
  [...jobs.values()].filter(({ row }) => row.turn_id === turn.row.id && !row.detached);
