import type { MountableServer, Server, ServerOptions } from './embedding.ts';

export type { OnEvent, Plugin, PostToolCall, PreLlmCall, PreToolCall, PreTurn } from './plugins/plugin.ts';
export { definePlugin, defineTool } from './plugins/plugin.ts';
export type { Tool, ToolContext } from './tools/tool.ts';
export type { MountableServer, Server, ServerOptions };

/** Starts Midturn inside this process with no port of its own, for your server to pass requests to `fetch`. */
export function createServer(options: ServerOptions & { listen: false }): Promise<MountableServer>;
/** Starts Midturn inside this process. It reads no `MIDTURN_*` variable, and handles no signal. */
export function createServer(options?: ServerOptions & { listen?: true }): Promise<Server>;
export async function createServer({ listen = true, ...options }: ServerOptions & { listen?: boolean } = {}) {
  if (typeof listen !== 'boolean') throw new Error('Bad listen: use true or false. The port is the option "port".');
  // A plugin that imports this module for `definePlugin` must not pay for a second copy of the server.
  const { startMountable, startServer } = await import('./server.ts');
  return listen ? startServer(options) : startMountable(options);
}
