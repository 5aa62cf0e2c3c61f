import fs from 'node:fs';
import { type JSONRPCMessage, ReadBuffer, serializeMessage, type Transport } from '@modelcontextprotocol/client';
import { toolEnvironment } from '../../exec/environment.ts';
import { type ProcessGroup, startGroup } from '../../exec/group.ts';
import { messageOf } from '../../protocol/text.ts';
import type { StdioServer } from './config.ts';

export const MAX_MESSAGE_BYTES = 32 * 2 ** 20;
const STDERR_KEPT = 1000;
const EXIT_GRACE_MS = 1000;

/**
 * The client's own stdio transport signals only the process that it started, which is often just npx, and leaves a
 * busy server running when Midturn is killed. This transport runs the server as a process group.
 */
export class GroupTransport implements Transport {
  onclose?: () => void;
  onerror?: (error: Error) => void;
  onmessage?: (message: JSONRPCMessage) => void;
  /** The end of the server's stderr, which usually says why it would not start. */
  stderrTail = '';
  readonly #server: StdioServer;
  readonly #buffer = new ReadBuffer({ maxBufferSize: MAX_MESSAGE_BYTES });
  #group: ProcessGroup | undefined;

  constructor(server: StdioServer) {
    this.#server = server;
  }

  async start(): Promise<void> {
    const { command, args, cwd, env } = this.#server;
    if (!fs.existsSync(cwd)) throw new Error(`its cwd ${cwd} does not exist`);
    const options = { cwd, env: { ...toolEnvironment([]), ...env }, joinOutput: false, graceMs: EXIT_GRACE_MS };
    const group = await startGroup([command, ...args], options);
    this.#group = group;
    const [stdout, stderr] = group.outputs;
    stdout.on('data', (chunk: Buffer) => this.#receive(chunk));
    stderr?.setEncoding('utf8').on('data', (text: string) => {
      this.stderrTail = (this.stderrTail + text).slice(-STDERR_KEPT);
    });
    const closed = () => this.onclose?.();
    group.ended.then(closed, closed);
  }

  async send(message: JSONRPCMessage): Promise<void> {
    this.#group?.stdin.write(serializeMessage(message));
  }

  async close(): Promise<void> {
    const group = this.#group;
    if (!group) return;
    group.stdin.end();
    const timer = setTimeout(() => group.stop(), EXIT_GRACE_MS);
    await group.ended.finally(() => clearTimeout(timer));
  }

  #receive(chunk: Buffer): void {
    try {
      this.#buffer.append(chunk);
    } catch {
      // The call that this oversized message answers would wait in vain, so the server starts afresh.
      this.#group?.stop(0);
      return;
    }
    while (this.#deliverOne());
  }

  #deliverOne(): boolean {
    try {
      const message = this.#buffer.readMessage();
      if (!message) return false;
      this.onmessage?.(message);
    } catch (error) {
      this.onerror?.(new Error(messageOf(error)));
    }
    return true;
  }
}
