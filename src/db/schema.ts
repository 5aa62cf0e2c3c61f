import { sql } from 'drizzle-orm';
import { customType, index, integer, primaryKey, real, sqliteTable, text, uniqueIndex } from 'drizzle-orm/sqlite-core';
import type { RewindRequest } from '../checkpoints/messages.ts';
import type { Block, InputBlock, Message, ToolResultBlock, ToolUseBlock } from '../protocol/content.ts';
import type { ErrorCode } from '../protocol/errors.ts';
import type { Event } from '../protocol/events.ts';
import type { Job } from '../protocol/jobs.ts';
import type { PlanStep } from '../protocol/plan.ts';
import type { ModelChoice, Parent, Session } from '../protocol/sessions.ts';
import type { Steer } from '../protocol/steers.ts';
import type { OwnerSettings, Scope } from '../protocol/tokens.ts';
import type { Outcome, ToolCall } from '../protocol/tools.ts';
import type { SpanRef } from '../protocol/trace-context.ts';
import type { OutputSchema, Turn } from '../protocol/turns.ts';

// A `position` counts a session's rows of one kind from 1. There are no foreign keys, because drizzle-kit changes a
// column by dropping its table, and a cascade would take the children with it.

/** drizzle's own JSON column stores a prepared statement's null as the text "null". */
const jsonAfter = (padding: string) =>
  customType<{ data: unknown; driverData: string | null }>({
    dataType: () => 'text',
    toDriver: (value) => (value === null ? null : padding + JSON.stringify(value)),
    fromDriver: (value) => (value === null ? null : JSON.parse(value)),
  });

const json = jsonAfter('');

/** A reply of a few kilobytes wastes up to half of a 4 KB page. No release has used a larger one than this. */
export const PAGE_BYTES = 8192;

/**
 * JSON that is gone as soon as it is erased, and need not wait for `sqlite/gaps.ts`. Only the start of a row is in a
 * b-tree page, where copies of it can be left. The rest goes to overflow pages, which `secure_delete` zeroes when they
 * are freed. A page of leading spaces puts all of the value there.
 */
const erasableJson = jsonAfter(' '.repeat(PAGE_BYTES));

const flag = () => integer({ mode: 'boolean' }).notNull();

/** A block of a request: a message's position, and an index into its content as `Array.at` takes it. */
export interface BlockRef {
  position: number;
  block: number;
}

/** The state of a history. Each turn keeps a copy, which is all that a fork needs to carry on from there. */
export interface HistoryState {
  length: number;
  /** The last message that a summary stands in for, or 0. */
  summarised: number;
  /** An estimate of the next request's size. */
  tokens: number;
  /** The size of the messages that no summary covers. */
  bytes: number;
  /** As the provider last counted. */
  bytes_per_token?: number;
  /** A digest of what the stored thinking is signed over, apart from the messages. */
  fingerprint: string | null;
  /** Messages before this one are sent without their thinking. */
  thinking_from: number;
  /** The last cache breakpoint that outlives the turn that set it. */
  cached_at: BlockRef | null;
  /** Set when a turn is cut short, and passed on to the next user message. */
  cut_short: CutShort | null;
  /** What this model's provider has rejected: all thinking, and the images of messages before a position. */
  omitted?: { model: string; thinking: boolean; images_from: number };
  /** The first and last positions of each run of user messages that the provider refused. */
  refused?: [number, number][] | undefined;
  /** The last message that the model answered with nothing. Any other that it answered has a reply after it. */
  answered?: number;
  /** A digest of the error that the last request got, if it named no cause. */
  rejection?: string | undefined;
  /** Checkpoints cover the steps after this position. Undefined if they cover none yet. */
  checkpoints_after?: number;
  plan?: PlanStep[];
}

export type CutShort = 'user' | 'server' | 'failure';

/** A session's settings. They can be large, and seldom change. */
export const sessions = sqliteTable(
  'sessions',
  {
    seq: integer().primaryKey({ autoIncrement: true }),
    id: text().notNull().unique(),
    created_at: text().notNull(),
    marker_key: text().notNull(),
    title: text(),
    metadata: json().$type<Session['metadata']>().notNull(),
    model: text().notNull(),
    effort: text().$type<NonNullable<Session['effort']>>(),
    /** Null for a workspace that the server made, so that the data folder can move. */
    workdir: text(),
    network: flag(),
    approval: json().$type<string[]>().notNull(),
    wait_timeout_seconds: real().notNull(),
    max_steps: integer().notNull(),
    steer_placement: text().$type<Session['steer_placement']>().notNull(),
    persist_steers: flag(),
    tools: json().$type<string[]>().notNull(),
    client_tools: json().$type<Session['client_tools']>().notNull(),
    instructions: text(),
    steer_max_wait_ms: integer(),
    background_jobs: flag().default(false),
    /** If the workdir was a git worktree when the session was made: its folder inside its repository. */
    git_dir: text(),
    on_restart: text().$type<Session['on_restart']>().notNull().default('interrupt'),
    provider: text().$type<Session['provider']>().notNull().default('anthropic'),
    owner: text(),
    forked_from: text(),
    token_budget: integer(),
    /** Null follows the server's setting. */
    steer_intent: text().$type<Steer['intent']>(),
    /** The operator has let the session's commands run with no sandbox, so they no longer wait for an approval on that account. */
    may_run_unsandboxed: flag().default(false),
    /** A digest of `metadata.memory_scope`, which the store works out whenever it saves the row. */
    scope: text(),
    project_notes: flag().default(true),
    checkpoints: flag().default(true),
    /** In a fork: the workspaces that it was copied from, whose paths its history may have. */
    former_workdirs: json().$type<string[]>(),
    parent: json().$type<Parent>(),
    /** With `network`, it is the machine's. */
    host_network: flag().default(false),
    /** Null follows the server's setting. */
    allowed_hosts: json().$type<string[]>(),
    /** Null means that only a session with no owner may ask. */
    ask_for_hosts: integer({ mode: 'boolean' }),
    questions: flag().default(false),
    /** Null follows the server's setting. */
    retention_days: real(),
  },
  (table) => [index('sessions_by_scope').on(table.scope).where(sql`scope is not null`)],
);

/** What lists find a session by. It is made from the settings, in rows that are short enough to scan. */
export const listings = sqliteTable(
  'session_listings',
  {
    session_id: text().primaryKey(),
    owner: text(),
    /** The title, with its case folded. */
    title: text().notNull(),
    /** A digest of each entry. */
    metadata: text().notNull(),
  },
  (table) => [index('sessions_by_owner').on(table.owner)],
);

/** The small part of a session that changes at every event. */
export const counters = sqliteTable(
  'session_counters',
  {
    /** The order of lists. */
    seq: integer().primaryKey({ autoIncrement: true }),
    session_id: text().notNull().unique(),
    status: text().$type<Session['status']>().notNull(),
    active_turn_id: text(),
    history: json().$type<Readonly<HistoryState>>().notNull(),
    usage: json().$type<Session['usage']>().notNull(),
    turn_count: integer().notNull(),
    steer_count: integer().notNull(),
    forget_count: integer().notNull(),
    job_count: integer().notNull().default(0),
    rewind_count: integer().notNull().default(0),
    child_count: integer().notNull().default(0),
    last_event: integer().notNull(),
    /** The last event that lies before the text of any message still being written. */
    quiet_event: integer().notNull(),
    updated_at: text().notNull(),
    /** On PostgreSQL: the node that runs the session, and how often one has claimed it. */
    node: text(),
    epoch: integer().notNull().default(0),
    cost: real(),
    /** When the session's own `retention_days` run out, if it has any. */
    expires_at: text(),
  },
  (table) => [
    index('sessions_by_status').on(table.status),
    index('sessions_by_update').on(table.updated_at, table.seq),
    index('sessions_by_expiry').on(table.expires_at).where(sql`expires_at is not null`),
  ],
);

/** What a resumable turn has been through. */
export interface Recovery {
  /** How often the turn was cut off at work since its last step, by each cause. */
  crashes?: number;
  failed_commits?: number;
  /** A shutdown left the turn for the next server. */
  was_put_aside?: boolean;
  /** The steers whose loss has been reported. */
  lost_steers?: string[];
  /** The turn lost a steer, and does not even end until a person has resumed or stopped it. */
  awaits_resume?: boolean;
}

/** What a turn needs in order to start, and to resume. */
export interface TurnInput {
  content: InputBlock[];
  /** Only in memory: `content` and the turn's schema have been let go, and this is their size. Such an input is never saved. */
  bytes_on_disk?: number;
  platform: string | null;
  promoted: boolean;
  /** The caller gave additions too. They are only in memory, and the turn must not run without them. */
  has_additions: boolean;
  /** The session's model when the turn started, so that a change waits for the next turn. A queued turn has none. */
  choice?: ModelChoice;
  /** Set if the turn is traced. */
  trace?: { span: SpanRef; parent: SpanRef | undefined };
}

/** Why the reply at `told_at` did not fit its turn's `output_schema`. The model is told as it is of a job's end. */
export interface Misfit {
  fault: string;
  told_at: number;
  after_steer: number;
}

export const turns = sqliteTable(
  'turns',
  {
    id: text().primaryKey(),
    session_id: text().notNull(),
    position: integer().notNull(),
    client_id: text(),
    kind: text().$type<Turn['kind']>().notNull(),
    status: text().$type<Turn['status']>().notNull(),
    reason: text().$type<NonNullable<Turn['reason']>>(),
    stop_reason: text(),
    stop_details: json().$type<NonNullable<Turn['stop_details']>>(),
    error: json().$type<NonNullable<Turn['error']>>(),
    waiting_for: json().$type<Turn['waiting_for']>().notNull(),
    steps: integer().notNull(),
    usage: json().$type<Turn['usage']>().notNull(),
    /** Positions of the turn's prompt and of its last reply. */
    prompt: integer(),
    reply: integer(),
    /** What the last message is, if it is a reply with no calls: final, `cut` by a steer, or the last after a `stop`. */
    progress: text().$type<'working' | 'answered' | 'cut' | 'stopped'>().notNull().default('working'),
    /** The reply being written, which viewers must be told to discard after a crash. */
    draft_id: text(),
    /** The session's last event before this turn existed. */
    after_event: integer().notNull(),
    /** The history as the turn found it and, once it has ended, as it left it. */
    history: json().$type<Readonly<HistoryState>>(),
    created_at: text().notNull(),
    started_at: text(),
    ended_at: text(),
    /** Null once the turn has ended. Its content moves to the history once the plugins have let it. */
    input: json().$type<TurnInput>(),
    recovery: json().$type<Recovery>(),
    sender_id: text(),
    /** The ids of the calls that steers skipped, and that `run_skipped` can still run. */
    skipped_calls: json().$type<string[]>(),
    cost: real(),
    output_schema: json().$type<OutputSchema>(),
    /** Null once the turn has ended. */
    misfits: json().$type<Misfit[]>(),
  },
  (table) => [
    uniqueIndex('turns_in_order').on(table.session_id, table.position),
    index('turns_open').on(table.session_id).where(sql`ended_at is null`),
  ],
);

/** A call of `run_skipped`, as the call that it stands for. */
export type Rerun = Pick<ToolUseBlock, 'id' | 'name' | 'input'>;

export const messages = sqliteTable(
  'messages',
  {
    seq: integer().primaryKey({ autoIncrement: true }),
    session_id: text().notNull(),
    position: integer().notNull(),
    id: text().notNull(),
    turn_id: text(),
    role: text().$type<Message['role']>().notNull(),
    /** Why the turn before this message was cut short, if it was. */
    cut_short: text().$type<CutShort>(),
    created_at: text().notNull(),
    content: json().$type<Block[]>().notNull(),
    /** Only the model is shown `content` as it wrote it. Everyone else sees these in place of its calls. */
    reruns: json().$type<Rerun[]>(),
    model: text(),
    usage: json().$type<Turn['usage']>(),
    cost: real(),
    step: integer(),
    stop_reason: text(),
    /** A prompt keeps its turn's schema, which later requests and forks must repeat to keep the cache. */
    output_schema: json().$type<OutputSchema>(),
  },
  (table) => [uniqueIndex('messages_in_order').on(table.session_id, table.position)],
);

export const summaries = sqliteTable(
  'summaries',
  {
    session_id: text().notNull(),
    /** The last message that the summary stands in for. */
    through: integer().notNull(),
    /** The prompt of the turn that was compacted in its middle, which is repeated word for word. */
    task: integer(),
    /** Steers up to this position had been delivered when the summary was written. */
    last_steer: integer().notNull(),
    /** The position of the last reply that the summary covers, or that follows it directly. Notices that come after that are still shown. */
    last_reply: integer().notNull().default(0),
    /** The ids of the jobs whose end the model had not been told of. */
    jobs: json().$type<string[]>(),
    text: text().notNull(),
    plan: json().$type<PlanStep[]>(),
  },
  (table) => [primaryKey({ columns: [table.session_id, table.through] })],
);

export const steers = sqliteTable(
  'steers',
  {
    id: text().primaryKey(),
    session_id: text().notNull(),
    position: integer().notNull(),
    turn_id: text(),
    client_id: text(),
    intent: text().$type<Steer['intent']>().notNull(),
    persist: flag(),
    /** The steer came with `expected_turn_id`. */
    pinned: flag(),
    max_wait_ms: integer(),
    status: text().$type<Steer['status']>().notNull(),
    via: text().$type<NonNullable<Steer['via']>>(),
    step: integer(),
    /** The position of the message that contains the steer's marker, or that it became. */
    anchor: integer(),
    after_message_id: text(),
    message_id: text(),
    reason: text().$type<NonNullable<Steer['reason']>>(),
    promoted_turn_id: text(),
    sender_id: text(),
    created_at: text().notNull(),
    settled_at: text(),
    /** Null unless the steer is persisted. */
    content: erasableJson().$type<InputBlock[]>(),
    rewind_id: text(),
    /** Whether it goes to children. In a child, `relay_of` is the root's steer, which alone may have stored words. */
    relay: flag().default(true),
    relay_of: text(),
  },
  (table) => [
    uniqueIndex('steers_in_order').on(table.session_id, table.position),
    index('steers_open').on(table.session_id).where(sql`settled_at is null`),
  ],
);

export const calls = sqliteTable(
  'calls',
  {
    session_id: text().notNull(),
    call_id: text().notNull(),
    turn_id: text().notNull(),
    /** The position of the reply that made the call, and the call's place among that reply's. */
    reply: integer().notNull(),
    place: integer().notNull(),
    name: text().notNull(),
    state: text().$type<ToolCall['state']>().notNull().default('planned'),
    /** When the wait for an approval, or for a client's result, ends. Null unless the call is waiting for one. */
    deadline: text(),
    /** The call's input did not parse. */
    malformed: flag().default(false),
    outcome: text().$type<Outcome>(),
    /** Kept here from the end of the call until its batch becomes a message. */
    result: json().$type<ToolResultBlock>(),
    /** Why the call needs an approval, unless the session's `approval` is the only cause. */
    reason: text(),
    approved_by: text(),
  },
  (table) => [primaryKey({ columns: [table.session_id, table.call_id] })],
);

export const jobs = sqliteTable(
  'jobs',
  {
    session_id: text().notNull(),
    id: text().notNull(),
    position: integer().notNull(),
    turn_id: text().notNull(),
    call_id: text().notNull(),
    /** The position of the reply that made the call. */
    reply: integer().notNull(),
    name: text().notNull(),
    detached: flag(),
    status: text().$type<Job['status']>().notNull(),
    /** When the wait for a client's result ends. Null unless the job is waiting for one. */
    deadline: text(),
    /** The position of the message that the job's notice follows, or that has the `job` tool's result about its end. */
    told_at: integer(),
    /** If the job has a notice: the position of the last steer that comes before that. */
    after_steer: integer(),
    /** Nobody knows what the call did, as after a crash or when a client never answered. */
    is_unknown: flag(),
    started_at: text().notNull(),
    ended_at: text(),
    input: json().$type<Job['input']>().notNull(),
    /** `output` and `unread` are written when the job starts and ends, and not as it prints. */
    output: text().notNull(),
    unread: json().$type<InputBlock[]>().notNull(),
    child_id: text(),
  },
  (table) => [
    primaryKey({ columns: [table.session_id, table.id] }),
    uniqueIndex('jobs_in_order').on(table.session_id, table.position),
    index('jobs_untold').on(table.session_id, table.status).where(sql`told_at is null`),
  ],
);

/** What was asked, and what the model is told. What became of each path is kept with the checkpoints. */
export const rewinds = sqliteTable(
  'rewinds',
  {
    session_id: text().notNull(),
    position: integer().notNull(),
    id: text().notNull(),
    /** Null once the rewind has ended. */
    request: json().$type<RewindRequest>(),
    error: json().$type<{ code: ErrorCode; message: string }>(),
    /** Null if there is nothing to tell. It is placed as a job's is. */
    notice: text(),
    told_at: integer(),
    after_steer: integer(),
  },
  (table) => [
    primaryKey({ columns: [table.session_id, table.position] }),
    index('rewinds_open').on(table.session_id).where(sql`request is not null`),
  ],
);

/** The range of a reply's text that was streamed between an event and the one before it. */
export interface Span {
  message_id: string;
  turn_id: string;
  position: number;
  from: number;
  to: number;
}

export const events = sqliteTable(
  'events',
  {
    session_id: text().notNull(),
    position: integer().notNull(),
    type: text().$type<Event['type']>().notNull(),
    turn_id: text(),
    created_at: text().notNull(),
    span: json().$type<Span>(),
    /** The position of the message that has the content left out of `data`. */
    message: integer(),
    data: json().$type<Record<string, unknown>>().notNull(),
  },
  (table) => [primaryKey({ columns: [table.session_id, table.position] })],
);

/** Stored events that have yet to reach the operator's endpoint. */
export const webhooks = sqliteTable(
  'webhooks',
  {
    id: text().primaryKey(),
    session_id: text().notNull(),
    /** The event's position. */
    position: integer().notNull(),
    /** Set if the event is a steer's. */
    steer_id: text(),
    created_at: text().notNull(),
    attempts: integer().notNull(),
    /** When the next attempt may begin, and a random value by which a node knows that the last one is its own. */
    due_at: text().notNull(),
    claim: text(),
  },
  (table) => [
    index('webhooks_by_session').on(table.session_id),
    index('webhooks_in_order').on(table.due_at, table.position),
  ],
);

export const tokens = sqliteTable(
  'tokens',
  {
    id: text().primaryKey(),
    hash: text().notNull().unique(),
    /** Null for a token over all sessions, or all of one owner's. */
    session_id: text(),
    scopes: json().$type<Scope[]>().notNull(),
    sender_id: text(),
    expires_at: text().notNull(),
    label: text(),
    owner: text(),
    /** The settings of the sessions that the token creates. */
    session: json().$type<OwnerSettings>(),
  },
  (table) => [index('tokens_by_session').on(table.session_id), index('tokens_by_owner').on(table.owner)],
);

/** An owner has a row once it has limits or has used anything. The counts are columns, so that any node can add to them. */
export const owners = sqliteTable(
  'owners',
  {
    id: text().primaryKey(),
    /** Null follows the server's setting, in these three. */
    token_budget: integer(),
    max_sessions: integer(),
    max_running_turns: integer(),
    input_tokens: integer().notNull(),
    output_tokens: integer().notNull(),
    cache_creation_input_tokens: integer().notNull(),
    cache_read_input_tokens: integer().notNull(),
    cost: real(),
    /** Set from the first commit of its erasure. The last removes the row. */
    erased_at: text(),
  },
  (table) => [index('owners_being_erased').on(table.erased_at).where(sql`erased_at is not null`)],
);

export const previews = sqliteTable(
  'previews',
  {
    id: text().primaryKey(),
    session_id: text().notNull(),
    /** The first label of its host name, which is its secret. */
    label: text().notNull().unique(),
    port: integer().notNull(),
    /** The scoped token that made it, with which it ends. */
    token_id: text(),
    expires_at: text().notNull(),
  },
  (table) => [index('previews_by_session').on(table.session_id)],
);

/** One row, by which a start can tell that the operator's token has been replaced. */
export const operatorToken = sqliteTable('operator_token', {
  id: integer().primaryKey(),
  salt: text().notNull(),
  digest: text().notNull(),
});

/** A chat's id is an idempotency key that expires never, and is deleted with its session. */
export const NEVER = '9999-12-31T00:00:00.000Z';
export const IS_CHAT_ID = sql.raw(`expires_at = '${NEVER}'`);

export const idempotencyKeys = sqliteTable(
  'idempotency_keys',
  {
    /** Digests of the path with the key, and of the body. */
    key: text().primaryKey(),
    body: text().notNull(),
    resource_id: text().notNull(),
    expires_at: text().notNull(),
  },
  (table) => [
    index('idempotency_keys_by_expiry').on(table.expires_at),
    index('chats_by_session').on(table.resource_id).where(IS_CHAT_ID),
  ],
);

/** Ids that no session has, and that rows or folders may still have. See `sessions/removals.ts`. */
export const removals = sqliteTable('removals', {
  session_id: text().primaryKey(),
  /** A fork that is still being copied is left alone. Once `abandoned`, it can never become a session. */
  status: text().$type<'deleted' | 'forking' | 'abandoned'>().notNull(),
  /** On PostgreSQL: the node that began the fork. */
  node: text(),
});

/** The pieces of messages that `recall` can quote. */
export const passages = sqliteTable(
  'recall_passages',
  {
    id: integer().primaryKey(),
    session_id: text().notNull(),
    scope: text().notNull(),
    position: integer().notNull(),
    part: integer().notNull(),
    role: text().notNull(),
    created_at: text().notNull(),
    text: text().notNull(),
    /** The passage's terms, by which SQLite erases them. An index by passage would multiply its writes. */
    terms: text(),
  },
  (table) => [uniqueIndex('recall_passages_in_order').on(table.session_id, table.scope, table.position, table.part)],
);

/** SQLite's migration makes this table `WITHOUT ROWID`, which drizzle cannot describe. */
export const terms = sqliteTable(
  'recall_terms',
  { term: text().notNull(), passage: integer().notNull(), weight: real().notNull() },
  (table) => [primaryKey({ columns: [table.term, table.passage] })],
);

export const tables = {
  sessions,
  listings,
  counters,
  turns,
  messages,
  summaries,
  steers,
  calls,
  jobs,
  rewinds,
  events,
  webhooks,
  tokens,
  owners,
  previews,
  operatorToken,
  idempotencyKeys,
  removals,
  passages,
  terms,
};
export type Tables = typeof tables;

/** A row is never edited, so it can be shared with a commit in flight. A change makes a new one. */
type Row<Table extends { $inferSelect: object }> = Readonly<Omit<Table['$inferSelect'], 'seq'>>;

export type SettingsRow = Omit<Row<typeof sessions>, 'scope'>;
export type ListingRow = Row<typeof listings>;
export type CountersRow = Row<typeof counters>;
export type SessionRows = { settings: SettingsRow; counters: CountersRow };
/** `output` is read from the reply, and not stored a second time. */
export type TurnRow = Row<typeof turns> & { readonly output: string | null };
export type MessageRow = Row<typeof messages>;
export type SummaryRow = Row<typeof summaries>;
export type SteerRow = Row<typeof steers>;
export type CallRow = Row<typeof calls>;
export type JobRow = Row<typeof jobs>;
export type RewindRow = Row<typeof rewinds>;
export type EventRow = Row<typeof events>;
export type WebhookRow = Row<typeof webhooks>;
export type TokenRow = Row<typeof tokens>;
export type OwnerRow = Row<typeof owners>;
export type PreviewRow = Row<typeof previews>;
export type OperatorTokenRow = Row<typeof operatorToken>;
export type IdempotencyRow = Row<typeof idempotencyKeys>;
export type RemovalRow = Row<typeof removals>;
