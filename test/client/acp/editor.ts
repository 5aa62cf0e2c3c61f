// An editor made of the SDK's own client, which keeps what a real one would show.
import { spawn } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { PassThrough, Readable, Writable } from 'node:stream';
import { client, ndJsonStream, PROTOCOL_VERSION } from '@agentclientprotocol/sdk';
import { onTestFinished } from 'vitest';
import { serveEditor } from '../../../src/client/acp/agent.ts';
import { type App, CLI } from '../../support/app.ts';
import { gate, Watch } from '../../support/gate.ts';
import { start } from '../../support/harness.ts';

const ROLES = { user_message_chunk: 'user', agent_message_chunk: 'agent', agent_thought_chunk: 'thought' };

const blocks = (prompt) => (typeof prompt === 'string' ? [{ type: 'text', text: prompt }] : prompt);

export class TestEditor {
  sessionId = '';
  readonly updates = [];
  /** Each call, with its updates applied. */
  readonly calls = [];
  readonly questions = [];
  readonly agent;
  readonly #entries = [];
  readonly #watch = new Watch();

  constructor(input: Writable, output: Readable) {
    this.agent = client({ name: 'editor' })
      .onNotification('session/update', ({ params }) => this.#take(params.update))
      .onRequest('session/request_permission', ({ params, signal }) => this.#ask(params, signal))
      .onRequest('elicitation/create', ({ params, signal }) => this.#ask(params, signal))
      .connect(ndJsonStream(Writable.toWeb(input), Readable.toWeb(output))).agent;
  }

  initialize = (clientCapabilities = {}) =>
    this.agent.request('initialize', { protocolVersion: PROTOCOL_VERSION, clientCapabilities });
  prompt = (prompt = 'go') =>
    this.agent.request('session/prompt', { sessionId: this.sessionId, prompt: blocks(prompt) });
  steer = (prompt, more = {}) =>
    this.agent.request('_session/steering', { sessionId: this.sessionId, prompt: blocks(prompt), ...more });
  cancel = () => this.agent.notify('session/cancel', { sessionId: this.sessionId });

  async create(cwd: string, mcpServers = []): Promise<string> {
    this.sessionId = (await this.agent.request('session/new', { cwd, mcpServers })).sessionId;
    return this.sessionId;
  }

  load({ id, workdir }) {
    this.sessionId = id;
    return this.agent.request('session/load', { sessionId: id, cwd: workdir, mcpServers: [] });
  }

  /** One for each message and call. */
  get lines(): string[] {
    return this.#entries.map(({ role, text, title, status }) =>
      role ? `${role}: ${text.trim()}` : `${title}: ${status}`,
    );
  }

  until = (what: string, probe) => this.#watch.until(what, probe);
  shows = (text: string) => this.until(text, () => this.lines.some((line) => line.includes(text)));
  question = (number = 1) => this.until(`question ${number}`, () => this.questions[number - 1]);

  #take(update): void {
    this.updates.push(update);
    const { sessionUpdate, messageId, content, toolCallId } = update;
    const role = ROLES[sessionUpdate];
    const last = this.#entries.at(-1);
    if (sessionUpdate === 'tool_call') {
      this.calls.push({ ...update });
      this.#entries.push(this.calls.at(-1));
    } else if (sessionUpdate === 'tool_call_update') {
      const call = this.calls.find((known) => known.toolCallId === toolCallId);
      Object.assign(call, update);
    } else if (role && last?.role === role && last.messageId === messageId) last.text += content.text ?? '[image]';
    else if (role) this.#entries.push({ role, messageId, text: content.text ?? '[image]' });
    this.#watch.changed();
  }

  #ask(params, signal: AbortSignal) {
    const { toolCall, options } = params;
    const answer = gate<object>();
    const withdrawn = gate();
    signal.addEventListener('abort', () => withdrawn.open());
    const choose = (kind: string) => {
      const { optionId } = options.find((option) => option.kind === kind);
      answer.open({ outcome: { outcome: 'selected', optionId } });
    };
    const dismiss = () => answer.open({ outcome: { outcome: 'cancelled' } });
    this.questions.push({ params, toolCall, withdrawn, choose, dismiss, reply: answer.open });
    this.#watch.changed();
    return answer;
  }
}

/** The text that a call shows. */
export const outputOf = (call): string => call.content.map(({ content }) => content?.text ?? '').join('\n');

/** An editor whose agent runs in this process. */
export async function connect(
  app: App,
  { url = app.url, token = app.token, capabilities = {} } = {},
): Promise<TestEditor> {
  const [stdin, stdout] = [new PassThrough(), new PassThrough()];
  const served = serveEditor({ url, token, version: '1.2.3' }, { stdin, stdout });
  onTestFinished(() => {
    stdin.end();
    return served;
  });
  const editor = new TestEditor(stdin, stdout);
  await editor.initialize(capabilities);
  return editor;
}

/** The built command. */
export function spawnAgent(app: App) {
  const env = { PATH: process.env.PATH, HOME: app.dir, MIDTURN_URL: app.url, MIDTURN_TOKEN: app.token };
  const child = spawn(process.execPath, [CLI, 'acp'], { env });
  onTestFinished(() => void child.kill());
  return child;
}

export const projectIn = (app: App): string => fs.mkdtempSync(path.join(app.dir, 'project-'));

/** A server, and an editor with a new session. `session` stands for any other client of it, such as a phone. */
export async function open(options = {}) {
  const app = await start(options);
  const editor = await connect(app);
  const workdir = projectIn(app);
  return { app, editor, session: app.wrap({ id: await editor.create(workdir), workdir }) };
}

/** The same, with a session that has these settings. */
export async function openWith(settings, options = {}) {
  const app = await start(options);
  const [editor, session] = [await connect(app), await app.session(settings)];
  await editor.load(session);
  return { app, editor, session };
}
