// The four ways in which programs drive a session. Each opens one on a workdir, and gives what it can do of these:
// `say` sends a message and resolves when the turn has ended or asks a question, `answer` does so for that question,
// `steer` only sends, `diff` gives a turn's changes as text, and `rewind` takes them back. Those that have `fork`,
// `preview` and `erase` also give the turn's id from `say`.
import { spawn } from 'node:child_process';
import { Readable, Writable } from 'node:stream';
import { fileURLToPath } from 'node:url';
import { client, ndJsonStream, PROTOCOL_VERSION } from '@agentclientprotocol/sdk';
import { AbstractChat, DefaultChatTransport } from 'ai';
import { Midturn } from '../../dist/client/client.js';
import { send } from '../neighbour/client.mjs';
import { read } from '../server.mjs';

const CLI = fileURLToPath(new URL('../../dist/cli.js', import.meta.url));

const promptOf = ({ text, pdf, output_schema }) => ({
  output_schema,
  ...(pdf
    ? { content: [{ type: 'document', source: { type: 'base64', media_type: 'application/pdf', data: pdf } }] }
    : { text }),
});

const http = (server) => ({
  async open(settings) {
    const { id } = await server.call('/sessions', settings);
    const route = `/sessions/${id}`;
    return {
      id,
      async say(message) {
        const events = await server.open(`${route}/turns?stream=true`, promptOf(message));
        const text = await read(events, (chunk) => chunk.includes('event: tool.waiting'));
        events.destroy();
        this.turn_id = /"turn_id":"(\w+)"/.exec(text)[1];
        return this.turn_id;
      },
      async answer(text) {
        await server.call(`${route}/steer`, { text });
        await server.call(`${route}/turns/${this.turn_id}?wait=true`);
      },
      steer: (steer) => server.call(`${route}/steer`, steer),
      diff: () => server.text(`${route}/diff`),
      rewind() {
        return server.call(`${route}/rewinds`, { turn_id: this.turn_id });
      },
      fork: (turn_id) => server.call(`${route}/fork`, { turn_id }),
      preview: (port) => server.call(`${route}/previews`, { port }),
      erase: (owner) => send('DELETE', `${server.url}/owners/${owner}`, server.headers),
      takesSchema: true,
    };
  },
});

function typedClient({ url, token }) {
  const midturn = new Midturn({ url, token });
  return {
    async open(settings) {
      const { id } = await midturn.createSession(settings);
      let turn_id;
      return {
        id,
        async say(message) {
          for await (const event of midturn.streamTurn(id, promptOf(message))) {
            turn_id = event.turn_id;
            if (event.type === 'tool.waiting') break;
          }
          return turn_id;
        },
        answer: (text) => midturn.steer(id, { text }).then(() => midturn.waitForTurn(id, turn_id)),
        steer: (steer) => midturn.steer(id, steer),
        diff: () => midturn.getDiff(id),
        rewind: () => midturn.rewind(id, { turn_id }),
        fork: (turn_id) => midturn.forkSession(id, { turn_id }),
        preview: (port) => midturn.createPreview(id, { port }),
        erase: (owner) => midturn.eraseOwner(owner),
        takesSchema: true,
      };
    },
  };
}

/** The class under `useChat`. Its state copies a message at each change, as React's does. */
const useChat = (server) => ({
  async open(settings) {
    const { id } = await server.call('/sessions', settings);
    const state = {
      status: 'ready',
      messages: [],
      snapshot: structuredClone,
      pushMessage: (message) => state.messages.push(message),
      popMessage: () => state.messages.pop(),
      replaceMessage: (index, message) => state.messages.splice(index, 1, structuredClone(message)),
    };
    const transport = new DefaultChatTransport({ api: `${server.url}/chat`, headers: server.headers });
    const chat = new (class extends AbstractChat {})({ id, transport, state });
    async function send({ text, pdf, ...body }) {
      const files = pdf && [{ type: 'file', mediaType: 'application/pdf', url: `data:application/pdf;base64,${pdf}` }];
      await chat.sendMessage({ text, files }, { body });
      if (chat.error) throw chat.error;
    }
    return { id, say: send, answer: (text) => send({ text }), steer: send };
  },
});

async function editor({ url, token }) {
  const child = spawn(process.execPath, [CLI, 'acp'], { env: { MIDTURN_URL: url, MIDTURN_TOKEN: token } });
  let shown = '';
  const { agent } = client({ name: 'bench' })
    .onNotification('session/update', ({ params: { update } }) => {
      if (update.sessionUpdate === 'tool_call_update') shown += JSON.stringify(update.content);
    })
    .connect(ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)));
  await agent.request('initialize', { protocolVersion: PROTOCOL_VERSION, clientCapabilities: {} });
  return {
    close: () => child.stdin.end(),
    async open(settings) {
      const { id: sessionId, workdir } = await new Midturn({ url, token }).createSession(settings);
      await agent.request('session/load', { sessionId, cwd: workdir, mcpServers: [] });
      shown = '';
      function say({ text, pdf }) {
        const resource = { uri: 'file:///paper.pdf', mimeType: 'application/pdf', blob: pdf };
        const prompt = [pdf ? { type: 'resource', resource } : { type: 'text', text }];
        return agent.request('session/prompt', { sessionId, prompt });
      }
      return { id: sessionId, say, answer: (text) => say({ text }), diff: () => shown };
    },
  };
}

export const INTERFACES = { HTTP: http, 'the client': typedClient, '`useChat`': useChat, ACP: editor };
