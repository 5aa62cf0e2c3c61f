import { isIP } from 'node:net';
import path from 'node:path';
import envPaths from 'env-paths';
import * as z from 'zod';
import { AllowedHost, CreateSession, MAX_RETENTION_DAYS, ProviderName } from './protocol/sessions.ts';
import { Intent } from './protocol/steers.ts';
import { MAX_DELAY_MS } from './time.ts';

const whole = (min: number, max = Number.MAX_SAFE_INTEGER) => {
  const error = `use a whole number ${max < MAX_DELAY_MS ? `from ${min} to ${max}` : `of at least ${min}`}`;
  return z.coerce.number<number | string>(error).int(error).min(min, error).max(max, `use at most ${max}`);
};

const splitCommas = (text: string) => text.split(',').flatMap((part) => part.trim() || []);

const list = (item: z.ZodType<string, string>) =>
  z
    .union([z.string().transform(splitCommas), z.array(z.string())])
    .pipe(z.array(item))
    .default([]);

const file = z.string().transform((given) => path.resolve(given));

const address = z.string().transform((given) => given.replace(/\/$/, ''));

const origin = address.refine(
  (given) => given === '*' || /^[a-z][a-z\d+.-]*:\/\/[^/\s]+$/.test(given),
  'use origins such as https://app.example.com, or *',
);

export const isDatabaseUrl = (given: string): boolean => /^postgres(ql)?:\/\//.test(given);

/** Every setting, once. `dataDir` is `MIDTURN_DATA_DIR`, `--data-dir` and an option of `createServer`. */
const Settings = z.strictObject({
  provider: ProviderName.default('anthropic').describe(
    'Provider of new sessions: anthropic, openai or openai-responses',
  ),
  model: CreateSession.shape.model.describe('Model of new sessions (claude-opus-5-6); "demo" is scripted and offline'),
  host: z.string().default('127.0.0.1').describe('Address to listen on'),
  port: whole(0, 65_535).default(8787).describe('Port to listen on; 0 takes any free one'),
  dataDir: file
    .default(() => envPaths('midturn', { suffix: '' }).data)
    .describe('Holds midturn.db, workspaces/, homes/ and checkpoints/'),
  token: z
    .string()
    .regex(/^[!-~]+$/, 'use printable ASCII with no spaces')
    .optional()
    .describe("The operator's bearer token; by default, made at first start"),
  databaseUrl: z
    .string()
    .refine(isDatabaseUrl, 'use a URL such as postgres://user:password@host/database')
    .optional()
    .describe('A PostgreSQL database that several nodes share, in place of midturn.db'),
  databaseConnections: whole(2, 1000).default(10).describe('Connections to PostgreSQL, besides one for the lease'),
  workspacesDir: file.optional().describe('Holds the workspaces, homes/ and checkpoints/; all nodes must share it'),
  nodeUrl: address
    .refine(
      (given) => /^https?:\/\/[^/\s@?#]+$/.test(given) && URL.canParse(given),
      'use a URL with no path, such as http://10.0.0.5:8787',
    )
    .optional()
    .describe('Where other nodes reach this one; by default, the listening address'),
  leaseMs: whole(200, 3_600_000).default(10_000).describe('Time after which the sessions of a silent node are taken'),
  plugins: list(z.string()).describe('Bundled names, module paths or package names, in order'),
  hookTimeoutMs: whole(1, MAX_DELAY_MS).default(5000).describe('Time allowed for each call of a plugin hook'),
  contextTokens: whole(1).optional().describe("Input size at which to compact; by default 80% of the model's window"),
  contextWindow: whole(512).optional().describe("The models' window in tokens, if the provider does not say"),
  maxOutputTokens: whole(1).optional().describe("Longest reply in tokens; by default the model's limit"),
  sandbox: z.enum(['auto', 'required', 'off']).default('auto').describe('auto, required or off'),
  sandboxPaths: list(file).describe('More folders that a sandboxed command may read'),
  commandMemoryBytes: whole(2 ** 24)
    .optional()
    .describe("Memory that one command may take; by default half the machine's"),
  commandProcesses: whole(16, 2 ** 22)
    .default(4096)
    .describe('Processes and threads that one command may have'),
  network: z
    .enum(['own', 'host'])
    .default('own')
    .describe("What a session's network: true means: own, or host for the machine's"),
  allowedHosts: list(AllowedHost).describe('Hosts that commands may reach, unless their session has its own list'),
  previewDomain: address
    .refine(
      (given) =>
        /^(https?:\/\/)?([a-z\d-]+\.)*[a-z][a-z\d-]*(:\d{1,5})?$/i.test(given) &&
        URL.canParse(given.replace(/^(.*\/\/)?/, 'http://')),
      'use a domain, with a scheme or port if you like, such as https://preview.example.net',
    )
    .transform((given) => given.toLowerCase())
    .optional()
    .describe('Domain whose subdomains are the previews; by default localhost'),
  toolEnv: list(z.string()).describe('Names of more environment variables that commands inherit'),
  mcpConfig: file.optional().describe('Path of an mcpServers JSON file'),
  corsOrigins: list(origin).describe('Origins whose pages may call the API'),
  webhookUrl: z.string().optional().describe('Where webhooks are posted'),
  webhookSecret: z.string().optional().describe('Signs webhooks: whsec_ and a key in base64'),
  webhookEvents: list(z.string()).describe('Events to post; by default turn.ended, tool.waiting and turn.paused'),
  maxWebhookBacklog: whole(1).default(100_000).describe('Webhooks that may wait, beyond which the oldest are dropped'),
  steerIntent: Intent.default('instruction').describe('Intent of a steer, unless it or its session names one'),
  steerMaxWaitMs: whole(0)
    .optional()
    .describe('Time that steers of new sessions wait for a call; by default, as their intent says'),
  onRestart: z
    .enum(['resume', 'interrupt'])
    .default('resume')
    .describe("New sessions' on_restart: resume or interrupt"),
  prices: file.optional().describe("Path of a JSON file with each model's prices for a million tokens"),
  retentionDays: z.coerce
    .number<number | string>('use a number of days')
    .positive('use more than 0 days, or leave it unset to keep sessions')
    .max(MAX_RETENTION_DAYS, `use at most ${MAX_RETENTION_DAYS}`)
    .optional()
    .describe('Days after which an idle session is deleted; by default, never'),
  ownerTokenBudget: whole(0).optional().describe("An owner's token_budget, unless it has its own"),
  ownerMaxSessions: whole(0).optional().describe("An owner's max_sessions, unless it has its own"),
  ownerMaxRunningTurns: whole(0).optional().describe("An owner's max_running_turns, unless it has its own"),
  shutdownGraceMs: whole(0, MAX_DELAY_MS).default(20_000).describe('Time that running turns get after SIGTERM'),
  synchronous: z.enum(['full', 'normal']).default('full').describe('full, or normal for commits that skip the sync'),
  logLevel: z
    .enum(['debug', 'info', 'warn', 'error', 'silent'])
    .default('info')
    .describe('debug, info, warn, error or silent'),
  modelTimeoutMs: whole(1, MAX_DELAY_MS)
    .default(300_000)
    .describe('Time with no more of a reply after which a call is retried'),
  retryBaseMs: whole(1, 60_000).default(250).describe('First back-off after a provider fault'),
  heartbeatMs: whole(1, MAX_DELAY_MS).default(15_000).describe('Time between comments on an event stream'),
  stallTimeoutMs: whole(1, MAX_DELAY_MS)
    .default(120_000)
    .describe('Time after which a stalled viewer or file transfer is cut off'),
  idleEvictMs: whole(1, MAX_DELAY_MS).default(60_000).describe('Time after which an idle session leaves memory'),
  maxBodyBytes: whole(1, 256 * 2 ** 20)
    .default(32 * 2 ** 20)
    .describe('Largest request body'),
  maxBodyBytesInFlight: whole(1)
    .default(128 * 2 ** 20)
    .describe('Bytes of large bodies and events that may wait in memory for clients'),
  maxSessionBytes: whole(2 ** 20)
    .optional()
    .describe("Bytes of histories, prompts, context and steers in memory; by default a quarter of the heap's limit"),
  maxStreamsPerToken: whole(0)
    .default(32)
    .describe('Streams, waits and file transfers that a scoped token may have open'),
  maxReplyBytes: whole(1024, 256 * 2 ** 20)
    .default(8 * 2 ** 20)
    .describe('Largest reply of a model'),
  minFreeBytes: whole(0)
    .default(256 * 2 ** 20)
    .describe("Free space on the database's disk that tools and uploads must leave"),
  maxFileBytes: whole(0)
    .default(2 ** 30)
    .describe('Largest file that can be uploaded'),
  checkpoints: z.enum(['on', 'off']).default('on').describe("New sessions' checkpoints: on or off"),
  maxCheckpointFileBytes: whole(0, 256 * 2 ** 20)
    .default(12 * 2 ** 20)
    .describe('Largest file that checkpoints cover'),
  maxCheckpointFiles: whole(1).default(250_000).describe('Files and folders that checkpoints cover in one workdir'),
  maxCheckpointBytes: whole(2 ** 20)
    .default(2 ** 31)
    .describe("Size of one workdir's checkpoints, at which the oldest give way"),
  maxJsonDepth: whole(4, 1000).default(64).describe('Deepest nesting in a request body'),
  maxSteerCharacters: whole(1).default(100_000).describe('Longest steer text'),
  maxPromptTokens: whole(1).optional().describe("Largest prompt; by default the model's window"),
  maxPendingSteers: whole(1).default(1000).describe('Steers that may wait in one session'),
  maxPendingSteerBytes: whole(1)
    .default(64 * 2 ** 20)
    .describe('Bytes of steers that may wait in one session'),
  maxQueuedTurns: whole(0).default(100).describe('Turns that may wait in one session'),
  maxQueuedTurnBytes: whole(1)
    .default(64 * 2 ** 20)
    .describe('Bytes of turns that may wait in one session'),
  maxJobs: whole(0).default(16).describe('Jobs that may run in one session'),
  maxTasks: whole(1, 64).default(8).describe('Children that may run for one session'),
  demoSeconds: whole(1, 3600).default(20).describe("How long the demo model's command runs"),
});

export type Settings = z.output<typeof Settings>;
export type SettingsInput = z.input<typeof Settings>;

const wordsOf = (key: string) => key.split(/(?=[A-Z])/);
const variableOf = (key: string) => `MIDTURN_${wordsOf(key).join('_').toUpperCase()}`;
const flagOf = (key: string) => wordsOf(key).join('-').toLowerCase();

export const SETTINGS = Object.entries(Settings.shape).map(([key, schema]) => ({
  key,
  variable: variableOf(key),
  flag: flagOf(key),
  description: schema.description ?? '',
}));

/** Gathers the settings that were given. A flag wins over its variable, and an empty one counts as unset. */
export function gatherSettings(flags: Record<string, unknown>, env: NodeJS.ProcessEnv): SettingsInput {
  const given = SETTINGS.map(({ key, flag, variable }) => [key, flags[flag] || env[variable]?.trim()]);
  return Object.fromEntries(given.filter(([, value]) => value));
}

export const badSetting = (key: string, advice: string): string =>
  `Bad ${variableOf(key)} (--${flagOf(key)}): ${advice}`;

export function parseSettings(given: SettingsInput): Settings {
  // Compiling a parser takes longer than the few parses that a process makes.
  const result = Settings.safeParse(given, { jitless: true });
  if (result.success) return result.data;
  const faults = result.error.issues.map(({ path: [key], message }) =>
    typeof key === 'string' ? badSetting(key, message) : message,
  );
  throw new Error([...new Set(faults)].join('\n'));
}

export const isLoopback = (host: string): boolean =>
  host === 'localhost' || host === '::1' || (isIP(host) === 4 && host.startsWith('127.'));

export const urlOf = (host: string, port: number): string => `http://${isIP(host) === 6 ? `[${host}]` : host}:${port}`;
