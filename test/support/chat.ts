// A strict, scripted fake of Chat Completions and Responses on loopback, and an app whose sessions use it.
//
//   const { app, chat } = await startChat();          // `app.model` is still there, for the other provider
//   chat.script({ text: 'Looking.', tools: [bash('ls')] }, { status: 503 }, { chunks: [delta({ content: 'Hi' })] });
//
// With `startChat({ provider: 'openai-responses' })`, the same scripts are streamed as responses.ts has it.
// A request that a real server would refuse (chat-rules.ts, responses-rules.ts) gets a 400, and fails the test.
import { once } from 'node:events';
import http from 'node:http';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished } from 'vitest';
import { chatFault } from './chat-rules.ts';
import { prepare } from './harness.ts';
import { textOf } from './prompt.ts';
import { type Call, fragmentsOf, sendJson } from './reply.ts';
import { responseEvents } from './responses.ts';
import { kindOf, responsesFault } from './responses-rules.ts';

export interface ChatReply {
  text?: string;
  tools?: Call[];
  /** Sent first, as `reasoning_content`. In Responses it is the summary of an item that only false leaves out. */
  reasoning?: string | false;
  /** By default `tool_calls` or `stop`. In Responses, why the reply is incomplete. */
  finish?: string;
  /** In place of `USAGE`. */
  usage?: object;
  /** The whole stream, in place of the above. An object is a chunk, a string is sent as it is, a function is awaited. */
  chunks?: (object | string | ((response: http.ServerResponse) => unknown))[];
  /** Changes a copy of the stream's chunks, or returns others, as a gateway may. */
  edit?: (chunks) => ChatReply['chunks'] | undefined;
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

const APIS = { '/v1/chat/completions': 'chat', '/v1/responses': 'responses' };

function describe(raw: string, { headers, url }: http.IncomingMessage, response: http.ServerResponse) {
  const body = JSON.parse(raw);
  const [api, messages] = [APIS[url], body.messages ?? body.input];
  const [system, roles] = [textOf(messages[0].content), messages.slice(1).map(kindOf)];
  return { api, raw, body, headers, messages, system, roles, tokens: raw.length >> 2, closed: once(response, 'close') };
}
type ChatRequest = ReturnType<typeof describe>;
type Script = ChatReply | ((request: ChatRequest) => ChatReply);

function chunksOf({ text, tools = [], reasoning, finish, usage = USAGE }: ChatReply, body, n: number) {
  const calls = tools.flatMap(({ name, input = {}, json = JSON.stringify(input), id, ...more }, index) => [
    { index, id: id ?? `call_${n}_${index + 1}`, type: 'function', function: { name, arguments: '' }, ...more.fields },
    ...fragmentsOf({ json, ...more }).map((part) => ({ index, function: { arguments: part } })),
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
  /** The fields in which this server signs a reply or a call, and which it therefore takes back. */
  signs: string[] = [];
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
      expect(chat.refusals, 'requests that a real server would refuse').toEqual([]);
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
    if (!APIS[incoming.url]) return sendJson(response, 404, { error: { message: 'Not found' } });
    const request = describe(await text(incoming), incoming, response);
    const { status, message, body, headers, ...reply } = this.#replyTo(request);
    const error = { message: message ?? 'a scripted fault', type: 'scripted_error', param: null, code: null };
    if (reply.hangsUp) return void response.destroy();
    if (status) return sendJson(response, status, body ?? { error }, headers);
    response.writeHead(200, { 'content-type': 'text/event-stream', ...headers }).flushHeaders();
    for (const chunk of this.#streamOf(reply, request)) {
      if (typeof chunk === 'function') await chunk(response);
      else {
        const frame = typeof chunk === 'string' ? chunk : `data: ${JSON.stringify(chunk)}\n\n`;
        await new Promise((resolve) => response.write(frame, resolve));
      }
    }
    response.end();
  }

  #streamOf(reply: ChatReply, { api, body }: ChatRequest) {
    if (reply.chunks) return reply.chunks;
    const chunks = JSON.parse(
      JSON.stringify((api === 'chat' ? chunksOf : responseEvents)(reply, body, this.requests.length)),
    );
    return reply.edit?.(chunks) ?? chunks;
  }

  #replyTo(request: ChatRequest): ChatReply {
    const fault = request.api === 'chat' ? chatFault(request.body, this.signs) : responsesFault(request.body);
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

export const PROVIDERS = ['anthropic', 'openai', 'openai-responses'];

/** Runs a turn on these replies, and gives all that a viewer and the store have of it. `fake` is the provider's. */
export async function play(replies, options = {}) {
  const { app, chat } = await startChat(options);
  const fake = options.provider === 'anthropic' ? app.model : chat;
  const session = await app.session();
  fake.script(...replies);
  const [stream, turn] = [await session.events(), await session.run()];
  await stream.next('turn.ended');
  return { app, chat, fake, session, stream, turn, reply: (await session.list('/messages'))[1]?.content };
}
