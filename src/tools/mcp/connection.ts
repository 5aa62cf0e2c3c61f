import type { CallToolResult, Progress, Transport } from '@modelcontextprotocol/client';
import { SdkError, SdkErrorCode, SdkHttpError } from '@modelcontextprotocol/client';
import type { Logger } from '../../log.ts';
import { version } from '../../package.ts';
import { messageOf } from '../../protocol/text.ts';
import type { ToolContext } from '../tool.ts';
import { LenientClient, type Page } from './client.ts';
import type { ServerConfig } from './config.ts';
import type { ListedTool } from './definitions.ts';
import { HttpTransport } from './http.ts';
import { GroupTransport } from './stdio.ts';

const CONNECT_TIMEOUT_MS = 30_000;
const SILENCE_TIMEOUT_MS = 600_000;
/** With these, a server or its gateway says "not now", which is no reason to give up a session and its state. */
const BUSY = [408, 429, 502, 503, 504];

/** One MCP server, shared by all sessions. When it is lost, the next call connects again. */
export class Connection {
  readonly #server: ServerConfig;
  readonly #log: Logger;
  readonly #transports = new Set<Transport>();
  readonly #calls = new Set<Promise<unknown>>();
  /** The clients that take no more calls. */
  readonly #lost = new WeakSet<LenientClient>();
  #current: Promise<LenientClient> | undefined;
  #closed = false;

  constructor(server: ServerConfig, log: Logger) {
    this.#server = server;
    this.#log = log;
  }

  async greeting(): Promise<{ hasTools: boolean; instructions: string | undefined }> {
    const client = await this.#client();
    return { hasTools: Boolean(client.getServerCapabilities()?.tools), instructions: client.getInstructions()?.trim() };
  }

  async listPage(cursor?: string): Promise<Page> {
    return (await this.#client()).listPage(cursor, CONNECT_TIMEOUT_MS);
  }

  async call(tool: ListedTool, input: Record<string, unknown>, context: ToolContext): Promise<CallToolResult> {
    const onprogress = (progress: Progress) => context.output(progressLine(progress));
    const options = { signal: context.signal, timeout: SILENCE_TIMEOUT_MS, resetTimeoutOnProgress: true, onprogress };
    // With the 2026-07-28 protocol, the schema says which arguments go in HTTP headers too.
    const toolDefinition = { name: tool.name, inputSchema: { ...tool.inputSchema, type: 'object' as const } };
    const session = { 'midturn/session_id': context.session_id, 'midturn/owner': context.owner };
    const params = { name: tool.name, arguments: input, ...(this.#server.sendSession && { _meta: session }) };
    const callOn = (client: LenientClient) => {
      const call = client.callTool(params, { ...options, toolDefinition });
      this.#calls.add(call);
      return call.finally(() => this.#calls.delete(call));
    };
    const client = await this.#client();
    try {
      return await callOn(client);
    } catch (error) {
      // HTTP has no connection to see closing, and the fault may be this call's alone. So ask something else.
      if (suggestsLoss(error) && (await client.listPage(undefined, CONNECT_TIMEOUT_MS).then(() => false, suggestsLoss)))
        this.#giveUp(client);
      // A restarted HTTP server refuses the old session without running anything. No other call is safe to repeat.
      const wasRefused = error instanceof SdkHttpError && [400, 404].includes(error.status);
      if (wasRefused && this.#lost.has(client)) return callOn(await this.#client());
      throw error;
    }
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all([...this.#transports].map((transport) => transport.close()));
  }

  async #client(): Promise<LenientClient> {
    if (this.#closed) throw new Error('Midturn is shutting down');
    this.#current ??= this.#connect().catch((error) => {
      this.#current = undefined;
      throw error;
    });
    return this.#current;
  }

  /**
   * `auto` asks a server which protocol it speaks, and `legacy` greets it in the one before 2026-07-28. Older stdio
   * servers may ignore the question or exit on it, so they are greeted first. A server that refuses one gets the other.
   */
  async #connect(): Promise<LenientClient> {
    const [first, second] = 'url' in this.#server ? (['auto', 'legacy'] as const) : (['legacy', 'auto'] as const);
    try {
      return await this.#open(first);
    } catch (error) {
      if (this.#closed || isSilence(error)) throw error;
      return this.#open(second).catch(() => Promise.reject(error));
    }
  }

  async #open(mode: 'auto' | 'legacy'): Promise<LenientClient> {
    const client = new LenientClient({ name: 'midturn', version: version() }, { versionNegotiation: { mode } });
    const transport = 'url' in this.#server ? new HttpTransport(this.#server) : new GroupTransport(this.#server);
    this.#transports.add(transport);
    try {
      await client.connect(transport, { timeout: CONNECT_TIMEOUT_MS });
      if (this.#closed) throw new Error('Midturn is shutting down');
    } catch (error) {
      await transport.close();
      this.#transports.delete(transport);
      const stderrTail = transport instanceof GroupTransport ? transport.stderrTail.trim() : '';
      throw stderrTail ? new Error(`${messageOf(error)}: ${stderrTail}`, { cause: error }) : error;
    }
    client.onclose = () => {
      this.#transports.delete(transport);
      this.#giveUp(client);
    };
    return client;
  }

  /** Closing a client fails its calls, and other sessions' calls may yet be answered. So it waits for them. */
  #giveUp(client: LenientClient): void {
    if (this.#closed || this.#lost.has(client)) return;
    this.#lost.add(client);
    this.#current = undefined;
    this.#log.warn('an MCP server was lost; the next call connects again');
    void Promise.allSettled(this.#calls).then(() => client.close());
  }
}

/** `fetch` throws a TypeError when nobody is there. */
const suggestsLoss = (error: unknown): boolean =>
  error instanceof TypeError || (error instanceof SdkHttpError && !BUSY.includes(error.status));

/** A server that timed out or exited has refused nothing. */
const isSilence = (error: unknown): boolean =>
  error instanceof SdkError
    ? [SdkErrorCode.RequestTimeout, SdkErrorCode.ConnectionClosed].includes(error.code)
    : error instanceof Error && isSilence(error.cause);

const progressLine = ({ message, progress, total }: Progress): string =>
  `${message ?? (total === undefined ? progress : `${progress}/${total}`)}\n`;
