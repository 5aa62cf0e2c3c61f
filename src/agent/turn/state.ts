import type { CallRow, JobRow, MessageRow, SteerRow, TurnInput, TurnRow } from '../../db/schema.ts';
import type { InputBlock, ToolUseBlock } from '../../protocol/content.ts';
import type { TurnError } from '../../protocol/turns.ts';
import type { ModelLimits } from '../../providers/provider.ts';
import type { ReplyReader } from '../../providers/reply.ts';
import type { HeadAndTail } from '../../tools/budget.ts';
import type { JobInput } from '../../tools/job.ts';
import type { Additions, PlacedSteer } from '../prompt/additions.ts';
import type { Rendered, Window } from '../prompt/render.ts';
import { INTENTS, type IntentRules } from '../steer/intents.ts';

/** A turn that has not ended. Its rows are stored, and everything else is only in memory. */
export interface TurnState {
  row: TurnRow;
  /** In the order of their acknowledgements. A retracted steer leaves. */
  readonly steers: Map<string, SteerRow>;
  /** The calls of the last reply, until their results become a message. */
  calls: Call[];

  /** The words of its unpersisted steers, by id. */
  readonly words: Map<string, InputBlock[]>;
  readonly sender: Pick<TurnInput, 'platform' | 'sender_id'>;
  /** Undefined until the history is loaded. */
  prompt?: TurnPrompt;
  /** The steers that are in its requests, by id. Each stays there, byte for byte, for the rest of the turn. */
  readonly placed: Map<string, PlacedSteer>;
  /** What the turn is waiting for, apart from calls. */
  activity?: Activity | undefined;
  /** What has gone wrong so far in asking for the next reply. */
  attempts: { failed: number; overflowed?: boolean; droppedThinking?: boolean };
  readonly clock: Clock;
  compaction?: Compaction | undefined;
  /** Set when the model has failed for good. */
  error?: TurnError;
  /** The keys of the effects to stop when it ends. */
  readonly effects: Set<string>;
}

export type Activity = Draft | SummaryDraft | { type: 'preparing' | 'backing_off' };

/** What a turn's requests are made from, apart from its own steers. `window` is the session's cached one. */
export interface TurnPrompt {
  readonly window: Window;
  readonly additions: Omit<Additions, 'steers'>;
  readonly limits: ModelLimits;
}

/** A reply that the model has been asked for. */
export interface Draft extends Omit<Rendered, 'request'> {
  readonly type: 'writing';
  readonly id: string;
  readonly prompt: TurnPrompt;
  readonly reader: ReplyReader;
  /** It follows a `stop`, so it may make no calls. */
  readonly isLast: boolean;
}

export interface SummaryDraft {
  readonly type: 'summarising';
  readonly prompt: TurnPrompt;
  readonly reader: ReplyReader;
  readonly compaction: Compaction;
  /** How much of the transcript is in the request. */
  readonly length: number;
}

/** A transcript that does not fit the window is folded into the summary piece by piece. */
export interface Compaction {
  readonly covered: MessageRow[];
  transcript: string;
  summary: string | undefined;
  pieceLength: number;
  failed: number;
}

export interface Call {
  row: CallRow;
  readonly input: ToolUseBlock['input'];
  readonly readOnly: boolean;
  /** Whether the plugins have let it through. */
  check: 'due' | 'running' | 'passed';
  /** What it has printed so far, which is its result if it is interrupted. */
  readonly output: HeadAndTail;
  /** Set for a call of the `job` tool, which the session answers itself. */
  job?: JobInput;
}

/** A call that goes on in the background. It belongs to the session, and is in memory until the model knows of its end. */
export interface Job {
  row: JobRow;
  readonly output: HeadAndTail;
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

export type TurnEnd =
  | { status: 'completed'; reason: 'answered' | 'stopped' | 'max_steps' }
  | { status: 'interrupted'; reason: 'user' | 'server_restart' | 'shutdown' }
  | { status: 'failed'; reason: 'model_error' | 'internal_error'; error: TurnError }
  | { status: 'cancelled'; reason: 'user' };

export const newTurnState = (row: TurnRow): TurnState => ({
  row,
  steers: new Map(),
  calls: [],
  sender: { platform: row.input?.platform ?? null, sender_id: row.input?.sender_id ?? null },
  words: new Map(),
  placed: new Map(),
  attempts: { failed: 0 },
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

/** A `stop` overrides a pause. */
export const isPaused = (turn: TurnState): boolean =>
  turn.row.status === 'paused' && !hasPending(turn, 'isLast') && !hasPlacedStop(turn);

/** The calls that could become jobs: a server's tool that is running, or a client's. */
export const runningCalls = ({ calls }: TurnState): Call[] =>
  calls.filter(({ row, job }) => row.state === 'running' && !job);

export const isWaitForJob = ({ row, job }: Call): boolean => row.state === 'running' && job?.action === 'wait';

export const isRunning = (job: Job | undefined): boolean => job?.row.status === 'running';

/** The jobs that a turn's steers made of its calls. */
export const movedJobs = (turn: TurnState, jobs: ReadonlyMap<string, Job>): Job[] =>
  [...jobs.values()].filter(({ row }) => row.turn_id === turn.row.id && !row.detached);
