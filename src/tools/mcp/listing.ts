import type { Logger } from '../../log.ts';
import { describeIssues } from '../../protocol/errors.ts';
import { tableOf } from '../schema.ts';
import type { Page } from './client.ts';
import { ListedTool } from './definitions.ts';

const MAX_PAGES = 100;
const MAX_LIST_BYTES = 32 * 2 ** 20;

export const warnLeftOut = (log: Logger, name: unknown, cause: string): void =>
  log.warn({ tool: typeof name === 'string' ? name.slice(0, 200) : null, cause }, 'an MCP tool is left out');

/**
 * Reads every page of a server's tools. By the spec an empty cursor is a cursor like any other, but some servers mean
 * the end by it. Those refuse it, or start again, and either ends the list.
 */
export async function listTools(readPage: (cursor?: string) => Promise<Page>, log: Logger): Promise<ListedTool[]> {
  const tools = new Map<string, ListedTool>();
  const cursors = new Set<string>();
  let bytes = 0;
  let page = await readPage();
  for (let pages = 1; ; pages++) {
    const known = tools.size;
    const listed = page.tools.flatMap((given) => parse(given, log) ?? []);
    for (const tool of listed) tools.set(tool.name, tool);
    const cursor = page.nextCursor;
    bytes += Buffer.byteLength(JSON.stringify([listed, cursor]));
    if (bytes > MAX_LIST_BYTES) throw new Error(`its list of tools has more than ${MAX_LIST_BYTES} bytes`);
    if (cursor === undefined || (cursors.has(cursor) && tools.size === known)) return [...tools.values()];
    if (pages === MAX_PAGES) throw new Error(`its list of tools has more than ${MAX_PAGES} pages`);
    cursors.add(cursor);
    page = cursor ? await readPage(cursor) : await readPage(cursor).catch(() => ({ tools: [] }));
  }
}

function parse(given: unknown, log: Logger): ListedTool | undefined {
  const { data, error } = ListedTool.safeParse(given);
  if (error) warnLeftOut(log, tableOf(given).name, describeIssues(error));
  return data;
}
