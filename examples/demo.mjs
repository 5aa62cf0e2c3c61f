// One steered turn, start to finish, over HTTP: `npm run demo`.
// The model is a script. The server, the shell command and the database are real, in a temporary folder.
import { subscribe } from 'node:diagnostics_channel';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { createServer } from 'midturn';
import { Midturn } from 'midturn/client';

const STEER = 'Look at the linker first';
const CONTEXT = 'The user is on a phone';

const dataDir = fs.mkdtempSync(path.join(os.tmpdir(), 'midturn-demo-'));
let lastRequest;
subscribe('midturn:demo-request', (request) => {
  lastRequest = request;
});
const server = await createServer({ port: 0, dataDir, model: 'demo', demoSeconds: 4, logLevel: 'error' });

try {
  const client = new Midturn(server);
  const session = await client.createSession();
  await watchAndSteer(client, session.id);
  show('What the model was sent last', lastRequest.messages);
  show('What was stored', (await client.listMessages(session.id)).data);

  heading('Searching the database and its write-ahead log');
  const files = fs.readdirSync(dataDir).filter((name) => name.startsWith('midturn.db'));
  for (const text of ['why the build is slow', 'OUT-OF-BAND', CONTEXT]) {
    const found = files.some((name) => fs.readFileSync(path.join(dataDir, name)).includes(text));
    console.log(`  ${(found ? 'found' : 'not found').padEnd(10)} "${text}"`);
  }
  console.log("\nThe steer's words are stored only where the model chose to quote them.");
} finally {
  await server.close();
  fs.rmSync(dataDir, { recursive: true });
}

async function watchAndSteer(client, sessionId) {
  heading('Events (the model is a script, not an AI)');
  await client.startTurn(sessionId, { text: 'Find out why the build is slow', context: CONTEXT });
  for await (const event of client.events(sessionId)) {
    if (event.type === 'text.delta' || event.type === 'session.updated') continue;
    console.log(`  ${event.type.padEnd(18)} ${detailOf(event)}`);
    if (event.type === 'tool.output' && event.text.includes('working: 1 ')) {
      console.log(`> POST /sessions/${sessionId}/steer {"text":"${STEER}"}`);
      await client.steer(sessionId, { text: STEER });
    }
    if (event.type === 'turn.ended') return;
  }
}

function detailOf({ type, turn, steer, job, message, name, outcome, text, source }) {
  if (type === 'steer.delivered') return `"${steer.text}" via ${steer.via}, at step ${steer.step}`;
  return turn?.status ?? steer?.text ?? job?.status ?? message?.role ?? outcome ?? name ?? source ?? text?.trim() ?? '';
}

function show(title, messages) {
  heading(title);
  for (const { role, content } of messages) {
    const lines = content.flatMap(linesOf).filter(Boolean);
    for (const [i, line] of lines.entries()) console.log(`  ${(i === 0 ? role : '').padEnd(10)} ${line}`);
  }
}

function linesOf(block) {
  if (block.type === 'tool_use') return [`(calls ${block.name})`];
  if (block.type === 'tool_result') return block.content.flatMap(linesOf).map((line) => line && `(result) ${line}`);
  return block.text.split('\n');
}

function heading(title) {
  console.log(`\n${title}\n${'-'.repeat(title.length)}`);
}
