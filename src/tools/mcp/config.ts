// Reads an `mcpServers` file. It often contains keys, so no message quotes a value from it.
import fs from 'node:fs/promises';
import path from 'node:path';
import { getBOMEncoding } from '@exodus/bytes/encoding-lite.js';
import { type ParseError, parse, printParseErrorCode } from 'jsonc-parser';
import * as z from 'zod';
import type { Logger } from '../../log.ts';
import { withoutNulls } from '../../protocol/json.ts';
import { isObject, messageOf } from '../../protocol/text.ts';
import { isServerVariable } from '../environment.ts';

/** `${NAME}`, `${NAME:-default}` and VS Code's `${env:NAME}`. */
const REFERENCE = /\$\{(?:env:)?([^}]*?)(?::-([^}]*))?\}/g;

const Text = z.union([z.string(), z.number(), z.boolean()], 'use a string').transform((given, context) =>
  String(given).replace(REFERENCE, (_, name: string, fallback?: string) => {
    const value = process.env[name] || (fallback ?? process.env[name]);
    if (isServerVariable(name)) context.addIssue(`${name} is Midturn's own; give the server a variable of its own`);
    else if (value === undefined) context.addIssue(`the variable ${name} is not set`);
    return value ?? '';
  }),
);

const Argument = Text.refine((text) => !text.includes('\0'), 'it cannot hold a NUL');
const Header = Text.refine((text) => /^[\t -~\xa0-\xff]*$/.test(text.trim()), 'a header is one line of Latin-1 text');
const Url = Text.pipe(z.url({ protocol: /^https?$/, error: 'use an http or https URL', abort: true })).refine(
  (url) => !new URL(url).username && !new URL(url).password,
  'put credentials in "headers", not in the URL',
);

const table = (value: z.ZodType<string>) =>
  z.preprocess((given) => withoutNulls(given), z.record(z.string(), value)).default({});

const common = { required: z.boolean().default(false), disabled: z.boolean().optional() };

const StdioServer = z.object({
  ...common,
  type: z.literal('stdio', 'use "stdio" with "command"').optional(),
  command: Argument.refine((command) => command.trim(), 'name a program'),
  args: z.array(Argument, 'use a list of strings').default([]),
  env: table(Argument),
  cwd: Argument.default('.'),
});
export type StdioServer = z.infer<typeof StdioServer>;

const HttpServer = z.object({
  ...common,
  type: z
    .string()
    .regex(/^(streamable[-_]?)?http$/i, 'use "http" with "url"; the older "sse" transport is not supported')
    .optional(),
  url: Url,
  headers: table(Header),
});

export type ServerConfig = { name: string } & (StdioServer | z.infer<typeof HttpServer>);

/** The servers that are not disabled, by name. */
export async function readMcpConfig(file: string, log: Logger): Promise<ServerConfig[]> {
  try {
    const document = parseJson(decode(await fs.readFile(file)));
    const servers = isObject(document) && (document.mcpServers ?? document.servers);
    if (!isObject(servers)) throw new Error('it needs an "mcpServers" object, with an entry for each server');
    return Object.keys(servers)
      .sort()
      .flatMap((name) => parseServer(name, servers[name], log) ?? [])
      .map((server) => ('cwd' in server ? { ...server, cwd: path.resolve(path.dirname(file), server.cwd) } : server));
  } catch (error) {
    throw new Error(`Bad MIDTURN_MCP_CONFIG (--mcp-config) ${file}: ${messageOf(error)}`);
  }
}

function decode(bytes: Buffer): string {
  // JSON opens with an ASCII character, so UTF-16 shows even without a BOM.
  const unmarked = ['utf-16be', 'utf-16le'][bytes.indexOf(0)];
  try {
    return new TextDecoder(getBOMEncoding(bytes) ?? unmarked ?? 'utf-8', { fatal: true }).decode(bytes);
  } catch {
    throw new Error('it is neither UTF-8 nor UTF-16; save it as UTF-8');
  }
}

/** Editors allow comments and trailing commas in this file. */
function parseJson(text: string): unknown {
  const errors: ParseError[] = [];
  const document: unknown = parse(text, errors, { allowTrailingComma: true });
  const [first] = errors;
  if (!first) return document;
  const lines = text.slice(0, first.offset).split(/\r\n?|\n/);
  const place = `line ${lines.length}, column ${(lines.at(-1)?.length ?? 0) + 1}`;
  throw new Error(`it is not valid JSON (${printParseErrorCode(first.error)} at ${place})`);
}

function parseServer(name: string, entry: unknown, log: Logger): ServerConfig | undefined {
  const given = withoutNulls(entry);
  if (isObject(given) && given.disabled === true) return undefined;
  if (!isObject(given) || ['command', 'url'].filter((key) => key in given).length !== 1) {
    throw new Error(`server "${name}" needs either "command" or "url"`);
  }
  const schema = 'command' in given ? StdioServer : HttpServer;
  const result = schema.safeParse(given);
  if (!result.success) {
    const faults = result.error.issues.map((issue) => `server "${name}", ${issue.path.join('.')}: ${issue.message}`);
    throw new Error(faults.join('; '));
  }
  // Other programs keep their own settings in the same file.
  const fields = Object.keys(given).filter((key) => !(key in schema.shape));
  if (fields.length > 0) log.warn({ server: name, fields }, 'unknown fields of an MCP server are ignored');
  return { name, ...result.data };
}
