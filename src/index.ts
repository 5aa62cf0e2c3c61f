import type { Server, ServerOptions } from './embedding.ts';

export type { OnEvent, Plugin, PostToolCall, PreLlmCall, PreToolCall, PreTurn } from './plugins/plugin.ts';
export { definePlugin, defineTool } from './plugins/plugin.ts';
export type { Tool, ToolContext } from './tools/tool.ts';
export type { Server, ServerOptions };

/** Starts Midturn inside this process. It reads no `MIDTURN_*` variable, and handles no signal. */
export async function createServer(options: ServerOptions = {}): Promise<Server> {
  // A plugin that imports this module for `definePlugin` must not pay for a second copy of the server.
  const { startServer } = await import('./server.ts');
  return startServer(options);
}
