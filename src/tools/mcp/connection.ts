import type { CallToolResult, Progress } from '@modelcontextprotocol/client';
import { Client, SdkHttpError, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import * as z from 'zod';
import type { Logger } from '../../log.ts';
import { version } from '../../package.ts';
import { messageOf } from '../../protocol/text.ts';
import type { ToolContext } from '../tool.ts';
import type { ServerConfig } from './config.ts';
import { ListedTool } from './definitions.ts';
import { GroupTransport } from './stdio.ts';

const CONNECT_TIMEOUT_MS = 30_000;
const SILENCE_TIMEOUT_MS = 600_000;
const MAX_PAGES = 100;

/** Looser than the client's own schema, which refuses the whole list over one tool's input schema. */
const ToolPage = z.looseObject({ tools: z.array(ListedTool), nextCursor: z.string().nullish() });

/** One MCP server, shared by all sessions. When it is lost, the next call connects again. */
export class Connection {
  readonly #server: ServerConfig;
  readonly #log: Logger;
  #current: { client: Client; ready: Promise<void>; check?: Promise<void> | undefined } | undefined;
  #closed = false;

  constructor(server: ServerConfig, log: Logger) {
    this.#server = server;
    this.#log = log.child({ server: server.name });
  }

  async listTools(): Promise<ListedTool[]> {
    const client = await this.#client();
    if (!client.getServerCapabilities()?.tools) return [];
    const tools: ListedTool[] = [];
    let cursor: string | null | undefined;
    for (let pages = 0; pages < MAX_PAGES; pages++) {
      const page = await listPage(client, cursor);
      tools.push(...page.tools);
      cursor = page.nextCursor;
      if (!cursor) return tools;
    }
    throw new Error(`its list of tools has more than ${MAX_PAGES} pages`);
  }

  async call(name: string, input: Record<string, unknown>, context: ToolContext): Promise<CallToolResult> {
    const onprogress = (progress: Progress) => context.output(progressLine(progress));
    const options = { signal: context.signal, timeout: SILENCE_TIMEOUT_MS, resetTimeoutOnProgress: true, onprogress };
    const callOn = (client: Client) => client.callTool({ name, arguments: input }, options);
    const client = await this.#client();
    try {
      return await callOn(client);
    } catch (error) {
      // A restarted HTTP server refuses the old session without running anything. No other call is safe to repeat.
      if (!(error instanceof SdkHttpError && [400, 404].includes(error.status))) throw error;
      await this.#check(client);
      if (this.#current?.client === client) throw error;
      return callOn(await this.#client());
    }
  }

  async close(): Promise<void> {
    const client = this.#current?.client;
    this.#closed = true;
    this.#current = undefined;
    await client?.close();
  }

  async #client(): Promise<Client> {
    if (this.#closed) throw new Error('Midturn is shutting down');
    if (!this.#current) {
      // Asking a stdio server which protocol it speaks would mean waiting out those that ignore the question.
      const mode = 'url' in this.#server ? 'auto' : 'legacy';
      const client = new Client({ name: 'midturn', version: version() }, { versionNegotiation: { mode } });
      this.#current = { client, ready: this.#connect(client) };
    }
    const { client, ready } = this.#current;
    await ready;
    return client;
  }

  async #connect(client: Client): Promise<void> {
    const server = this.#server;
    const transport =
      'url' in server
        ? new StreamableHTTPClientTransport(new URL(server.url), { requestInit: { headers: server.headers } })
        : new GroupTransport(server);
    try {
      await client.connect(transport, { timeout: CONNECT_TIMEOUT_MS });
    } catch (error) {
      await transport.close();
      this.#current = undefined;
      const stderrTail = transport instanceof GroupTransport ? transport.stderrTail.trim() : '';
      throw stderrTail ? new Error(`${messageOf(error)}: ${stderrTail}`) : error;
    }
    client.onclose = () => {
      if (this.#current?.client !== client) return;
      this.#current = undefined;
      this.#log.warn('an MCP server was lost; the next call connects again');
    };
    if ('url' in server) client.onerror = () => void this.#check(client);
  }

  /** HTTP has no connection to see closing. So after any fault, ask again: closing the client fails its calls. */
  async #check(client: Client): Promise<void> {
    const current = this.#current;
    if (current?.client !== client) return;
    current.check ??= isGone(client).then(async (gone) => {
      if (gone) await client.close();
      current.check = undefined;
    });
    await current.check;
  }
}

const listPage = (client: Client, cursor?: string | null) =>
  client.request({ method: 'tools/list', params: cursor ? { cursor } : {} }, ToolPage, { timeout: CONNECT_TIMEOUT_MS });

/** A server that is slow, or that limits its rate, is still there. `fetch` throws a TypeError when nobody is. */
const isGone = (client: Client): Promise<boolean> =>
  listPage(client).then(
    () => false,
    (error) => error instanceof TypeError || (error instanceof SdkHttpError && error.status !== 429),
  );

const progressLine = ({ message, progress, total }: Progress): string =>
  `${message ?? (total === undefined ? progress : `${progress}/${total}`)}\n`;
