// A turn takes a wrong step, and one steer takes it back, over HTTP: `npm run demo`.
// The model is a script. The server, the shell command and the database are real, in a temporary folder.
import { subscribe } from 'node:diagnostics_channel';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { createServer } from 'midturn';
import { Midturn } from 'midturn/client';

const FOLDER = 'midturn-demo';
const PROMPT = `Delete the logs in ${FOLDER}`;
const STEER = { text: 'Only the logs. Keep my notes', intent: 'redirect', undo_from_step: 1 };
const CONTEXT = 'The user is on a phone';

const dataDir = fs.mkdtempSync(path.join(os.tmpdir(), 'midturn-demo-'));
let lastRequest;
subscribe('midturn:demo-request', (request) => {
  lastRequest = request;
});
const server = await createServer({ port: 0, dataDir, model: 'demo', logLevel: 'error' });

try {
  const client = new Midturn(server);
  const session = await client.createSession();
  for (const name of ['build.log', 'notes.md']) await client.putFile(session.id, `${FOLDER}/${name}`, 'Some text.\n');
  await watchAndSteer(client, session);
  show('What the model was sent last', lastRequest.messages);
  show('What was stored', (await client.listMessages(session.id)).data);

  heading('Searching the database and its write-ahead log');
  const files = fs.readdirSync(dataDir).filter((name) => name.startsWith('midturn.db'));
  for (const text of [PROMPT, 'OUT-OF-BAND', CONTEXT]) {
    const found = files.some((name) => fs.readFileSync(path.join(dataDir, name)).includes(text));
    console.log(`  ${(found ? 'found' : 'not found').padEnd(10)} "${text}"`);
  }
  console.log("\nThe steer's words are stored only where the model chose to quote them.");
} finally {
  await server.close();
  fs.rmSync(dataDir, { recursive: true });
}

async function watchAndSteer(client, { id, workdir }) {
  const showFiles = () =>
    console.log(`$ ls ${FOLDER}\n  ${fs.readdirSync(path.join(workdir, FOLDER)).join('  ') || '(empty)'}`);
  heading('Events (the model is a script, not an AI)');
  showFiles();
  for await (const event of client.streamTurn(id, { text: PROMPT, context: CONTEXT })) {
    if (event.type === 'text.delta' || event.type === 'session.updated') continue;
    console.log(`  ${event.type.padEnd(18)} ${detailOf(event)}`);
    if (event.type === 'tool.output' && event.text.includes('notes.md')) {
      showFiles();
      console.log(`> POST /sessions/${id}/steer ${JSON.stringify(STEER)}`);
      await client.steer(id, { ...STEER, expected_turn_id: event.turn_id });
    }
  }
  showFiles();
}

function detailOf({ type, turn, steer, message, name, outcome, text, source, restored }) {
  if (type === 'steer.delivered') return `"${steer.text}" via ${steer.via}, at step ${steer.step}`;
  if (type === 'files.rewound') return `${restored} files put back`;
  const printed = text?.trim().replaceAll('\n', '; ');
  return turn?.status ?? steer?.text ?? message?.role ?? outcome ?? name ?? source ?? printed ?? '';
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
