// What a scripted reply can be, and how `FakeModel` writes one to the wire.
import type { ServerResponse } from 'node:http';

/** Text to send, a promise to wait for, or a function to call and wait for. */
type Piece = string | Promise<unknown> | (() => unknown);

export interface Call {
  name: string;
  input?: object;
  /** Raw input in place of `input`, which need not parse. */
  json?: string;
  /** The input as it is streamed, in place of two halves. */
  fragments?: string[];
  /** A server's own fields, such as a signature. */
  fields?: object;
  /** By default `toolu_R_N`: call N of request R, both from 1. */
  id?: string;
}

export interface Reply {
  /** `['Half', gate, ' the rest']` stops in mid-sentence until the gate opens. */
  text?: Piece | Piece[];
  /** Left out if the request forbids tools. */
  tools?: Call[];
  /** A reply opens with a signed, empty thinking block. Give its text, with gates if you like, or false for none. */
  thinking?: false | Piece | Piece[];
  /** By default `tool_use` or `end_turn`. */
  stop?: string;
  /** The `stop_details` of a refusal. */
  explanation?: string;
  /** Reported in place of the true usage. Null reports none. */
  usage?: object | null;
  /** Sends its thinking with no signature. */
  unsigned?: boolean;
  /** A second thinking block, after the text. */
  thinksAgain?: boolean;
  /** Holds the headers back until it resolves. */
  before?: Promise<unknown>;
  /** Answers with this error status instead, with `message`, `code` and `headers`. */
  status?: number;
  message?: string;
  code?: string;
  headers?: Record<string, string>;
  /** Answers 200 with a web page, as a captive proxy does. */
  notSse?: boolean;
  /** Breaks off after the text: with an error event (of `errorType`), a clean EOF, a reset, or silence for ever. */
  cut?: 'error' | 'eof' | 'reset' | 'silence';
  errorType?: string;
  /** Makes `cut` come before `message_start`, so that the model never began to answer. */
  early?: boolean;
  /** Sends the whole reply and never ends the response, as a careless gateway does. */
  staysOpen?: boolean;
}

export const OUTPUT_TOKENS = 7;

export const fragmentsOf = ({ json = '', fragments }: Partial<Call>): string[] =>
  fragments ?? (json ? [json.slice(0, 5), json.slice(5)] : []);

const ERROR_TYPES = {
  400: 'invalid_request_error',
  401: 'authentication_error',
  403: 'permission_error',
  404: 'not_found_error',
  413: 'request_too_large',
  429: 'rate_limit_error',
  529: 'overloaded_error',
};

export function sendJson(response: ServerResponse, status: number, body: object, headers = {}): void {
  response.writeHead(status, { 'content-type': 'application/json', ...headers }).end(JSON.stringify(body));
}

export function sendError(response: ServerResponse, { status = 500, message, code, headers }: Reply): void {
  const details = code && { error_code: code };
  const error = { type: ERROR_TYPES[status] ?? 'api_error', message: message ?? 'a scripted fault', details };
  sendJson(response, status, { type: 'error', error }, headers);
}

export class ReplyWriter {
  readonly #response: ServerResponse;
  #index = -1;

  constructor(response: ServerResponse) {
    this.#response = response;
  }

  async write(request, reply: Reply, signature: string): Promise<void> {
    this.#response.writeHead(200, { 'content-type': 'text/event-stream', ...reply.headers });
    if (reply.early) return this.#breakOff(reply);
    const usage = reply.usage === null ? undefined : { ...(reply.usage ?? request.usage), output_tokens: 1 };
    const message = { id: `msg_fake_${request.number}`, type: 'message', role: 'assistant', model: request.body.model };
    this.#send('message_start', {
      message: { ...message, content: [], stop_reason: null, stop_sequence: null, usage },
    });
    this.#send('ping');
    if (reply.thinking !== false) {
      this.#open({ type: 'thinking', thinking: '', signature: '' });
      await this.#pieces(reply.thinking ?? [], (thinking) => ({ type: 'thinking_delta', thinking }));
      if (!reply.unsigned) this.#delta({ type: 'signature_delta', signature });
      this.#close();
    }
    if (reply.text !== undefined) {
      this.#open({ type: 'text', text: '' });
      await this.#pieces(reply.text, (text) => ({ type: 'text_delta', text }));
      if (!reply.cut) this.#close();
    }
    if (reply.cut) return this.#breakOff(reply);
    if (reply.thinksAgain) this.#open({ type: 'thinking', thinking: '', signature });
    const calls = request.mayCallTools ? (reply.tools ?? []) : [];
    for (const [i, call] of calls.entries()) this.#call({ id: `toolu_${request.number}_${i + 1}`, ...call });
    const stop_reason = reply.stop === undefined ? (calls.length ? 'tool_use' : 'end_turn') : reply.stop;
    const stop_details = reply.explanation && { type: 'refusal', category: 'cyber', explanation: reply.explanation };
    const delta = { stop_reason, stop_details, stop_sequence: null };
    this.#send('message_delta', { delta, usage: usage && { output_tokens: OUTPUT_TOKENS } });
    this.#send('message_stop');
    if (!reply.staysOpen) this.#response.end();
  }

  async #pieces(pieces: Piece | Piece[], deltaOf: (text: string) => object): Promise<void> {
    for (const piece of [pieces].flat()) {
      if (this.#response.destroyed) return;
      if (typeof piece === 'string') this.#delta(deltaOf(piece));
      else await (typeof piece === 'function' ? piece() : piece);
    }
  }

  #call({ id, name, input, fields, fragments, json = input ? JSON.stringify(input) : '' }: Call): void {
    this.#open({ type: 'tool_use', id, name, input: {}, ...fields });
    for (const partial_json of fragmentsOf({ json, fragments }))
      this.#delta({ type: 'input_json_delta', partial_json });
    this.#close();
  }

  #breakOff({ cut = 'eof', errorType = 'overloaded_error', message = 'a scripted fault' }: Reply): void {
    if (cut === 'error') this.#send('error', { error: { type: errorType, message } });
    if (cut === 'silence') this.#response.flushHeaders();
    else if (cut === 'reset') this.#response.write(':\n\n', () => this.#response.destroy());
    else this.#response.end();
  }

  #open(content_block: object): void {
    this.#send('content_block_start', { index: ++this.#index, content_block });
  }

  #delta(delta: object): void {
    this.#send('content_block_delta', { index: this.#index, delta });
  }

  #close(): void {
    this.#send('content_block_stop', { index: this.#index });
  }

  #send(type: string, data = {}): void {
    this.#response.write(`event: ${type}\ndata: ${JSON.stringify({ type, ...data })}\n\n`);
  }
}
