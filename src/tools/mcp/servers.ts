import type { Logger } from '../../log.ts';
import { messageOf } from '../../protocol/text.ts';
import type { Tool } from '../tool.ts';
import { readMcpConfig, type ServerConfig } from './config.ts';
import { Connection } from './connection.ts';
import { define, firstBytes, type ListedTool } from './definitions.ts';
import { listTools, warnLeftOut } from './listing.ts';
import { toOutput } from './results.ts';

const MAX_INSTRUCTION_BYTES = 8 * 1024;
const MAX_LOGGED_BYTES = 2048;

interface Server {
  config: ServerConfig;
  connection: Connection;
  log: Logger;
}

/**
 * Connects to the servers of an `mcpServers` file. Their tools are listed once and sorted, because any change to a
 * session's tools costs it the prompt cache and its earlier thinking.
 */
export async function connectMcp(
  configPath: string,
  { log, taken }: { log: Logger; taken: string[] },
): Promise<{ tools: Tool[]; close(): Promise<void> }> {
  const configs = await readMcpConfig(configPath, log);
  const servers = configs.map((config): Server => {
    const named = log.child({ server: config.name });
    return { config, connection: new Connection(config, named), log: named };
  });
  const close = async () => {
    await Promise.all(servers.map(({ connection }) => connection.close()));
  };
  try {
    const offers = await Promise.all(servers.map(async (server) => ({ server, ...(await offerOf(server)) })));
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
async function offerOf({ config, connection, log }: Server): Promise<{ listed: ListedTool[]; instructions?: string }> {
  try {
    const { hasTools, instructions } = await connection.greeting();
    const all = hasTools ? await listTools((cursor) => connection.listPage(cursor), log) : [];
    // Calls are plain requests, which a tool that only runs as an MCP task refuses.
    const listed = all.filter((tool) => tool.execution.taskSupport !== 'required');
    log.info({ tools: listed.length }, 'connected to an MCP server');
    listed.sort((a, b) => (a.name < b.name ? -1 : 1));
    if (!instructions) return { listed };
    const heading = `The MCP server "${config.name}" gives these instructions for all its tools:`;
    return { listed, instructions: `${heading}\n${firstBytes(instructions, MAX_INSTRUCTION_BYTES)}`.toWellFormed() };
  } catch (error) {
    await connection.close();
    const cause = firstBytes(causeOf(error), MAX_LOGGED_BYTES);
    if (config.required) throw new Error(`The required MCP server "${config.name}" is not available: ${cause}`);
    log.error({ cause }, 'an MCP server is not available; starting without it');
    return { listed: [] };
  }
}

function toTool(server: Server, tool: ListedTool, instructions: string | undefined, names: Set<string>) {
  const { config, connection, log } = server;
  try {
    const { definition, toArguments } = define(config.name, tool, names);
    names.add(definition.name);
    const run: Tool['run'] = (input, context) =>
      connection.call(tool, toArguments(input), context).then(toOutput, (error) => {
        throw new Error(`The call to MCP server "${config.name}" failed: ${causeOf(error)}`);
      });
    return { ...definition, read_only: tool.annotations.readOnlyHint, instructions, run };
  } catch (error) {
    warnLeftOut(log, tool.name, messageOf(error));
    return undefined;
  }
}

/** `fetch` says only "fetch failed", and keeps the reason in its cause. */
function causeOf(error: unknown): string {
  const message = messageOf(error);
  const deeper = error instanceof Error && error.cause ? causeOf(error.cause) : '';
  return message.includes(deeper) ? message : `${message}: ${deeper}`;
}
