// Runs Midturn against a real llama-server, through each provider. Start one with a small window, and give its URL:
//
//   llama-server -m model.gguf -c 2048 -np 1 --temp 0
//   npm run test:llama -- http://127.0.0.1:8080 [words from the names of the checks to run]
//
// A check fails only for what Midturn promises. What the model makes of it is printed, and not judged.
import assert from 'node:assert/strict';
import { quoted, run, runChecks, WEATHER } from '../support/real.mjs';

const [address, filter] = process.argv.slice(2);
if (!URL.canParse(address)) {
  console.error('Give the URL of a running llama-server: npm run test:llama -- http://127.0.0.1:8080');
  process.exit(2);
}
const url = address.replace(/\/+$/, '');

const PROVIDERS = ['anthropic', 'openai', 'openai-responses'];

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

/** The session then goes on with the next provider, which must take its call and its result. */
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

  const other = PROVIDERS[(PROVIDERS.indexOf(provider) + 1) % PROVIDERS.length];
  await client.updateSession(session.id, { provider: other });
  const next = await run(client, session, 'Is that cold? Say yes or no.', async ({ type, call_id }) => {
    if (type === 'tool.waiting') await client.sendResult(session.id, call_id, { text: 'No change.' });
  });
  const told = ({ reason, output }) => (reason === 'answered' ? quoted(output) : `it called until ${reason}`);
  return `${told(turn)}, and with ${other} ${told(next)}`;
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

await runChecks(CHECKS, { url, model: 'local', providers: PROVIDERS, filter });
