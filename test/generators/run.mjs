// Generates clients from a running server's OpenAPI document, and steers a turn with each: `npm run test:generators`.
// The generators are installed in a temporary folder. What they make is used as it is, and any warning is a failure.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { promisify } from 'node:util';
import { createServer } from 'midturn';
import { FakeModel } from '../support/model.ts';
import { markersOf } from '../support/prompt.ts';

const PYTHON_PACKAGES = ['openapi-python-client==0.29.1', 'ruff==0.17.8'];
const NPM_PACKAGES = ['openapi-typescript@7.13.0', 'openapi-fetch@0.17.0', 'typescript@5.9.3'];

const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'midturn-generators-'));
const model = await FakeModel.start();
const anthropic = { baseURL: model.url, apiKey: 'none', authToken: null };
const server = await createServer({ port: 0, dataDir: path.join(folder, 'data'), logLevel: 'error', anthropic });
const documentUrl = `${server.url}/openapi.json`;

/** Runs a command in the folder, and returns all that it printed. */
async function run(command, ...args) {
  const PATH = [path.join(folder, 'venv/bin'), path.join(folder, 'node_modules/.bin'), process.env.PATH];
  const options = { cwd: folder, env: { ...process.env, PATH: PATH.join(path.delimiter) }, timeout: 300_000 };
  const { stdout, stderr } = await promisify(execFile)(command, args, options);
  return stdout + stderr;
}

async function python() {
  await run('python3', '-m', 'venv', 'venv');
  await run('pip', 'install', ...PYTHON_PACKAGES);
  const output = ['--meta', 'none', '--output-path', 'midturn_client'];
  await run('openapi-python-client', 'generate', '--url', documentUrl, '--fail-on-warning', ...output);
  return ['python', 'steer.py'];
}

async function typescript() {
  await run('npm', 'install', '--prefix', '.', '--ignore-scripts', ...NPM_PACKAGES);
  assert.doesNotMatch(await run('openapi-typescript', documentUrl, '--output', 'api.d.ts'), /⚠|warn/i);
  await run('tsc', '--strict', '--module', 'nodenext', '--target', 'es2023', 'steer.mts');
  return ['node', '--input-type=module', '--eval', `(await import('./steer.mjs')).steer(...process.argv.slice(1))`];
}

try {
  fs.cpSync(import.meta.dirname, folder, { recursive: true });
  for (const generate of [python, typescript]) {
    const command = await generate();
    model.script(
      { text: 'First a look.', tools: [{ name: 'glob', input: { pattern: '*' } }] },
      { text: ['One, two, ', new Promise(() => {})] },
      { text: 'Plum.' },
      { text: 'Pear.' },
    );
    const printed = await run(...command, server.url, server.token);
    assert.deepEqual(JSON.parse(printed), { steer: 'delivered', outputs: ['Plum.', 'Pear.'], stored: 'Plum.' });
    assert.deepEqual(markersOf(model.requests.at(-2)), [{ text: 'Name a fruit instead.', intent: 'instruction' }]);
    console.log(`ok    ${generate.name}`);
  }
} finally {
  await server.close();
  model.close();
  fs.rmSync(folder, { recursive: true });
}
