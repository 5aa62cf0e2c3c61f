// Reads the servers of an MCP file. The file often contains keys, so no message quotes a value from it.
import fs from 'node:fs';
import path from 'node:path';
import { parseEnv } from 'node:util';
import * as z from 'zod';
import { readText } from '../../content/settings-file.ts';
import { isServerVariable } from '../../exec/environment.ts';
import type { Logger } from '../../log.ts';
import { withoutNulls } from '../../protocol/json.ts';
import { isObject, messageOf } from '../../protocol/text.ts';
import { type ConfigFile, readConfigFile } from './config-file.ts';
import { expand, seemsUnexpanded, withHome } from './variables.ts';

export interface StdioServer {
  required: boolean;
  command: string;
  args: string[];
  env: Record<string, string>;
  cwd: string;
}

interface HttpServer {
  required: boolean;
  url: string;
  headers: Record<string, string>;
}

/** With `sendSession`, each call tells the server which session and owner it is for. */
export type ServerConfig = { name: string; sendSession?: boolean | undefined } & (StdioServer | HttpServer);

type Warn = (details: object, message: string) => void;

const UNEXPANDED = `an MCP server is given what looks like a variable, as it is written; to put in its value, write \${NAME}`;

/** The schemas depend on the file, because its variables do. */
function schemasFor(config: ConfigFile, warn: Warn) {
  const Text = z.union([z.string(), z.number(), z.boolean()], 'use a string').transform((given, context) => {
    if (seemsUnexpanded(String(given), config)) warn({}, UNEXPANDED);
    try {
      return expand(String(given), config);
    } catch (error) {
      context.addIssue(messageOf(error));
      return z.NEVER;
    }
  });
  const Argument = Text.refine((text) => !text.includes('\0'), 'it cannot hold a NUL');
  const Path = Argument.transform(withHome);
  const Header = Text.refine((text) => /^[\t -~\xa0-\xff]*$/.test(text.trim()), 'a header is one line of Latin-1 text');
  const Url = Text.pipe(z.url({ protocol: /^https?$/, error: 'use an http or https URL', abort: true })).refine(
    (url) => !new URL(url).username && !new URL(url).password,
    'put credentials in "headers", not in the URL',
  );
  const table = (value: z.ZodType<string>) =>
    z.preprocess((given) => withoutNulls(given), z.record(z.string(), value)).default({});
  const Switch = z.boolean('use true or false');
  const common = {
    required: Switch.default(false),
    sendSession: Switch.optional(),
    disabled: Switch.optional(),
    enabled: Switch.optional(),
  };
  return {
    stdio: z.object({
      ...common,
      type: z.enum(['stdio', 'local'], 'use "stdio" with "command"').optional(),
      command: Path.refine((command) => command.trim(), 'name a program'),
      // Only VS Code takes ~ in an argument for the home folder.
      args: z.array(config.key === 'servers' ? Path : Argument, 'use a list of strings').default([]),
      env: table(Argument),
      environment: table(Argument),
      envFile: Path.optional(),
      cwd: Path.default('.'),
    }),
    http: z.object({
      ...common,
      type: z
        .string()
        .regex(
          /^((streamable[-_]?)?http|remote)$/i,
          'use "http" with "url"; the older "sse" transport is not supported',
        )
        .optional(),
      url: Url,
      headers: table(Header),
    }),
  };
}

/** The servers that are not turned off, by name. */
export async function readMcpConfig(file: string, log: Logger): Promise<ServerConfig[]> {
  try {
    const config = readConfigFile(file);
    return config.servers.map(([name, entry]) => {
      const warn: Warn = (details, message) => log.warn({ server: name, ...details }, message);
      return parseServer(name, withCommandSplit(withoutNulls(entry)), config, warn);
    });
  } catch (error) {
    throw new Error(`Bad MIDTURN_MCP_CONFIG (--mcp-config) ${file}: ${messageOf(error)}`);
  }
}

/** opencode has the program and its arguments in one list. */
function withCommandSplit(entry: unknown): unknown {
  if (!isObject(entry) || !Array.isArray(entry.command)) return entry;
  const [command = '', ...args] = entry.command;
  return { ...entry, command, args: args.concat(entry.args ?? []) };
}

function parseServer(name: string, given: unknown, config: ConfigFile, warn: Warn): ServerConfig {
  if (!isObject(given) || ['command', 'url'].filter((key) => key in given).length !== 1) {
    throw new Error(`server "${name}" needs either "command" or "url"`);
  }
  const schema = schemasFor(config, warn)['command' in given ? 'stdio' : 'http'];
  const result = schema.safeParse(given);
  if (!result.success) {
    const faults = result.error.issues.map((issue) => `server "${name}", ${issue.path.join('.')}: ${issue.message}`);
    throw new Error(faults.join('; '));
  }
  // Other programs keep their own settings in the same file.
  const fields = Object.keys(given).filter((key) => !(key in schema.shape));
  if (fields.length > 0) warn({ fields }, 'unknown fields of an MCP server are ignored');
  const server = result.data;
  const common = { name, required: server.required, sendSession: server.sendSession };
  if ('url' in server) return { ...common, url: server.url, headers: server.headers };
  const { command, args, envFile } = server;
  try {
    const loaded = envFile ? readEnvFile(path.resolve(config.project ?? config.folder, envFile), warn) : {};
    return {
      ...common,
      command,
      args,
      env: { ...loaded, ...server.environment, ...server.env },
      cwd: cwdOf(server, config),
    };
  } catch (error) {
    throw new Error(`server "${name}", envFile: ${messageOf(error)}`);
  }
}

/** A project's .env may well be Midturn's too. */
function readEnvFile(file: string, warn: Warn): Record<string, string> {
  const all = Object.entries(parseEnv(readText(file))).map(([name, value = '']) => [name, value] as const);
  const own = all.map(([name]) => name).filter(isServerVariable);
  if (own.length > 0) warn({ variables: own }, "Midturn's own variables in an MCP server's envFile are left out");
  const literal = all.filter(([, value]) => value.includes('${')).map(([name]) => name);
  if (literal.length > 0)
    warn({ variables: literal }, "values in an MCP server's envFile are passed as they are written");
  return Object.fromEntries(all.filter(([name]) => !isServerVariable(name)));
}

/** A server runs in the project, as in an editor, unless its paths were written from the file's folder inside that. */
function cwdOf({ cwd, command, args }: Omit<StdioServer, 'env'>, { folder, project = folder }: ConfigFile): string {
  const found = (base: string) =>
    ['.', command, ...args].filter((file) => fs.existsSync(path.resolve(base, cwd, file))).length;
  return path.resolve(cwd === '..' || found(folder) > found(project) ? folder : project, cwd);
}
