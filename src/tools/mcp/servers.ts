import type { Logger } from '../../log.ts';
import { messageOf } from '../../protocol/text.ts';
import type { Tool } from '../tool.ts';
import { readMcpConfig, type ServerConfig } from './config.ts';
import { Connection } from './connection.ts';
import { define, type ListedTool } from './definitions.ts';
import { toOutput } from './results.ts';

/**
 * Connects to the servers of an `mcpServers` file. Their tools are listed once and sorted, because any change to a
 * session's tools costs it the prompt cache and its earlier thinking.
 */
export async function connectMcp(
  configPath: string,
  { log, taken }: { log: Logger; taken: string[] },
): Promise<{ tools: Tool[]; close(): Promise<void> }> {
  const configs = await readMcpConfig(configPath, log);
  const servers = configs.map((config) => ({ config, connection: new Connection(config, log) }));
  const close = async () => {
    await Promise.all(servers.map(({ connection }) => connection.close()));
  };
  try {
    const listings = await Promise.all(
      servers.map(async (server) => ({ ...server, listed: await usableTools(server.config, server.connection, log) })),
    );
    const names = new Set(taken);
    const tools = listings.flatMap(({ config, connection, listed }) =>
      listed.map((tool) => toTool(config.name, connection, tool, names)),
    );
    return { tools, close };
  } catch (error) {
    await close();
    throw error;
  }
}

/** Someone else's outage should not keep Midturn from starting, unless the operator has said that it should. */
async function usableTools(config: ServerConfig, connection: Connection, log: Logger): Promise<ListedTool[]> {
  try {
    // Calls are plain requests, which a tool that only runs as an MCP task refuses.
    const listed = (await connection.listTools()).filter((tool) => tool.execution.taskSupport !== 'required');
    const unique = [...new Map(listed.map((tool) => [tool.name, tool])).values()];
    log.info({ server: config.name, tools: unique.length }, 'connected to an MCP server');
    return unique.sort((a, b) => (a.name < b.name ? -1 : 1));
  } catch (error) {
    await connection.close();
    if (config.required)
      throw new Error(`The required MCP server "${config.name}" is not available: ${causeOf(error)}`);
    log.error({ server: config.name, cause: causeOf(error) }, 'an MCP server is not available; starting without it');
    return [];
  }
}

function toTool(server: string, connection: Connection, tool: ListedTool, names: Set<string>): Tool {
  const definition = define(server, tool, names);
  names.add(definition.name);
  return {
    ...definition,
    read_only: tool.annotations.readOnlyHint,
    async run(input, context) {
      try {
        return toOutput(await connection.call(tool.name, input, context));
      } catch (error) {
        throw new Error(`The call to MCP server "${server}" failed: ${causeOf(error)}`);
      }
    },
  };
}

/** `fetch` says only "fetch failed", and keeps the reason in its cause. */
function causeOf(error: unknown): string {
  const message = messageOf(error);
  const deeper = error instanceof Error && error.cause ? causeOf(error.cause) : '';
  return message.includes(deeper) ? message : `${message}: ${deeper}`;
}
