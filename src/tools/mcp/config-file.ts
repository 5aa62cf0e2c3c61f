// Finds the list of MCP servers in a file, wherever the program that it was written for keeps it.
import path from 'node:path';
import { readJson } from '../../content/settings-file.ts';
import { isObject } from '../../protocol/text.ts';
import { listOf, tableOf } from '../schema.ts';

export interface ConfigFile {
  /** Where the list is. `mcp` is opencode's, and that of VS Code's settings.json. */
  key: 'mcpServers' | 'servers' | 'mcp';
  /** The entries that are not turned off, sorted by name. */
  servers: [name: string, entry: unknown][];
  /** What VS Code would ask its user for. */
  inputs: unknown[];
  folder: string;
  /** The folder that the file is for. A file in VS Code's user profile has none. */
  project: string | undefined;
}

type Fields = Record<string, unknown>;

export function readConfigFile(file: string): ConfigFile {
  const document = tableOf(readJson(file));
  const key = (['mcpServers', 'servers'] as const).find((name) => document[name]) ?? 'mcp';
  const list = key === 'mcp' ? listUnderMcp(document) : document[key];
  if (!isObject(list)) throw new Error('it needs an "mcpServers" object (or "servers", or "mcp") of servers by name');
  const names = Object.keys(list).filter((name) => !isTurnedOff(name, tableOf(list[name]), document));
  const folder = path.resolve(path.dirname(file));
  return {
    key,
    servers: names.sort().map((name) => [name, list[name]]),
    inputs: listOf(document.inputs ?? document['mcp.inputs'] ?? tableOf(document.mcp).inputs),
    folder,
    project: projectOf(folder),
  };
}

function listUnderMcp(document: Fields): unknown {
  const nested = document['mcp.servers'] ?? tableOf(document.mcp).servers;
  // opencode 1 has its servers right under `mcp`, where one may be called "servers".
  return nested && typeof tableOf(nested).type !== 'string' ? nested : document.mcp;
}

function projectOf(folder: string): string | undefined {
  if (/\/(Code[^/]*|VSCodium)\/User(\/profiles\/[^/]+)?$/.test(folder)) return undefined;
  return ['.vscode', '.cursor', '.opencode'].includes(path.basename(folder)) ? path.dirname(folder) : folder;
}

function isTurnedOff(name: string, entry: Fields, document: Fields): boolean {
  const lists = [document.disabledMcpServers, document.disabledMcpjsonServers, tableOf(document.mcp).excluded];
  // opencode names a server's tools SERVER_TOOL. Of its rules that match them all, the last wins.
  const rules = [document.tools, document.permission].flatMap((table) => Object.entries(tableOf(table)));
  const [, rule] = rules.findLast(([tools]) => tools.endsWith('*') && `${name}_`.startsWith(tools.slice(0, -1))) ?? [];
  const isDenied = 'mcp' in document && (rule === false || rule === 'deny');
  return entry.disabled === true || entry.enabled === false || isDenied || lists.flatMap(listOf).includes(name);
}
