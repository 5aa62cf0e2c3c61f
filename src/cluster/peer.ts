import { type Dispatcher, Pool } from 'undici';
import { Elsewhere } from '../agent/membership.ts';
import type { NodeRow } from '../db/postgres/ownership.ts';
import { Refusal } from '../protocol/errors.ts';
import { isObject } from '../protocol/text.ts';
import { type Calls, PREFIX, readText, secretOf, valueIn } from './protocol.ts';
import { RemoteFeed } from './remote-feed.ts';

/** With these, nothing was sent. */
const NOT_CONNECTED = /^(ECONNREFUSED|EHOSTUNREACH|ENETUNREACH|ENOTFOUND|EAI_AGAIN|UND_ERR_(CONNECT_TIMEOUT|CLOSED))$/;

/** A call was sent and no answer came, so it may or may not have taken effect. */
export class NoAnswer extends Refusal {
  constructor() {
    super('unavailable', "The session's node did not answer. Try again, with an Idempotency-Key to be safe.");
  }
}

type Result<Name extends keyof Calls> = Awaited<ReturnType<Calls[Name]>>;

/** Another node, as this one calls it. */
export class Peer {
  readonly id: string;
  readonly url: string;
  /** As its row says, unless it has just failed to take a session. */
  takesWork: boolean;
  /** Whether its events are arriving. */
  isFollowed = false;
  readonly #pool: Pool;
  readonly #headers: Record<string, string>;

  constructor({ id, url, salt, takes_work }: NodeRow, token: string, leaseMs: number) {
    this.id = id;
    this.url = url;
    this.takesWork = takes_work;
    // A wait or a stream may last for hours. It ends when the node's lease does.
    this.#pool = new Pool(url, { headersTimeout: 0, bodyTimeout: 0, connectTimeout: leaseMs / 2 });
    this.#headers = { authorization: `Bearer ${secretOf(token, salt)}` };
  }

  async call<Name extends keyof Calls>(name: Name, values: unknown[], signal?: AbortSignal): Promise<Result<Name>> {
    const request = { path: `${PREFIX}${this.id}/${name}`, headers: this.#headers, body: JSON.stringify(values) };
    try {
      return (await resultOf(await this.#pool.request({ method: 'POST', ...request, signal }))) as Result<Name>;
    } catch (error) {
      if (error instanceof Refusal) throw error;
      throw isObject(error) && NOT_CONNECTED.test(String(error.code)) ? new Elsewhere() : new NoAnswer();
    }
  }

  /** It has left. Answers that are on their way get `ms` to arrive. */
  close(ms: number): void {
    this.#pool.close().catch(() => undefined);
    setTimeout(() => this.#pool.destroy(), ms).unref();
  }
}

async function resultOf({ headers, body }: Dispatcher.ResponseData): Promise<unknown> {
  const lastId = headers['last-event-id'];
  return lastId === undefined ? valueIn(JSON.parse(await readText(body))) : new RemoteFeed(body, String(lastId));
}
