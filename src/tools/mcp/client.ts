import { Client, type JSONRPCResponse } from '@modelcontextprotocol/client';
import * as z from 'zod';
import { withoutNulls } from '../../protocol/json.ts';
import { tableOf } from '../schema.ts';

const EMPTY_LIST = { resultType: 'complete', ttlMs: 0, cacheScope: 'private', tools: [] };
const Listing = z.object({ page: z.object({ tools: z.array(z.unknown()), nextCursor: z.string().optional() }) });
export type Page = z.infer<typeof Listing>['page'];

/**
 * The plain client refuses a whole result over a null field, and a whole list over one tool. With the 2026-07-28
 * protocol it does so whatever schema the request names, so a page of tools is carried past it in an unknown field.
 */
export class LenientClient extends Client {
  async listPage(cursor: string | undefined, timeout: number): Promise<Page> {
    const params = cursor === undefined ? {} : { cursor };
    return (await this.request({ method: 'tools/list', params }, Listing, { timeout })).page;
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
