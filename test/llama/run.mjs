// Runs Midturn against a real llama-server, through both providers. Start one with a small window, and give its URL:
//
//   llama-server -m model.gguf -c 2048 -np 1 --temp 0
//   npm run test:llama -- http://127.0.0.1:8080 [words from the names of the checks to run]
//
// A check fails only for what Midturn promises. What the model makes of it is printed, and not judged.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { createServer } from 'midturn';
import { Midturn } from 'midturn/client';

const [address, filter = ''] = process.argv.slice(2);
if (!URL.canParse(address)) {
  console.error('Give the URL of a running llama-server: npm run test:llama -- http://127.0.0.1:8080');
  process.exit(2);
}
const url = address.replace(/\/+$/, '');

const WEATHER = {
  name: 'get_weather',
  description: 'Gives the weather in a city now.',
  input_schema: { type: 'object', properties: { city: { type: 'string' } }, required: ['city'] },
};

const quoted = (text) => JSON.stringify(text.length > 120 ? `${text.slice(0, 120)}…` : text);

/** Runs a turn to its end, with `onEvent` for each of its events, and insists that it completes with no retry. */
async function run(client, { id }, text, onEvent = () => undefined) {
  const events = [];
  for await (const event of client.streamTurn(id, { text })) {
    events.push(event);
    await onEvent(event);
  }
  const { turn } = events.at(-1);
  const of = (type) => events.filter((event) => event.type === type);
  assert.equal(turn.status, 'completed', turn.error?.message);
  const [retry] = of('model.retrying');
  assert.ok(!retry, `a request was retried: ${retry?.error.message}`);
  return { ...turn, of };
}

async function twoTurns(client, provider) {
  const session = await client.createSession({ provider, tools: [] });
  const first = await run(client, session, 'What is the capital of France? Answer in one sentence.');
  const streamed = first.of('text.delta').map(({ text }) => text);
  assert.ok(first.output && streamed.join('') === first.output, 'the deltas are the reply');
  const { usage, output } = await run(client, session, 'And of Italy?');
  assert.ok(usage.output_tokens > 0 && usage.input_tokens > 0, 'tokens are counted');
  assert.ok(usage.cache_read_input_tokens > usage.input_tokens, 'the first turn is cached, and counted apart');
  return `${quoted(output)}, ${usage.input_tokens} new tokens and ${usage.cache_read_input_tokens} cached`;
}

async function correction(client, provider) {
  const session = await client.createSession({ provider, tools: [] });
  let steer;
  const turn = await run(client, session, 'Count from one to forty, in words.', async ({ type }) => {
    if (type !== 'text.delta') return;
    steer ??= await client.steer(session.id, { text: 'Stop counting. Name one fruit.', intent: 'correction' });
  });
  assert.equal((await client.getSteer(session.id, steer.id)).status, 'delivered');
  assert.equal(turn.steps, 2);
  return quoted(turn.output);
}

/** The session then goes on with the other provider, which must take its call and its result. */
const steeredCall = (steer_placement) => async (client, provider) => {
  const fields = { provider, steer_placement, tools: [], client_tools: [WEATHER], max_steps: 4 };
  const session = await client.createSession(fields);
  let steer;
  const turn = await run(client, session, 'Use get_weather to find the weather in Oslo.', async (event) => {
    if (event.type !== 'tool.waiting') return;
    steer ??= await client.steer(session.id, { text: 'End your answer with the word BANANA.', intent: 'note' });
    await client.sendResult(session.id, event.call_id, { text: 'It is snowing, and 7 degrees below zero.' });
  });
  if (!steer) return { skipped: `the model made no call: ${quoted(turn.output)}` };
  const { status, via } = await client.getSteer(session.id, steer.id);
  assert.deepEqual([status, via], ['delivered', 'marker']);
  assert.doesNotMatch(JSON.stringify(await client.listMessages(session.id)), /End your answer with the word/);

  await client.updateSession(session.id, { provider: provider === 'openai' ? 'anthropic' : 'openai' });
  const next = await run(client, session, 'Is that cold? Say yes or no.', async ({ type, call_id }) => {
    if (type === 'tool.waiting') await client.sendResult(session.id, call_id, { text: 'No change.' });
  });
  const told = ({ reason, output }) => (reason === 'answered' ? quoted(output) : `it called until ${reason}`);
  return `${told(turn)}, and with the other provider ${told(next)}`;
};

async function overflow(client, provider) {
  const { n_ctx } = (await (await fetch(`${url}/props`)).json()).default_generation_settings;
  const session = await client.createSession({ provider, tools: [] });
  // A note is over 20 tokens with any tokenizer.
  const note = (day) => `On day ${day} the ferry left the north harbour at noon, with mail and timber for the islands.`;
  const notes = Array.from({ length: n_ctx / 20 }, (_, day) => note(day + 1));
  await client.appendMessage(session.id, { text: notes.join('\n') });
  const turn = await run(client, session, 'What did the ferry carry? Answer in one sentence.');
  assert.ok(turn.of('history.compacted').length > 0, 'the history is compacted');
  return quoted(turn.output);
}

const CHECKS = [
  ['two turns', twoTurns],
  ['a correction in mid-reply', correction],
  ['a call, with a steer after its result', steeredCall('after_tool_results')],
  ['a call, with a steer in its result', steeredCall('in_tool_result')],
  // With so large a window, Midturn compacts only if the server refuses a request.
  ['an overflow', overflow, { contextWindow: 10_000_000 }],
];

/** Each check has a server of its own, which has learned nothing. No key of the environment is sent. */
async function attempt(check, provider, options) {
  const dataDir = fs.mkdtempSync(path.join(os.tmpdir(), 'midturn-llama-'));
  const anthropic = { baseURL: url, apiKey: 'none', authToken: null };
  const openai = { baseURL: `${url}/v1`, apiKey: 'none' };
  const settings = { port: 0, model: 'local', logLevel: 'error', shutdownGraceMs: 0, ...options };
  const server = await createServer({ ...settings, dataDir, anthropic, openai });
  try {
    const outcome = await check(new Midturn(server), provider);
    return outcome.skipped ? ['skip', outcome.skipped] : ['ok', outcome];
  } catch (error) {
    process.exitCode = 1;
    return ['FAIL', error.message];
  } finally {
    await server.close();
    fs.rmSync(dataDir, { recursive: true });
  }
}

for (const [title, check, options] of CHECKS) {
  for (const provider of ['anthropic', 'openai']) {
    const name = `${provider}: ${title}`;
    if (!name.includes(filter)) continue;
    const [verdict, words] = await attempt(check, provider, options);
    console.log(`${verdict.padEnd(5)} ${name}\n      ${words}`);
  }
}
