// Runs both OpenAI providers through a real gateway, LiteLLM's proxy, in front of the strict fake of the Messages API:
//
//   pip install 'litellm[proxy]'
//   npm run test:litellm -- [words from the names of the checks to run]
//
// The fake binds each thinking block's signature to all that came before it, so it refuses a history that has changed
// on its way through Midturn and the gateway.
import assert from 'node:assert/strict';
import { FakeModel } from '../support/model.ts';
import { isThinking, markersOf, resultsOf, textOf } from '../support/prompt.ts';
import { play, run, runChecks, WEATHER } from '../support/real.mjs';
import { OUTPUT_TOKENS } from '../support/reply.ts';
import { startGateway } from './gateway.mjs';

/** One that is in LiteLLM's own list, so that it knows the model's sizes and that it reasons. */
const MODEL = 'claude-opus-5-5';

const PROVIDERS = ['openai', 'openai-responses'];

const model = await FakeModel.start();

/** Unlike the fake's own script, this leaves nothing over for the next check. */
function script(...replies) {
  model.fallback = () => replies.shift() ?? { text: 'Not scripted.' };
}

const weatherIn = (city) => ({ name: WEATHER.name, input: { city } });
const joined = (turn, type) =>
  turn
    .of(type)
    .map(({ text }) => text)
    .join('');
const thinkingIn = (request) => request.parts.flatMap(({ block }) => (isThinking(block) ? block.thinking : []));

/** Runs a turn, and gives each call its result. */
const runCalls = (client, session, beforeResult = () => undefined) =>
  run(client, session, 'How is the weather?', async ({ type, call_id, input }) => {
    if (type !== 'tool.waiting') return;
    await beforeResult();
    await client.sendResult(session.id, call_id, { text: `Snow in ${input.city}.` });
  });

async function text(client, session) {
  script({ thinking: ['Let me ', 'see.'], text: ['It is ', 'Paris.'] });
  const turn = await run(client, session, 'What is the capital of France?');
  assert.deepEqual([turn.reason, turn.output], ['answered', 'It is Paris.']);
  assert.equal(joined(turn, 'text.delta'), 'It is Paris.');
  assert.equal(joined(turn, 'thinking.delta'), 'Let me see.');
  assert.ok(model.last.system, 'the system prompt arrives as one');
}

const calls = (cities) => async (client, session) => {
  script({ thinking: false, text: 'I will look.', tools: cities.map(weatherIn) }, { text: 'Snow.' });
  const turn = await runCalls(client, session);
  assert.deepEqual([turn.steps, turn.output], [2, 'Snow.']);
  assert.deepEqual(
    resultsOf(model.last).map(({ content }) => textOf(content)),
    cities.map((city) => `Snow in ${city}.`),
  );
};

/** The fake checks the signatures that it gets. This checks that it gets them all, in the turn and in the next. */
const signedThinking = (thoughts) => async (client, session) => {
  const [first, second, third] = thoughts;
  script(
    { thinking: first, tools: [weatherIn('Oslo')] },
    { thinking: second, text: 'Two more.', tools: ['Bergen', 'Bodø'].map(weatherIn) },
    { thinking: third, text: 'Snow.' },
  );
  await runCalls(client, session);
  const whole = thoughts.map((pieces) => pieces.join(''));
  assert.deepEqual(thinkingIn(model.last), whole.slice(0, 2));
  await run(client, session, 'Thank you.');
  assert.deepEqual(thinkingIn(model.last), whole);
};

async function steeredCall(client, session) {
  const steer = { text: 'Use Celsius.', intent: 'note' };
  script({ thinking: 'Before.', tools: [weatherIn('Oslo')] }, { thinking: 'After.', tools: [weatherIn('Bergen')] });
  let sent;
  await runCalls(client, session, async () => {
    sent ??= await client.steer(session.id, steer);
  });
  assert.equal((await client.getSteer(session.id, sent.id)).status, 'delivered');
  assert.deepEqual(markersOf(model.last), [steer]);
  assert.deepEqual(thinkingIn(model.last), ['Before.', 'After.']);
  // The steer ends with its turn, and so must the thinking that was signed after it.
  await run(client, session, 'Thank you.');
  assert.deepEqual(markersOf(model.last), []);
  assert.deepEqual(thinkingIn(model.last), ['Before.']);
}

async function correction(client, session) {
  const steer = { text: 'Name a fruit instead.', intent: 'correction' };
  script({ text: ['One, two, ', 'three, ', new Promise(() => {})] }, { text: 'Plum.' });
  let sent;
  const turn = await run(client, session, 'Count to forty.', async ({ type }) => {
    if (type === 'text.delta') sent ??= await client.steer(session.id, steer);
  });
  assert.equal((await client.getSteer(session.id, sent.id)).status, 'delivered');
  assert.equal(turn.output, 'Plum.');
  assert.ok(textOf(model.last.last).includes(steer.text), 'the model is given the steer');
}

/** What one provider was given signed must not reach the other. */
async function changeOfProvider(client, session) {
  script({ thinking: 'Oslo.', tools: [weatherIn('Oslo')] }, { thinking: 'Done.', text: 'Snow.' });
  await runCalls(client, session);
  await client.updateSession(session.id, { provider: PROVIDERS.find((name) => name !== session.provider) });
  await run(client, session, 'Thank you.');
  assert.deepEqual(thinkingIn(model.last), []);
  assert.match(model.last.raw, /Snow in Oslo/);
}

/** The gateway lists the model's own limit, which is above what Midturn assumes of an unknown model. */
async function listedLimit(client, session) {
  script({ text: 'Hello.' });
  await run(client, session, 'Hello.');
  assert.equal(model.last.body.max_tokens, model.limits.max_tokens);
}

async function effort(client, session) {
  script({ text: 'Hello.' });
  await run(client, session, 'Hello.');
  assert.equal(model.last.body.output_config?.effort, session.effort);
}

async function refusal(client, session) {
  script({ text: 'First you', stop: 'refusal' });
  const turn = await run(client, session, 'Hello.');
  assert.equal(turn.reason, 'refused');
}

async function usage(client, session) {
  const input = { input_tokens: 30, cache_read_input_tokens: 2000, cache_creation_input_tokens: 500 };
  script({ text: 'Hello.', usage: input });
  const turn = await run(client, session, 'Hello.');
  assert.deepEqual(turn.usage, { ...input, output_tokens: OUTPUT_TOKENS });
}

async function overflow(client, session) {
  model.window = 8000;
  model.fallback = { text: 'Mail and timber.' };
  await client.appendMessage(session.id, { text: 'The ferry left at noon, with mail and timber. '.repeat(1000) });
  const turn = await run(client, session, 'What did the ferry carry?');
  assert.ok(model.overflows > 0 && turn.of('history.compacted').length > 0, 'the history is compacted');
  assert.equal(turn.output, 'Mail and timber.');
}

const retried = (failure) => async (client, session) => {
  script(failure, { text: 'Hello.' });
  const turn = await play(client, session, 'Hello.');
  const retries = turn.of('model.retrying').length;
  assert.deepEqual([turn.status, turn.output, retries], ['completed', 'Hello.', 1], turn.error?.message);
};

async function notRetried(client, session) {
  script({ status: 401, message: 'invalid x-api-key' });
  const turn = await play(client, session, 'Hello.');
  assert.deepEqual([turn.status, model.requests.length], ['failed', 1]);
  assert.match(turn.error.message, /invalid x-api-key/);
}

async function outputLimit(client, session) {
  script({ text: 'Once upon a', stop: 'max_tokens' });
  const turn = await run(client, session, 'Tell a story.');
  assert.deepEqual([turn.reason, turn.output], ['max_tokens', 'Once upon a']);
}

const CHECKS = [
  ['text', text],
  ['a call', calls(['Oslo'])],
  ['parallel calls', calls(['Oslo', 'Bergen', 'Bodø'])],
  ['signed thinking', signedThinking([['Oslo ', 'first.'], ['Now ', 'the rest.'], ['Done.']])],
  ['signed thinking with no text', signedThinking([[], [], []])],
  ['a steer after a result', steeredCall, { steer_placement: 'after_tool_results' }],
  ['a steer in a result', steeredCall, { steer_placement: 'in_tool_result' }],
  ['a correction in mid-reply', correction],
  ['a change of provider', changeOfProvider],
  ['effort', effort, { effort: 'low' }],
  ['a refusal', refusal],
  ['usage', usage],
  ['an overflow', overflow],
  ['the listed output limit', listedLimit],
  ['a reply at the output limit', outputLimit],
  ['a 429 is retried', retried({ status: 429 })],
  ['a 529 is retried', retried({ status: 529 })],
  ['an error in mid-reply is retried', retried({ text: 'Hel', cut: 'error' })],
  ['a reset in mid-reply is retried', retried({ text: 'Hel', cut: 'reset' })],
  ['an empty reply is retried', retried({})],
  ['a 401 is not retried', notRetried],
];

/** Midturn gets past many a refusal by leaving something out, so a turn that completes does not prove that there was none. */
const strictly = (check, fields) => async (client) => {
  Object.assign(model, { window: Number.POSITIVE_INFINITY, overflows: 0 });
  model.requests.length = model.refusals.length = 0;
  try {
    return await check(client, await client.createSession({ tools: [], client_tools: [WEATHER], ...fields }));
  } finally {
    assert.ok(model.refusals.length === 0, `the fake refused a request: ${model.refusals[0]}`);
  }
};

const gateway = await startGateway('litellm', { model: MODEL, upstream: model.url });
await runChecks(
  CHECKS.map(([title, check, fields]) => [title, strictly(check, fields)]),
  { ...gateway, model: MODEL, providers: PROVIDERS, filter: process.argv[2] },
);
process.exit();
