import { Client, type JSONRPCResponse } from '@modelcontextprotocol/client';
import * as z from 'zod';
import { withoutNulls } from '../../protocol/json.ts';
import { tableOf } from '../schema.ts';
import type { ListedTool } from './definitions.ts';

export const REQUEST_TIMEOUT_MS = 30_000;
const MAX_PAGES = 100;
const MAX_LIST_BYTES = 32 * 2 ** 20;

const EMPTY_LIST = { resultType: 'complete', ttlMs: 0, cacheScope: 'private', tools: [] };
const Listing = z.object({ page: z.object({ tools: z.array(z.unknown()), nextCursor: z.string().optional() }) });

/**
 * The plain client refuses a whole result over a null field, and a whole list over one tool. With the 2026-07-28
 * protocol it does so whatever schema the request names, so a page of tools is carried past it in an unknown field.
 */
export class LenientClient extends Client {
  async listPage(cursor?: string): Promise<z.infer<typeof Listing>['page']> {
    const params = cursor === undefined ? {} : { cursor };
    return (await this.request({ method: 'tools/list', params }, Listing, { timeout: REQUEST_TIMEOUT_MS })).page;
  }

  /**
   * Reads every page of the server's tools. By the spec an empty cursor is a cursor like any other, but some servers
   * mean the end by it. Those refuse it, or start again, and either ends the list.
   */
  async listAll(parse: (given: unknown) => ListedTool | undefined): Promise<ListedTool[]> {
    const tools = new Map<string, ListedTool>();
    const cursors = new Set<string>();
    let bytes = 0;
    let page = await this.listPage();
    for (let pages = 1; ; pages++) {
      const known = tools.size;
      const listed = page.tools.flatMap((given) => parse(given) ?? []);
      for (const tool of listed) tools.set(tool.name, tool);
      const cursor = page.nextCursor;
      bytes += Buffer.byteLength(JSON.stringify([listed, cursor]));
      if (bytes > MAX_LIST_BYTES) throw new Error(`its list of tools has more than ${MAX_LIST_BYTES} bytes`);
      if (cursor === undefined || (cursors.has(cursor) && tools.size === known)) return [...tools.values()];
      if (pages === MAX_PAGES) throw new Error(`its list of tools has more than ${MAX_PAGES} pages`);
      cursors.add(cursor);
      page = cursor ? await this.listPage(cursor) : await this.listPage(cursor).catch(() => ({ tools: [] }));
    }
  }

  protected override _onresponse(response: JSONRPCResponse): void {
    if ('result' in response) {
      const result = tableOf(withoutNulls(response.result));
      const isPage = 'tools' in result && !('content' in result || 'capabilities' in result);
      response.result = isPage ? { ...EMPTY_LIST, page: result } : result;
    }
    super._onresponse(response);
  }
}
