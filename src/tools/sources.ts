import type { Settings } from '../config.ts';
import { yieldToEventLoop } from '../event-loop.ts';
import { gitDefaults } from '../exec/git.ts';
import { GRACE_MS } from '../exec/group.ts';
import { waitForStopped, warmUpLauncher } from '../exec/launcher/launch.ts';
import { limitsOf } from '../exec/limits.ts';
import { networkProcess } from '../exec/network/networks.ts';
import { findSandbox, type Sandbox } from '../exec/sandbox/sandbox.ts';
import type { Logger } from '../log.ts';
import { bashTool } from './builtin/bash.ts';
import { fileTools } from './builtin/files.ts';
import { searchTools } from './builtin/search.ts';
import { loadAjv } from './input.ts';
import type { Tool } from './tool.ts';
import { Toolbox } from './toolbox.ts';

/** The sandbox that the settings ask for, once it has been seen to work. */
export function sandboxFor(settings: Settings, log: Logger): Promise<Sandbox | undefined> {
  const { sandbox: mode, dataDir, workspacesDir, sandboxPaths: readable } = settings;
  if (mode === 'off')
    log.warn('bash runs with no sandbox, and can do whatever this OS user can: MIDTURN_SANDBOX is off');
  const warn = (why: string) => log.warn(`bash has no sandbox, so each command waits for an approval. ${why}`);
  return findSandbox({ mode, dataDir, workspacesDir, readable, tmpfsBytes: limitsOf(settings).memoryBytes }, warn);
}

/** Begins all that a server's first command would otherwise wait for in turn. */
async function warmUpCommands({ network }: Settings, sandbox: Sandbox | undefined): Promise<void> {
  const steps = [
    loadAjv,
    warmUpLauncher,
    () => sandbox && network === 'own' && networkProcess(),
    () => sandbox?.warmUp(),
  ];
  // Each holds the event loop for some milliseconds.
  for (const step of steps) await yieldToEventLoop().then<unknown>(step);
}

/** Gathers the built-in tools, the operator's `own` and those of MCP servers, which run until `close` is called. */
export async function gatherTools(
  settings: Settings,
  { sandbox, own, secrets, log }: { sandbox: Sandbox | undefined; own: Tool[]; secrets: string[]; log: Logger },
): Promise<{ toolbox: Toolbox; close(): Promise<void> }> {
  const { dataDir, toolEnv: passed, mcpConfig } = settings;
  const limits = limitsOf(settings);
  // A node that loses its lease has a tenth of the lease's time to end its commands, before another takes their turns.
  const graceMs = Math.min(GRACE_MS, settings.leaseMs / 20);
  const toolbox = new Toolbox(Boolean(sandbox), sandbox?.networks);
  toolbox.add([
    bashTool({ sandbox, secrets, passed, disk: settings, limits, graceMs, gitConfig: gitDefaults(dataDir) }),
    ...fileTools(settings, toolbox.seenFiles),
    ...searchTools(settings, sandbox),
    ...own,
  ]);
  toolbox.onCallBegun = (name) => {
    if (name !== 'bash') return;
    toolbox.onCallBegun = undefined;
    // What fails here is tried again by the command, which reports it.
    warmUpCommands(settings, sandbox).catch(() => undefined);
  };
  if (!mcpConfig) return { toolbox, close: waitForStopped };
  const { connectMcp } = await import('./mcp/servers.ts');
  const mcp = await connectMcp(mcpConfig, {
    log,
    taken: toolbox.names,
    onTools: (tools) => toolbox.setMcpTools(tools),
  });
  return { toolbox, close: async () => void (await Promise.all([waitForStopped(), mcp.close()])) };
}
