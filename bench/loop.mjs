// The baseline for a turn with tools: ask the model, run its command, and ask again. It uses Midturn's transport and
// bubblewrap's same options, and streams to its caller. It stores nothing, checks nothing and has no plugins.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import path from 'node:path';
import { json } from 'node:stream/consumers';
import Anthropic from '@anthropic-ai/sdk';
import { findSandbox } from '../dist/exec/sandbox/sandbox.js';
import { httpTransport } from '../dist/providers/transport.js';

const dataDir = fs.realpathSync(process.env.MIDTURN_DATA_DIR);
const fetch = httpTransport({ modelTimeoutMs: 300_000, maxReplyBytes: 8 * 2 ** 20 });
const client = new Anthropic({ maxRetries: 0, logLevel: 'off', fetch, streamIdleTimeout: null });
const sandbox = await findSandbox({ mode: 'required', dataDir, readable: [] });
const sessions = [];
/** Set through /request: one of Midturn's, for its system prompt and its tools. */
let template;

async function newSession() {
  const id = sessions.length;
  const [workdir, home] = ['workspaces', 'homes'].map((folder) => path.join(dataDir, folder, String(id)));
  fs.mkdirSync(workdir, { recursive: true });
  sessions.push({ steers: [] });
  sessions[id].shell = (await sandbox.wrap('eval "$COMMAND"', { workdir, home, network: true })).argv;
  return { id };
}

async function ask(messages, send) {
  const content = [];
  for await (const { content_block, delta } of await client.messages.create({ ...template, messages })) {
    if (content_block) content.push(content_block);
    if (!delta?.text) continue;
    content.at(-1).text += delta.text;
    send('text.delta', { text: delta.text });
  }
  return content;
}

async function run([program, ...args], COMMAND, send) {
  const child = spawn(program, args, { env: { PATH: process.env.PATH, COMMAND }, stdio: ['ignore', 'pipe', 'pipe'] });
  let output = '';
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding('utf8').on('data', (text) => {
      output += text;
      send('tool.output', { text });
    });
  }
  await once(child, 'close');
  return output;
}

async function turn({ shell, steers }, text, send) {
  const messages = [{ role: 'user', content: text }];
  for (;;) {
    const content = await ask(messages, send);
    const call = content.find(({ type }) => type === 'tool_use');
    if (!call) return;
    const output = await run(shell, call.input.command, send);
    const result = { type: 'tool_result', tool_use_id: call.id, content: [{ type: 'text', text: output }] };
    messages.push({ role: 'assistant', content }, { role: 'user', content: [result, ...steers.splice(0)] });
  }
}

const server = http.createServer(async (request, response) => {
  const body = await json(request);
  const [, route, id, action] = request.url.split(/[/?]/);
  if (route === 'request') template = body;
  if (action === 'steer') sessions[id].steers.push({ type: 'text', text: body.text });
  if (action !== 'turns') return response.end(JSON.stringify(request.url === '/sessions' ? await newSession() : {}));
  const send = (type, data) => response.write(`event: ${type}\ndata: ${JSON.stringify(data)}\n\n`);
  response.writeHead(200, { 'content-type': 'text/event-stream' });
  await turn(sessions[id], body.text, send);
  response.end('event: turn.ended\ndata: {"status":"completed"}\n\n');
});
server.listen(0, '127.0.0.1', () => console.log(`listening on http://127.0.0.1:${server.address().port}`));
