// A server under test, in a process of its own with a clean environment: Midturn as built, or the relay.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import os from 'node:os';
import path from 'node:path';
import { fileURLToPath } from 'node:url';

const TOKEN = 'bench';
const here = (file) => fileURLToPath(new URL(file, import.meta.url));
const PROGRAMS = {
  midturn: [here('../dist/cli.js'), ['serve']],
  relay: [here('dist/relay.js'), []],
  loop: [here('loop.mjs'), []],
};

export class Server {
  dataDir = fs.mkdtempSync(path.join(os.tmpdir(), 'midturn-bench-'));
  token = TOKEN;
  headers = { authorization: `Bearer ${TOKEN}` };

  constructor(program, model, settings = {}) {
    Object.assign(this, { program, model, settings });
  }

  /** Gives the milliseconds that it took. */
  async start() {
    const env = {
      ...{ PATH: process.env.PATH, ANTHROPIC_API_KEY: 'dummy', ANTHROPIC_BASE_URL: this.model.url },
      ...{ MIDTURN_PORT: '0', MIDTURN_TOKEN: TOKEN, MIDTURN_DATA_DIR: this.dataDir, ...this.settings },
    };
    const execArgv = ['--expose-gc', '--import', here('probe.mjs')];
    const began = performance.now();
    this.child = fork(...PROGRAMS[this.program], { env, execArgv, stdio: ['ignore', 'pipe', 'ignore', 'ipc'] });
    this.exited = once(this.child, 'exit');
    const [printed] = await Promise.race([once(this.child.stdout, 'data'), this.exited]);
    this.url = /listening on (\S+)/.exec(printed)?.[1];
    if (!this.url) throw new Error(`${this.program} did not start. Has it been built?`);
    this.agent = new http.Agent({ keepAlive: true, maxFreeSockets: 4096 });
    return performance.now() - began;
  }

  async stop(signal = 'SIGTERM') {
    this.agent?.destroy();
    this.child?.kill(signal);
    await this.exited;
  }

  async remove() {
    await this.stop('SIGKILL');
    fs.rmSync(this.dataDir, { recursive: true, force: true });
  }

  async probe({ collect = false } = {}) {
    this.child.send({ collect });
    return (await once(this.child, 'message'))[0];
  }

  /** Resolves when the headers have come. */
  async open(route, body) {
    const options = { agent: this.agent, method: body ? 'POST' : 'GET', headers: this.headers };
    const [response] = await once(
      http.request(this.url + route, options).end(body && JSON.stringify(body)),
      'response',
    );
    if (response.statusCode >= 300) throw new Error(`${route} gave ${response.statusCode}`);
    return response.setEncoding('utf8');
  }

  async call(route, body) {
    return JSON.parse(await this.text(route, body));
  }

  async text(route, body) {
    return read(await this.open(route, body));
  }

  session = async () => (await this.call('/sessions', {})).id;

  /** Streams a turn to its end, and gives the milliseconds to its first text and to its end. */
  async turn(session, { text = 'hello', onText, onOutput } = {}) {
    const began = performance.now();
    let firstText;
    const events = await read(await this.open(`/sessions/${session}/turns?stream=true`, { text }), (chunk) => {
      if (onOutput && chunk.includes('tool.output')) onOutput();
      if (firstText !== undefined || !chunk.includes('text.delta')) return;
      firstText = performance.now() - began;
      onText?.();
    });
    const last = events.slice(events.lastIndexOf('event: '));
    if (!/turn\.ended[\s\S]*"status":"completed"/.test(last)) throw new Error(`A turn failed: ${last}`);
    return { firstText, whole: performance.now() - began };
  }
}

/** Reads a response to its end, or until `onChunk` returns true. */
export function read(response, onChunk) {
  return new Promise((resolve, reject) => {
    let text = '';
    response.on('data', (chunk) => {
      text += chunk;
      if (onChunk?.(chunk)) resolve(text);
    });
    response.on('end', () => resolve(text)).on('error', reject);
  });
}
