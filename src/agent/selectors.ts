// Pure questions about a session and its turn.
import type { SettingsRow, SteerRow, TurnRow } from '../db/schema.ts';
import { steerView } from '../db/views.ts';
import type { CallFacts } from '../plugins/hooks.ts';
import { Refusal } from '../protocol/errors.ts';
import { INTENTS, type IntentRules } from '../protocol/intents.ts';
import type { ModelChoice } from '../protocol/sessions.ts';
import type { Steer } from '../protocol/steers.ts';
import type { Origin } from '../tools/tool.ts';
import type { Call, Job, ServerState, SessionState, TurnState } from './state.ts';

export const rootOf = (session: SessionState): SessionState => session.root ?? session;

export const hasFamily = (session: SessionState): boolean => rootOf(session).counters.child_count > 0;

/** The child that works for a call, while it is at work. */
export const childFor = ({ children }: SessionState, callId: string): SessionState | undefined =>
  [...children].find(({ settings }) => settings.parent?.call_id === callId);

/** The active turn keeps the model that it started with. */
export function choiceOf({ turn, settings }: SessionState): ModelChoice {
  const { provider, model, effort } = turn?.row.input?.choice ?? settings;
  return { provider, model, effort };
}

/** The active turn, if it is the one that the caller means. */
export function activeTurn({ turn, settings }: SessionState, expectedId: string | undefined): TurnState {
  if (!turn && settings.parent)
    throw new Refusal('no_active_turn', `This child has ended. Write to its root, ${settings.parent.session_id}.`);
  if (!turn) throw new Refusal('no_active_turn', 'No turn is active in this session. Start one first.');
  if (expectedId === undefined || expectedId === turn.row.id) return turn;
  const detail = `The active turn is ${turn.row.id}, not the expected one. Look at it before sending this again.`;
  throw new Refusal('turn_mismatch', detail, { active_turn_id: turn.row.id });
}

export const wordsOf = (turn: TurnState, steer: SteerRow) => steer.content ?? turn.words.get(steer.id);

export const steerReceipt = (turn: TurnState, row: SteerRow): Steer =>
  steerView(row, wordsOf(turn, row), turn.relays.get(row.id));

export const unsettledSteers = (turn: TurnState): SteerRow[] =>
  [...turn.steers.values()].filter((steer) => steer.settled_at === null);

/** Whether a steer is pending, with this rule if one is given. */
export function hasPending({ steers }: TurnState, rule?: keyof IntentRules): boolean {
  for (const { status, intent } of steers.values())
    if (status === 'pending' && (!rule || INTENTS[intent][rule])) return true;
  return false;
}

/** The position of the last steer that a notice placed now comes after. */
export const lastPlacedSteer = ({ turn, counters }: SessionState): number =>
  ((turn && unsettledSteers(turn).find(({ status }) => status === 'pending'))?.position ?? counters.steer_count + 1) -
  1;

/** The rewind that is under way. Any other that has yet to end waits for it. */
export const openRewind = ({ rewinds }: SessionState) => rewinds.find(({ request }) => request);

export const hasPlacedStop = ({ placed }: TurnState): boolean =>
  [...placed.values()].some(({ intent }) => INTENTS[intent].isLast);

export const isStopping = (turn: TurnState): boolean =>
  turn.row.progress === 'stopped' || hasPending(turn, 'isLast') || hasPlacedStop(turn);

/** Whether a shutdown has left the turn for the next server. */
export const isSuspended = ({ row }: TurnState): boolean => !!row.recovery?.was_put_aside;

/** A `stop` overrides a pause, unless it was sent before a restart lost other steers. */
export const isPaused = (turn: TurnState): boolean =>
  turn.row.status === 'paused' && (!!turn.row.recovery?.awaits_resume || !isStopping(turn));

/** The running calls that a steer could move to the background or kill. */
export const runningCalls = ({ calls }: TurnState): Call[] =>
  calls.filter(({ row, runner }) => row.state === 'running' && runner.runsOn !== 'core' && runner.runsOn !== 'person');

/** Whether a call is a question that waits for its answer. */
export const isAsking = ({ row, runner }: Call): boolean => runner.runsOn === 'person' && row.state === 'running';

/** Whether the next call is a task that has yet to start, as one does while moved tasks take up the limit. */
export function isAtQueuedTask({ calls }: TurnState): boolean {
  const call = calls.find(({ row }) => !row.outcome);
  return (
    call?.runner.runsOn === 'child' && ['planned', 'approved'].includes(call.row.state) && call.check !== 'running'
  );
}

export const awaitedJob = (call: Call, jobs: ReadonlyMap<string, Job>): Job | undefined =>
  call.row.state === 'running' ? jobs.get(call.runner.awaitedJobId?.(call) ?? '') : undefined;

export const isRunning = ({ row }: Job): boolean => row.status === 'running';

/** Whether a job is running and is not a client's, which is the only kind with a deadline. */
export const runsUnattended = (job: Job): boolean => isRunning(job) && job.row.deadline === null;

/** Whether a job needs this process, which a child's does not. */
export const runsHere = (job: Job): boolean => runsUnattended(job) && !job.row.child_id;

/** The jobs that a turn's steers made of its calls. */
export const movedJobs = (turn: TurnState, jobs: ReadonlyMap<string, Job>): Job[] =>
  [...jobs.values()].filter(({ row }) => row.turn_id === turn.row.id && !row.detached);

/** What every hook about a turn, and every tool, is told. */
export const originOf = (
  { id, owner, metadata, parent }: SettingsRow,
  turn: Pick<TurnRow, 'id' | 'sender_id'>,
): Origin => ({
  session_id: id,
  turn_id: turn.id,
  owner,
  metadata,
  sender_id: turn.sender_id,
  ...(parent && { parent }),
});

export const callFacts = ({ settings }: SessionState, turn: TurnState, { row, coercedInput }: Call): CallFacts => ({
  ...originOf(settings, turn.row),
  call_id: row.call_id,
  name: row.name,
  input: coercedInput,
});

/** The node that takes over, if this one is shutting down and there is one. */
export const successorOf = ({ isShuttingDown, cluster }: ServerState): string | undefined =>
  isShuttingDown ? cluster?.successor() : undefined;

export const shuttingDown = (): Refusal =>
  new Refusal('unavailable', 'The server is shutting down. Try again shortly.');

/** Refuses new work that nobody would do. */
export function refuseIfShuttingDown(server: ServerState): void {
  if (server.isShuttingDown && !successorOf(server)) throw shuttingDown();
}
