import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from '../../log.ts';
import { describeIssues } from '../../protocol/errors.ts';
import { messageOf } from '../../protocol/text.ts';
import { tableOf } from '../schema.ts';
import type { Tool } from '../tool.ts';
import { readMcpConfig } from './config.ts';
import { Connection } from './connection.ts';
import { define, firstBytes, ListedTool } from './definitions.ts';
import { toOutput } from './results.ts';

const MAX_INSTRUCTION_BYTES = 8 * 1024;
const MAX_LOGGED_BYTES = 2048;

const FIRST_RETRY_MS = 1000;
const MAX_RETRY_MS = 60_000;

interface McpOptions {
  log: Logger;
  /** The names of the tools that are not from MCP servers. */
  taken: string[];
  /** Takes all the servers' tools: at start-up, and again when a server that was down has come up. */
  onTools(tools: Tool[]): void;
}

/** A server of the file, and what it offers, which is unknown until it has answered. */
interface Entry {
  server: Connection;
  offer?: { listed: ListedTool[]; instructions?: string };
}

/**
 * Connects to the servers of an `mcpServers` file. Each one's tools are listed once and sorted, because any change to a
 * session's tools costs it the prompt cache and its earlier thinking.
 */
export async function connectMcp(configPath: string, { log, taken, onTools }: McpOptions) {
  const entries = (await readMcpConfig(configPath, log)).map(
    (config): Entry => ({ server: new Connection(config, log) }),
  );
  const closing = new AbortController();
  const close = async () => {
    closing.abort();
    await Promise.all(entries.map(({ server }) => server.close()));
  };
  try {
    await Promise.all(entries.map(askAtStartUp));
  } catch (error) {
    await close();
    throw error;
  }
  const publish = () => onTools(toolsOf(entries, taken));
  publish();
  // Asking ends with no answer only when Midturn shuts down.
  for (const entry of entries.filter(({ offer }) => !offer))
    keepAsking(entry, log, closing.signal).then(publish, () => undefined);
  return { close };
}

/** Someone else's outage should not keep Midturn from starting, unless the operator has said that it should. */
async function askAtStartUp(entry: Entry): Promise<void> {
  const { config, log } = entry.server;
  const cause = await ask(entry);
  if (cause === undefined) return;
  if (config.required) throw new Error(`The required MCP server "${config.name}" is not available: ${cause}`);
  log.error({ cause }, 'an MCP server is not available; starting without it, and trying again in the background');
}

async function keepAsking(entry: Entry, log: Logger, signal: AbortSignal): Promise<void> {
  for (let ms = FIRST_RETRY_MS; !entry.offer; ms = Math.min(2 * ms, MAX_RETRY_MS)) {
    await sleep(ms, undefined, { signal, ref: false });
    entry.server = new Connection(entry.server.config, log);
    const cause = await ask(entry);
    if (cause !== undefined) entry.server.log.debug({ cause }, 'an MCP server is still not available');
  }
}

/** Fills in the server's offer. If there is none, closes the connection and returns the cause. */
async function ask(entry: Entry): Promise<string | undefined> {
  try {
    entry.offer = await offerOf(entry.server);
    return undefined;
  } catch (error) {
    await entry.server.close();
    return firstBytes(causeOf(error), MAX_LOGGED_BYTES);
  }
}

async function offerOf(server: Connection): Promise<NonNullable<Entry['offer']>> {
  const { config, log } = server;
  const client = await server.client();
  const all = client.getServerCapabilities()?.tools ? await client.listAll((given) => parseTool(given, log)) : [];
  // Calls are plain requests, which a tool that only runs as an MCP task refuses.
  const listed = all.filter((tool) => tool.execution.taskSupport !== 'required');
  log.info({ tools: listed.length }, 'connected to an MCP server');
  listed.sort((a, b) => (a.name < b.name ? -1 : 1));
  const instructions = client.getInstructions()?.trim();
  if (!instructions) return { listed };
  const heading = `The MCP server "${config.name}" gives these instructions for all its tools:`;
  return { listed, instructions: `${heading}\n${firstBytes(instructions, MAX_INSTRUCTION_BYTES)}`.toWellFormed() };
}

/** Names are given in the file's order, so they do not depend on which server came up first. */
function toolsOf(entries: Entry[], taken: string[]): Tool[] {
  const names = new Set(taken);
  return entries.flatMap(
    ({ server, offer }) => offer?.listed.flatMap((tool) => toTool(server, tool, offer.instructions, names) ?? []) ?? [],
  );
}

function parseTool(given: unknown, log: Logger): ListedTool | undefined {
  const { data, error } = ListedTool.safeParse(given);
  return error ? warnLeftOut(log, tableOf(given).name, describeIssues(error)) : data;
}

function toTool(server: Connection, tool: ListedTool, instructions: string | undefined, names: Set<string>) {
  try {
    const { definition, toArguments } = define(server.config.name, tool, names);
    names.add(definition.name);
    const run: Tool['run'] = (input, context) =>
      server.call(tool, toArguments(input), context).then(toOutput, (error) => {
        throw new Error(`The call to MCP server "${server.config.name}" failed: ${causeOf(error)}`);
      });
    return { ...definition, read_only: tool.annotations.readOnlyHint, instructions, run };
  } catch (error) {
    return warnLeftOut(server.log, tool.name, messageOf(error));
  }
}

function warnLeftOut(log: Logger, name: unknown, cause: string): undefined {
  log.warn({ tool: typeof name === 'string' ? name.slice(0, 200) : null, cause }, 'an MCP tool is left out');
}

/** `fetch` says only "fetch failed", and keeps the reason in its cause. */
function causeOf(error: unknown): string {
  const message = messageOf(error);
  const deeper = error instanceof Error && error.cause ? causeOf(error.cause) : '';
  return message.includes(deeper) ? message : `${message}: ${deeper}`;
}
