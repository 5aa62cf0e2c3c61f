// A strict, scripted fake of Chat Completions on loopback, and an app whose sessions use it.
//
//   const { app, chat } = await startChat();          // `app.model` is still there, for the other provider
//   chat.script({ text: 'Looking.', tools: [bash('ls')] }, { status: 503 }, { chunks: [delta({ content: 'Hi' })] });
//
// A request that a real server would refuse (chat-rules.ts) gets a 400, and fails the test.
import { once } from 'node:events';
import http from 'node:http';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished } from 'vitest';
import { chatFault } from './chat-rules.ts';
import { prepare } from './harness.ts';
import { textOf } from './prompt.ts';
import { type Call, sendJson } from './reply.ts';

export interface ChatReply {
  text?: string;
  tools?: Call[];
  /** Sent first, as `reasoning_content`. */
  reasoning?: string;
  /** By default `tool_calls` or `stop`. */
  finish?: string;
  /** In place of `USAGE`. */
  usage?: object;
  /** The whole stream, in place of the above. An object is a chunk, a string is sent as it is, a function is awaited. */
  chunks?: (object | string | ((response: http.ServerResponse) => unknown))[];
  /** Closes the connection with no answer. */
  hangsUp?: boolean;
  /** Answers with this error status instead, and with `message` in OpenAI's shape or else with `body`. */
  status?: number;
  message?: string;
  body?: object;
  headers?: Record<string, string>;
}

export const USAGE = { prompt_tokens: 900, completion_tokens: 11, prompt_tokens_details: { cached_tokens: 640 } };

export const delta = (value: object, finish_reason = null) => ({
  choices: [{ index: 0, delta: value, finish_reason }],
});

function describe(raw: string, { headers }: http.IncomingMessage, response: http.ServerResponse) {
  const body = JSON.parse(raw);
  const { messages } = body;
  const [system, roles] = [textOf(messages[0].content), messages.slice(1).map(({ role }) => role)];
  return { raw, body, headers, messages, system, roles, tokens: raw.length >> 2, closed: once(response, 'close') };
}
type ChatRequest = ReturnType<typeof describe>;
type Script = ChatReply | ((request: ChatRequest) => ChatReply);

function chunksOf({ text, tools = [], reasoning, finish, usage = USAGE }: ChatReply, { body }: ChatRequest, n: number) {
  const calls = tools.flatMap(({ name, input = {}, json = JSON.stringify(input), id }, index) => [
    { index, id: id ?? `call_${n}_${index + 1}`, type: 'function', function: { name, arguments: '' } },
    ...[json.slice(0, 3), json.slice(3)].map((part) => ({ index, function: { arguments: part } })),
  ]);
  return [
    delta({ role: 'assistant', content: '' }),
    ...(reasoning ? [delta({ content: null, reasoning_content: reasoning })] : []),
    ...(text?.split(/(?= )/) ?? []).map((content) => delta({ content })),
    ...calls.map((call) => delta({ tool_calls: [call] })),
    delta({}, finish ?? (calls.length > 0 ? 'tool_calls' : 'stop')),
    ...(body.stream_options?.include_usage ? [{ choices: [], usage }] : []),
    'data: [DONE]\n\n',
  ];
}

export class FakeChat {
  url = '';
  /** The requests that were not rejected. */
  readonly requests: ChatRequest[] = [];
  readonly refusals: string[] = [];
  fallback: Script = { text: 'ok' };
  /** A server's own rule. It gives the message of a 400, or a whole error reply, and is counted in `rejections`. */
  rejects: (request: ChatRequest) => string | ChatReply | false | undefined = () => undefined;
  rejections = 0;
  /** What `GET /v1/models` lists. Null gives a 404. */
  models: unknown[] | null = null;
  readonly #script: Script[] = [];
  readonly #server = http.createServer((incoming, response) => {
    this.#serve(incoming, response).catch((error) => {
      this.refusals.push(`the fake failed: ${error.stack}`);
      response.destroy();
    });
  });

  /** It is closed when the test ends. */
  static async start(): Promise<FakeChat> {
    const chat = new FakeChat();
    await once(chat.#server.listen(0, '127.0.0.1'), 'listening');
    chat.url = `http://127.0.0.1:${chat.#server.address().port}/v1`;
    onTestFinished(() => {
      chat.close();
      expect(chat.refusals, 'requests that a Chat Completions server would refuse').toEqual([]);
    });
    return chat;
  }

  script(...replies: Script[]): void {
    this.#script.push(...replies);
  }

  get last(): ChatRequest {
    return this.requests.at(-1);
  }

  close(): void {
    this.#server.close().closeAllConnections();
  }

  async #serve(incoming: http.IncomingMessage, response: http.ServerResponse): Promise<void> {
    if (incoming.url === '/v1/models' && this.models) return sendJson(response, 200, { data: this.models });
    if (incoming.url !== '/v1/chat/completions') return sendJson(response, 404, { error: { message: 'Not found' } });
    const request = describe(await text(incoming), incoming, response);
    const { status, message, body, headers, ...reply } = this.#replyTo(request);
    const error = { message: message ?? 'a scripted fault', type: 'scripted_error', param: null, code: null };
    if (reply.hangsUp) return void response.destroy();
    if (status) return sendJson(response, status, body ?? { error }, headers);
    response.writeHead(200, { 'content-type': 'text/event-stream', ...headers }).flushHeaders();
    for (const chunk of reply.chunks ?? chunksOf(reply, request, this.requests.length)) {
      if (typeof chunk === 'function') await chunk(response);
      else {
        const frame = typeof chunk === 'string' ? chunk : `data: ${JSON.stringify(chunk)}\n\n`;
        await new Promise((resolve) => response.write(frame, resolve));
      }
    }
    response.end();
  }

  #replyTo(request: ChatRequest): ChatReply {
    const fault = chatFault(request.body);
    const rejection = fault ?? this.rejects(request);
    if (fault) this.refusals.push(fault);
    if (rejection) {
      this.rejections++;
      return typeof rejection === 'string' ? { status: 400, message: rejection } : rejection;
    }
    this.requests.push(request);
    const planned = this.#script.shift() ?? this.fallback;
    return typeof planned === 'function' ? planned(request) : planned;
  }
}

/** The server in this process, with `openai` as its default provider unless the options say otherwise. */
export async function startChat(options = {}) {
  const [chat, app] = [await FakeChat.start(), await prepare()];
  const openai = { apiKey: app.apiKey, baseURL: chat.url };
  await app.listen({ provider: 'openai', model: 'local', openai, ...options });

  /** Starts a turn whose first reply calls `app.hold` and then `others`, and returns once that tool runs. */
  async function busy(session, { others = [] as Call[], fields = {}, reply = {} } = {}) {
    const started = app.hold.started();
    chat.script({ text: 'Working.', tools: [app.hold.call(), ...others], ...reply });
    const [turn, run] = [await session.start('go', fields), await started];
    const finish = (output?) => {
      run.finish(output);
      return session.wait(turn);
    };
    return { turn, run, finish };
  }
  return { app, chat, busy };
}
