import type { CallToolResult, Progress, Transport } from '@modelcontextprotocol/client';
import { SdkError, SdkErrorCode, SdkHttpError } from '@modelcontextprotocol/client';
import type { Logger } from '../../log.ts';
import { version } from '../../package.ts';
import { messageOf } from '../../protocol/text.ts';
import type { ToolContext } from '../tool.ts';
import { LenientClient, REQUEST_TIMEOUT_MS } from './client.ts';
import type { ServerConfig } from './config.ts';
import type { ListedTool } from './definitions.ts';
import { HttpTransport } from './http.ts';
import { GroupTransport } from './stdio.ts';

const SILENCE_TIMEOUT_MS = 600_000;
/** With these, a server or its gateway says "not now", which is no reason to give up a session and its state. */
const BUSY = [408, 429, 502, 503, 504];

/** One MCP server, shared by all sessions. When it is lost, the next call connects again. */
export class Connection {
  readonly config: ServerConfig;
  readonly log: Logger;
  readonly #transports = new Set<Transport>();
  readonly #calls = new Set<Promise<unknown>>();
  /** The clients that take no more calls. */
  readonly #lost = new WeakSet<LenientClient>();
  #current: Promise<LenientClient> | undefined;
  #closed = false;

  constructor(config: ServerConfig, log: Logger) {
    this.config = config;
    this.log = log.child({ server: config.name });
  }

  async client(): Promise<LenientClient> {
    if (this.#closed) throw new Error('Midturn is shutting down');
    this.#current ??= this.#connect().catch((error) => {
      this.#current = undefined;
      throw error;
    });
    return this.#current;
  }

  async call(tool: ListedTool, input: Record<string, unknown>, context: ToolContext): Promise<CallToolResult> {
    const onprogress = (progress: Progress) => context.output(progressLine(progress));
    const options = { signal: context.signal, timeout: SILENCE_TIMEOUT_MS, resetTimeoutOnProgress: true, onprogress };
    // With the 2026-07-28 protocol, the schema says which arguments go in HTTP headers too.
    const toolDefinition = { name: tool.name, inputSchema: { ...tool.inputSchema, type: 'object' as const } };
    const session = { 'midturn/session_id': context.session_id, 'midturn/owner': context.owner };
    const params = { name: tool.name, arguments: input, ...(this.config.sendSession && { _meta: session }) };
    const callOn = (client: LenientClient) => {
      const call = client.callTool(params, { ...options, toolDefinition });
      this.#calls.add(call);
      return call.finally(() => this.#calls.delete(call));
    };
    const client = await this.client();
    try {
      return await callOn(client);
    } catch (error) {
      // HTTP has no connection to see closing, and the fault may be this call's alone. So ask something else.
      if (suggestsLoss(error) && (await client.listPage().then(() => false, suggestsLoss))) this.#discard(client);
      // A restarted HTTP server refuses the old session without running anything. No other call is safe to repeat.
      const wasRefused = error instanceof SdkHttpError && [400, 404].includes(error.status);
      if (wasRefused && this.#lost.has(client)) return callOn(await this.client());
      throw error;
    }
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all([...this.#transports].map((transport) => transport.close()));
  }

  /**
   * `auto` asks a server which protocol it speaks, and `legacy` initializes it with the one before 2026-07-28. Older stdio
   * servers may ignore the question or exit on it, so they are initialized first. A server that refuses one gets the other.
   */
  async #connect(): Promise<LenientClient> {
    const [first, second] = 'url' in this.config ? (['auto', 'legacy'] as const) : (['legacy', 'auto'] as const);
    try {
      return await this.#open(first);
    } catch (error) {
      if (this.#closed || gotNoAnswer(error)) throw error;
      return this.#open(second).catch(() => Promise.reject(error));
    }
  }

  async #open(mode: 'auto' | 'legacy'): Promise<LenientClient> {
    const client = new LenientClient({ name: 'midturn', version: version() }, { versionNegotiation: { mode } });
    const transport = 'url' in this.config ? new HttpTransport(this.config) : new GroupTransport(this.config);
    this.#transports.add(transport);
    try {
      await client.connect(transport, { timeout: REQUEST_TIMEOUT_MS });
      if (this.#closed) throw new Error('Midturn is shutting down');
    } catch (error) {
      await transport.close();
      this.#transports.delete(transport);
      const stderrTail = transport instanceof GroupTransport ? transport.stderrTail.trim() : '';
      throw stderrTail ? new Error(`${messageOf(error)}: ${stderrTail}`, { cause: error }) : error;
    }
    client.onclose = () => {
      this.#transports.delete(transport);
      this.#discard(client);
    };
    return client;
  }

  /** Closing a client fails its calls, and other sessions' calls may yet be answered. So the close waits for them. */
  #discard(client: LenientClient): void {
    if (this.#closed || this.#lost.has(client)) return;
    this.#lost.add(client);
    this.#current = undefined;
    this.log.warn('an MCP server was lost; the next call connects again');
    void Promise.allSettled(this.#calls).then(() => client.close());
  }
}

/** `fetch` throws a TypeError when nobody is there. */
const suggestsLoss = (error: unknown): boolean =>
  error instanceof TypeError || (error instanceof SdkHttpError && !BUSY.includes(error.status));

/** A server that timed out or exited has refused nothing. */
const gotNoAnswer = (error: unknown): boolean =>
  error instanceof SdkError
    ? [SdkErrorCode.RequestTimeout, SdkErrorCode.ConnectionClosed].includes(error.code)
    : error instanceof Error && gotNoAnswer(error.cause);

const progressLine = ({ message, progress, total }: Progress): string =>
  `${message ?? (total === undefined ? progress : `${progress}/${total}`)}\n`;
