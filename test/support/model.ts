// A strict, scripted fake of the Messages API on loopback. It needs no test runner.
//
//   const model = await FakeModel.start();            // give `model.url` to the SDK as its base URL
//   model.script({ text: ['Half', gate] }, { status: 529 }, (request) => ({ tools: [bash('ls')] }));
//   const request = await model.request(1);           // waits for the first request
//
// Each request takes the next scripted reply (reply.ts lists the forms and faults), then `fallback`.
// One that the real API would refuse (rules.ts) gets a 400, takes no reply, and is noted in `refusals`.
import { once } from 'node:events';
import http from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { PromptCache, tokensOf } from './cache.ts';
import { Watch } from './gate.ts';
import { mergeRoles, partsOf, textOf } from './prompt.ts';
import { type Reply, ReplyWriter, sendError, sendJson } from './reply.ts';
import { firstFault, signatureFor } from './rules.ts';

export type Script = Reply | ((request: ModelRequest) => Reply | Promise<Reply>);
export type ModelRequest = ReturnType<typeof describe>;

function describe(raw: string, incoming: http.IncomingMessage, response: http.ServerResponse) {
  const body = JSON.parse(raw);
  const messages = mergeRoles(body.messages);
  const parts = partsOf(body);
  return {
    /** Its place in `requests`, from 1. */
    number: 0,
    raw,
    body,
    headers: incoming.headers,
    parts,
    /** With content as blocks, and neighbours of one role merged. */
    messages,
    /** The blocks of the last message. */
    last: messages.at(-1)?.content,
    system: textOf(body.system),
    tokens: parts.reduce((sum, part) => sum + tokensOf(part), 0),
    mayCallTools: Boolean(body.tools?.length) && body.tool_choice?.type !== 'none',
    /** Whether `message_start` was sent. `usage` is set at the same moment. */
    answered: false,
    usage: undefined,
    /** Resolves when the exchange is over: `aborted` if the connection closed before the reply's end. */
    closed: new Promise<'finished' | 'aborted'>((resolve) => {
      response.on('close', () => resolve(response.writableFinished ? 'finished' : 'aborted'));
    }),
  };
}

export class FakeModel {
  url = '';
  /** The requests that kept the rules. */
  readonly requests: ModelRequest[] = [];
  /** What was wrong with each of the others. */
  readonly refusals: string[] = [];
  fallback: Script = { text: 'ok' };
  /** A request with more tokens gets `prompt is too long`. That is counted in `overflows`, and is no refusal. */
  window = 1_000_000;
  overflows = 0;
  /** A server's own rule. It gives the message of a 400, or a whole error reply, and is counted in `rejections`. */
  rejects: (request: ModelRequest) => string | Reply | false | undefined = () => undefined;
  rejections = 0;
  /** What `GET /v1/models/:id` says. Null gives a 404, as a gateway may. */
  limits: { max_input_tokens: number; max_tokens: number } | null = { max_input_tokens: 1e6, max_tokens: 128_000 };
  readonly #script: Script[] = [];
  readonly #cache = new PromptCache();
  readonly #watch = new Watch();
  #afterPause = false;
  readonly #server = http.createServer({ keepAliveTimeout: 120_000 }, (incoming, response) => {
    this.#serve(incoming, response).catch((error) => {
      if (incoming.complete) this.#refuse(`the fake model failed: ${error.stack}`);
      response.destroy();
    });
  });

  static async start(): Promise<FakeModel> {
    const model = new FakeModel();
    await once(model.#server.listen(0, '127.0.0.1'), 'listening');
    model.url = `http://127.0.0.1:${(model.#server.address() as AddressInfo).port}`;
    return model;
  }

  script(...replies: Script[]): void {
    this.#script.push(...replies);
  }

  /** Waits for request `number`, from 1. By default, for the next one to arrive. */
  request(number = this.requests.length + 1): Promise<ModelRequest> {
    return this.#watch.until(`model request ${number}`, () => {
      const request = this.requests[number - 1];
      if (!request && this.refusals.length) throw new Error(`The model refused a request: ${this.refusals[0]}`);
      return request;
    });
  }

  get last(): ModelRequest {
    return this.requests.at(-1);
  }

  close(): void {
    this.#server.close();
    this.#server.closeAllConnections();
  }

  #refuse(fault: string): void {
    this.refusals.push(fault);
    this.#watch.changed();
  }

  async #serve(incoming: http.IncomingMessage, response: http.ServerResponse): Promise<void> {
    const { pathname } = new URL(incoming.url, this.url);
    const id = /^\/v1\/models\/(.+)/.exec(pathname)?.[1];
    if (id && this.limits) return sendJson(response, 200, { type: 'model', id, ...this.limits });
    if (pathname !== '/v1/messages') return sendError(response, { status: 404 });
    const request = describe(await text(incoming), incoming, response);
    const rejection = this.rejects(request);
    if (rejection) {
      this.rejections++;
      return sendError(response, typeof rejection === 'string' ? { status: 400, message: rejection } : rejection);
    }
    const fault = await firstFault(request, this.limits ?? { max_tokens: 128_000 }, this.#afterPause);
    if (fault || !request.body.stream) {
      this.#refuse(fault ?? 'the fake model only streams');
      return sendError(response, { status: 400, message: this.refusals.at(-1) });
    }
    if (request.tokens > this.window) {
      this.overflows++;
      const message = `prompt is too long: ${request.tokens} tokens > ${this.window} maximum`;
      return sendError(response, { status: 400, message });
    }
    request.number = this.requests.push(request);
    const planned = this.#script.shift() ?? this.fallback;
    const reply = typeof planned === 'function' ? planned(request) : planned;
    this.#watch.changed();
    return this.#answer(request, await reply, response);
  }

  async #answer(request: ModelRequest, reply: Reply, response: http.ServerResponse): Promise<void> {
    await reply.before;
    if (response.destroyed) return;
    if (reply.status) return sendError(response, reply);
    if (reply.notSse) return void response.writeHead(200, { 'content-type': 'text/html' }).end('<h1>Sign in</h1>');
    if (!reply.early) {
      Object.assign(request, { answered: true, usage: this.#cache.charge(request) });
      this.#afterPause = reply.stop === 'pause_turn' || (this.#afterPause && Boolean(reply.cut));
    }
    return new ReplyWriter(response).write(request, reply, signatureFor(request.parts));
  }
}
