import http from 'node:http';
import https from 'node:https';
import { Duplex } from 'node:stream';
import { type Dispatcher, Pool } from 'undici';
import type { Settings } from '../config.ts';
import type { LeasedNode } from '../db/postgres/ownership.ts';
import { Refusal } from '../protocol/errors.ts';
import { isObject, messageOf } from '../protocol/text.ts';
import { TUNNEL } from '../routes/transport/connection.ts';
import { Elsewhere } from '../sessions/membership.ts';
import { ARGUMENTS_HEADER, NODE_HEADER, PREFIX, type RpcMethods, readText, secretOf, valueIn } from './protocol.ts';
import { RemoteFeed } from './remote-feed.ts';

/** The error codes that mean that nothing was sent. */
const NOT_CONNECTED = /^(ECONNREFUSED|EHOSTUNREACH|ENETUNREACH|ENOTFOUND|EAI_AGAIN|UND_ERR_(CONNECT_TIMEOUT|CLOSED))$/;

/** An RPC was sent and no answer came, so it may or may not have taken effect. */
export class NoAnswer extends Refusal {
  constructor(cause: unknown) {
    super('unavailable', "The session's node did not answer. Try again, with an Idempotency-Key to be safe.");
    this.cause = cause;
  }
}

type Result<Name extends keyof RpcMethods> = Awaited<ReturnType<RpcMethods[Name]>>;

/** Another node, as this one calls it. */
export class Peer {
  readonly id: string;
  /** The node's row, as it was last read. */
  row: LeasedNode;
  /** When the node last failed to take a session. */
  failedAt = Number.NEGATIVE_INFINITY;
  /** Whether the node's events are arriving. */
  isFollowed = false;
  /** Whether the last ping got no answer. */
  isUnreachable = false;
  readonly #pool: Pool;
  readonly #answerMs: number;
  readonly #headers: Record<string, string>;

  constructor(row: LeasedNode, token: string, { leaseMs, heartbeatMs }: Settings) {
    this.id = row.id;
    this.row = row;
    this.#answerMs = 2 * leaseMs;
    this.#pool = new Pool(row.url, { connectTimeout: leaseMs / 2, bodyTimeout: heartbeatMs + 2 * leaseMs });
    this.#headers = { authorization: `Bearer ${secretOf(token, row.salt)}` };
  }

  async rpc<Name extends keyof RpcMethods>(name: Name, values: unknown[], signal?: AbortSignal): Promise<Result<Name>> {
    const request = { path: `${PREFIX}${this.id}/${name}`, headers: this.#headers, body: JSON.stringify(values) };
    // A wait may last for hours, and has a signal to end it.
    const headersTimeout = signal ? 0 : this.#answerMs;
    try {
      return (await resultOf(
        await this.#pool.request({ method: 'POST', ...request, signal, headersTimeout }),
      )) as Result<Name>;
    } catch (error) {
      throw refusalFor(error);
    }
  }

  /** Returns why the node cannot be reached, if it cannot. A refusal of its own is an answer too. */
  async ping(ms: number): Promise<string | undefined> {
    try {
      return void (await this.rpc('ping', [], AbortSignal.timeout(ms)));
    } catch (error) {
      if (error instanceof NoAnswer) return messageOf(error.cause);
      return error instanceof Elsewhere ? messageOf(error.cause ?? 'another node has its address') : undefined;
    }
  }

  /** The RPC `connect`. undici would drop the answer of a node that does not upgrade, which says where to go next. */
  async connect(id: string, port: number): Promise<Duplex | undefined> {
    const headers = {
      ...this.#headers,
      connection: 'upgrade',
      upgrade: TUNNEL,
      [ARGUMENTS_HEADER]: JSON.stringify([id, port]),
    };
    const [url, options] = [`${this.row.url}${PREFIX}${this.id}/connect`, { method: 'POST', headers, agent: false }];
    const request = (url.startsWith('https:') ? https : http).request(url, options).end();
    const timer = setTimeout(() => request.destroy(), this.#answerMs);
    try {
      const answer = await new Promise<Duplex | http.IncomingMessage>((resolve, reject) => {
        request.on('error', reject).on('response', resolve);
        request.on('upgrade', (_, socket, head) => {
          socket.unshift(head);
          resolve(socket.on('error', () => undefined));
        });
      });
      if (answer instanceof Duplex) return answer;
      return void valueIn(JSON.parse(await readText(answer)));
    } catch (error) {
      throw refusalFor(error);
    } finally {
      clearTimeout(timer);
    }
  }

  /** The node has left. Answers that are on their way get `ms` to arrive. */
  close(ms: number): void {
    this.#pool.close().catch(() => undefined);
    setTimeout(() => this.#pool.destroy(), ms).unref();
  }
}

function refusalFor(error: unknown): Refusal {
  if (error instanceof Refusal) return error;
  return isObject(error) && NOT_CONNECTED.test(String(error.code))
    ? Object.assign(new Elsewhere(), { cause: error })
    : new NoAnswer(error);
}

async function resultOf({ statusCode, headers, body }: Dispatcher.ResponseData): Promise<unknown> {
  // A proxy may answer in the node's place, and so may another program that has a dead node's address.
  if (!headers[NODE_HEADER]) {
    await body.dump();
    throw new NoAnswer(`something else answered, with the status ${statusCode}`);
  }
  const lastId = headers['last-event-id'];
  return lastId === undefined ? valueIn(JSON.parse(await readText(body))) : new RemoteFeed(body, String(lastId));
}
