// What the checks against real servers share: test/llama/ and test/litellm/. They run the built package.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { createServer } from 'midturn';
import { Midturn } from 'midturn/client';

export const WEATHER = {
  name: 'get_weather',
  description: 'Gives the weather in a city now.',
  input_schema: { type: 'object', properties: { city: { type: 'string' } }, required: ['city'] },
};

export const quoted = (text) => JSON.stringify(text.length > 120 ? `${text.slice(0, 120)}…` : text);

/** Runs a turn to its end, with `onEvent` for each of its events. `of` gives the events of one type. */
export async function play(client, { id }, text, onEvent = () => undefined) {
  const events = [];
  for await (const event of client.streamTurn(id, { text })) {
    events.push(event);
    await onEvent(event);
  }
  return { ...events.at(-1).turn, of: (type) => events.filter((event) => event.type === type) };
}

/** Plays a turn, and insists that it completes with no retry. */
export async function run(...args) {
  const turn = await play(...args);
  assert.equal(turn.status, 'completed', turn.error?.message);
  const [retry] = turn.of('model.retrying');
  assert.ok(!retry, `a request was retried: ${retry?.error.message}`);
  return turn;
}

/** Each check has a server of its own, which has learned nothing. No key of the environment is sent. */
async function attempt(check, provider, { url, apiKey = 'none', ...options }) {
  const dataDir = fs.mkdtempSync(path.join(os.tmpdir(), 'midturn-real-'));
  const anthropic = { baseURL: url, apiKey, authToken: null };
  const openai = { baseURL: `${url}/v1`, apiKey };
  const settings = { port: 0, provider, logLevel: 'error', shutdownGraceMs: 0, ...options };
  const server = await createServer({ ...settings, dataDir, anthropic, openai });
  try {
    const outcome = await check(new Midturn(server), provider);
    return outcome?.skipped ? ['skip', outcome.skipped] : ['ok', outcome];
  } catch (error) {
    process.exitCode = 1;
    return ['FAIL', error.message];
  } finally {
    await server.close();
    fs.rmSync(dataDir, { recursive: true });
  }
}

/**
 * Runs each `[title, check, settings]` through each provider against the server at `url`, if its name includes `filter`.
 * A check throws, or gives `{ skipped }`, or gives any words to print.
 */
export async function runChecks(checks, { providers, filter = '', ...common }) {
  for (const [title, check, settings] of checks) {
    for (const provider of providers) {
      const name = `${provider}: ${title}`;
      if (!name.includes(filter)) continue;
      const [verdict, words] = await attempt(check, provider, { ...common, ...settings });
      console.log(`${verdict.padEnd(5)} ${name}${words ? `\n      ${words}` : ''}`);
    }
  }
}
