import * as z from 'zod';
import { MAX_ALLOWED_HOSTS, parseHost } from './hosts.ts';
import { OwnerId } from './labels.ts';
import { Plan } from './plan.ts';
import { Intent, MaxWait } from './steers.ts';
import { ToolDefinition } from './tools.ts';
import { Cost, Usage } from './usage.ts';

export const SessionStatus = z.enum(['idle', 'running', 'paused', 'waiting']).meta({ id: 'SessionStatus' });
export type SessionStatus = z.infer<typeof SessionStatus>;

export const Effort = z.enum(['low', 'medium', 'high', 'xhigh', 'max']).meta({ id: 'Effort' });
export type Effort = z.infer<typeof Effort>;

export const ProviderName = z.enum(['anthropic', 'openai', 'openai-responses']).meta({ id: 'Provider' });

export const AllowedHost = z
  .string()
  .refine(parseHost, 'use a name, *.name, an address or *, with an optional :port and no scheme or path');

export const MAX_RETENTION_DAYS = 36_500;

const settings = {
  title: z.string().max(1000),
  owner: OwnerId.describe('Whose it is, in your own terms. Fixed for the session, and kept by forks'),
  metadata: z
    .record(z.string(), z.unknown())
    .describe('Yours. A PATCH replaces all of it. The `recall` plugin reads `memory_scope`'),
  provider: ProviderName.describe("The model's API: Anthropic's Messages, or OpenAI's Chat Completions or Responses"),
  model: z
    .string()
    .regex(/^\S{1,256}$/, 'give the id of a model, such as claude-opus-5-6')
    .describe("A model's id, or `demo`. It is not checked until a turn uses it"),
  effort: Effort.describe("By default, the model's own. A model that lacks this level gets the nearest"),
  instructions: z.string().describe('Added to the system prompt, and fixed for the session'),
  workdir: z
    .string()
    .describe('An existing absolute folder, apart from the data folder. By default the server makes one'),
  tools: z.array(z.string()).describe('Names of server tools, fixed for the session. By default, all'),
  client_tools: z.array(ToolDefinition).describe('Tools that the caller runs'),
  approval: z.array(z.string()).describe('Names of the tools that need an approval'),
  wait_timeout_seconds: z
    .number()
    .positive()
    .max(2_000_000)
    .describe('How long a call waits for an approval, a result or an answer. By default 3600'),
  max_steps: z.int().positive().describe('Model replies per turn. By default 200'),
  token_budget: z.int().min(0).describe('The sum of the four counts of `usage` at which turns stop'),
  steer_placement: z
    .enum(['after_tool_results', 'in_tool_result'])
    .describe("Where a steer's marker goes. By default, after"),
  steer_intent: Intent.describe("The intent of a steer that names none. Unless it is set, it follows the server's"),
  persist_steers: z.boolean().describe("The default of a steer's `persist`. A `constraint` has its own, which is true"),
  network: z
    .union([z.boolean(), z.literal('host')], 'use true, false or "host"')
    .describe(
      'By default true: `bash` has a network of its own, and a proxy to `allowed_hosts`. `false` has no way out, and ' +
        "needs the sandbox. `host` is the machine's network. Fixed for the session",
    ),
  allowed_hosts: z
    .array(AllowedHost)
    .max(MAX_ALLOWED_HOSTS)
    .describe(
      "Names, `*.name`, addresses or `*`, each with an optional port. Unless it is set, it follows the server's",
    ),
  ask_for_hosts: z
    .boolean()
    .describe("Whether an approval can add to `allowed_hosts`. By default true, but false if an owner's token made it"),
  steer_max_wait_ms: MaxWait.describe("The default of a steer's `max_wait_ms`, in place of its intent's"),
  background_jobs: z
    .boolean()
    .describe('Whether `bash` may be given `background: true`. By default true, and fixed for the session'),
  project_notes: z
    .boolean()
    .describe("Whether the model is shown the project's AGENTS.md and its list of skills. By default true"),
  checkpoints: z
    .boolean()
    .describe(
      'Whether what tools change in the workdir is recorded, for diffs and rewinds. By default true, and fixed for the session',
    ),
  questions: z
    .boolean()
    .describe(
      'Whether the model has `ask_user`, which needs a person to answer. By default false, and fixed for the session',
    ),
  retention_days: z
    .number()
    .positive()
    .max(MAX_RETENTION_DAYS)
    .describe("The session is deleted once it has been idle so long. Unless it is set, it follows the server's"),
  on_restart: z
    .enum(['interrupt', 'resume'])
    .describe('What becomes of the active turn after a crash or a shutdown. By default, resume'),
};

export const CreateSession = z.strictObject(settings).partial().meta({ id: 'CreateSession' });
export type CreateSession = z.infer<typeof CreateSession>;

export const UpdateSession = z
  .strictObject({
    title: settings.title.nullable(),
    metadata: settings.metadata.nullable(),
    steer_intent: settings.steer_intent.nullable(),
    persist_steers: settings.persist_steers.nullable(),
    approval: settings.approval.nullable(),
    steer_max_wait_ms: settings.steer_max_wait_ms.nullable(),
    project_notes: settings.project_notes.nullable(),
    allowed_hosts: settings.allowed_hosts.nullable(),
    ask_for_hosts: settings.ask_for_hosts.nullable(),
    on_restart: settings.on_restart.nullable(),
    retention_days: settings.retention_days.nullable(),
    token_budget: settings.token_budget.nullable(),
    provider: settings.provider.nullable(),
    model: settings.model.nullable(),
    effort: settings.effort.nullable(),
  })
  .partial()
  .meta({ id: 'UpdateSession' });
export type UpdateSession = z.infer<typeof UpdateSession>;

export const ForkSession = z
  .strictObject({
    turn_id: z.string().describe('An ended turn. By default, the last'),
    title: settings.title,
    provider: settings.provider,
    model: settings.model,
    effort: settings.effort,
  })
  .partial()
  .meta({ id: 'ForkSession' });
export type ForkSession = z.infer<typeof ForkSession>;

export const Parent = z
  .object({ session_id: z.string(), turn_id: z.string(), call_id: z.string() })
  .meta({ id: 'Parent' });
export type Parent = z.infer<typeof Parent>;

export const Session = z
  .object({
    id: z.string(),
    status: SessionStatus.describe('`idle`, or that of the active turn'),
    active_turn_id: z.string().nullable(),
    ...settings,
    title: settings.title.nullable(),
    owner: settings.owner.nullable(),
    forked_from: z.string().nullable().describe('The id of the session that it is a fork of'),
    parent: Parent.nullable().describe('For a child session, the call of `task` that it works for'),
    shares_workdir: z
      .boolean()
      .describe("True for a fork of a session in a caller's folder. Its files were neither copied nor taken back"),
    token_budget: settings.token_budget.nullable(),
    retention_days: settings.retention_days.nullable(),
    effort: Effort.nullable(),
    instructions: settings.instructions.nullable(),
    steer_max_wait_ms: settings.steer_max_wait_ms.nullable(),
    sandboxed: z.boolean().describe('Whether `bash` runs in the sandbox'),
    node: z.string().nullable().describe('The node that runs it. Null while it has no work, and on SQLite'),
    plan: Plan.describe('What the model last gave its `plan` tool'),
    usage: Usage,
    cost: Cost,
    last_event_id: z.string().describe('Its newest stored event'),
    created_at: z.iso.datetime(),
    updated_at: z.iso.datetime().describe('Its last activity or change'),
  })
  .meta({ id: 'Session' });
export type Session = z.infer<typeof Session>;

export type ModelChoice = Pick<Session, 'provider' | 'model' | 'effort'>;
