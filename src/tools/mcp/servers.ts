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

/**
 * Connects to the servers of an `mcpServers` file. Their tools are listed once and sorted, because any change to a
 * session's tools costs it the prompt cache and its earlier thinking.
 */
export async function connectMcp(
  configPath: string,
  { log, taken }: { log: Logger; taken: string[] },
): Promise<{ tools: Tool[]; close(): Promise<void> }> {
  const connections = (await readMcpConfig(configPath, log)).map((config) => new Connection(config, log));
  const close = async () => void (await Promise.all(connections.map((connection) => connection.close())));
  try {
    const offers = await Promise.all(connections.map(async (server) => ({ server, ...(await offerOf(server)) })));
    const names = new Set(taken);
    const tools = offers.flatMap(({ server, listed, instructions }) =>
      listed.flatMap((tool) => toTool(server, tool, instructions, names) ?? []),
    );
    return { tools, close };
  } catch (error) {
    await close();
    throw error;
  }
}

/** Someone else's outage should not keep Midturn from starting, unless the operator has said that it should. */
async function offerOf(server: Connection): Promise<{ listed: ListedTool[]; instructions?: string }> {
  const { config, log } = server;
  try {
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
  } catch (error) {
    await server.close();
    const cause = firstBytes(causeOf(error), MAX_LOGGED_BYTES);
    if (config.required) throw new Error(`The required MCP server "${config.name}" is not available: ${cause}`);
    log.error({ cause }, 'an MCP server is not available; starting without it');
    return { listed: [] };
  }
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
