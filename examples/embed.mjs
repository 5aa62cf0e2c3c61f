// Midturn inside a program of your own, with a tool and a plugin that share its state.
//
//   node examples/embed.mjs
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { createServer, definePlugin, defineTool } from 'midturn';
import { Midturn } from 'midturn/client';

const orders = new Map([['A7', 'shipped on Tuesday']]);

const findOrder = defineTool({
  name: 'find_order',
  description: 'Give the state of an order.',
  input_schema: { type: 'object', properties: { id: { type: 'string' } }, required: ['id'] },
  read_only: true,
  run: ({ id }) => orders.get(id) ?? { content: `There is no order ${id}.`, is_error: true },
});

const shop = definePlugin({
  name: 'shop',
  hooks: {
    pre_llm_call: ({ sender_id }) => `Customer ${sender_id} has these orders: ${[...orders.keys()].join(', ')}.`,
    on_event({ event }) {
      if (event.type === 'context.added') console.log(`${event.source} added ${event.characters} characters`);
    },
  },
});

// The demo model is a script, and calls no tool but bash.
const model = process.env.ANTHROPIC_API_KEY ? 'claude-opus-5-6' : 'demo';
const dataDir = fs.mkdtempSync(path.join(os.tmpdir(), 'midturn-embed-'));
const server = await createServer({ port: 0, dataDir, model, logLevel: 'error', tools: [findOrder], plugins: [shop] });
try {
  const client = new Midturn(server);
  const session = await client.createSession({ tools: ['find_order'] });
  const turn = await client.startTurn(session.id, { text: 'Where is my order?', sender_id: 'c42' });
  const { status, output } = await client.waitForTurn(session.id, turn.id);
  console.log(`${status}: ${output}`);
} finally {
  await server.close();
  fs.rmSync(dataDir, { recursive: true });
}
