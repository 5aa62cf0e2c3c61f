import { realpath } from 'node:fs/promises';
import type { NewSessionRequest } from '@agentclientprotocol/sdk';
import type { Session } from '../client.ts';

export interface Setup {
  /** The workdir as the editor knows it, which may be through a link. */
  folder: string;
  /** What the editor asked for and does not get. */
  warnings: string[];
}

export async function checkSetup({ workdir }: Session, { cwd, mcpServers }: NewSessionRequest): Promise<Setup> {
  const isSameFolder = (await realpath(cwd).catch(() => cwd)) === workdir;
  const warnings = isSameFolder ? [] : [`This session works in ${workdir}, and not in ${cwd}.`];
  if (mcpServers.length > 0) {
    const names = mcpServers.map(({ name }) => name).join(', ');
    warnings.push(`The editor's MCP servers are not used: ${names}. Put them in the server's MIDTURN_MCP_CONFIG.`);
  }
  return { folder: isSameFolder ? cwd : workdir, warnings };
}
