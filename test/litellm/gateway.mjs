// Starts LiteLLM's proxy on loopback, with one model, which it reaches through the Messages API.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import os from 'node:os';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

const START_MS = 300_000;

/** LiteLLM fetches each of these from GitHub, unless it is told to use its own copy. */
const LOCAL_COPIES = [
  'MODEL_COST_MAP',
  'ANTHROPIC_BETA_HEADERS',
  'AUTOROUTER_PRESETS',
  'BLOG_POSTS',
  'POLICY_TEMPLATES',
];

async function freePort() {
  const server = net.createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

export async function startGateway(command, { model, upstream }) {
  const home = fs.mkdtempSync(path.join(os.tmpdir(), 'midturn-litellm-'));
  const apiKey = `sk-${crypto.randomUUID()}`;
  const config = {
    model_list: [
      { model_name: model, litellm_params: { model: `anthropic/${model}`, api_base: upstream, api_key: 'none' } },
    ],
    general_settings: { master_key: apiKey },
    // Every failure must reach Midturn, and none may affect the next check.
    router_settings: { num_retries: 0, disable_cooldowns: true },
  };
  // JSON is YAML.
  fs.writeFileSync(path.join(home, 'config.yaml'), JSON.stringify(config));
  const port = await freePort();
  const args = ['--config', 'config.yaml', '--host', '127.0.0.1', '--port', `${port}`, '--telemetry', 'False'];
  const local = Object.fromEntries(LOCAL_COPIES.map((name) => [`LITELLM_LOCAL_${name}`, 'True']));
  // In production mode it reads no .env file.
  const env = { PATH: process.env.PATH, HOME: home, LITELLM_MODE: 'PRODUCTION', HF_HUB_OFFLINE: '1', ...local };
  const child = spawn(command, args, { cwd: home, env, stdio: ['ignore', 'pipe', 'pipe'] });
  process.once('exit', () => {
    child.kill('SIGKILL');
    fs.rmSync(home, { recursive: true, force: true });
  });
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(1));

  let log = '';
  for (const source of [child.stdout, child.stderr]) source.on('data', (data) => (log = (log + data).slice(-4000)));
  child.on('error', (error) => (log += error.message));
  const url = `http://127.0.0.1:${port}`;
  const deadline = AbortSignal.timeout(START_MS);
  while (!(await fetch(`${url}/health/liveliness`, { signal: deadline }).catch(() => undefined))?.ok) {
    if (child.exitCode !== null || child.signalCode || deadline.aborted)
      throw new Error(`LiteLLM did not start: ${log}`);
    await sleep(250);
  }
  return { url, apiKey };
}
