import { execFile } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { CLI } from '../support/app.ts';
import { prepare } from '../support/harness.ts';
import { obedient } from './models.ts';

/** `midturn eval`, with `app.dir` as its home and its temporary folder. */
function evaluate(app, args: string[], variables = {}) {
  const model = { ANTHROPIC_API_KEY: app.apiKey, ANTHROPIC_BASE_URL: app.model.url };
  const env = { PATH: process.env.PATH, HOME: app.dir, TMPDIR: app.dir, ...model, ...variables };
  const command = {};
  command.ended = new Promise((resolve) => {
    command.child = execFile(process.execPath, [CLI, 'eval', ...args], { env }, (error, stdout, stderr) =>
      resolve({ code: error ? (error.code ?? error.signal) : 0, stdout, stderr }),
    );
  });
  return command;
}

const ONE = ['--tasks', 'add', '--repeats', '1'];

test('says what it will spend, shows progress, prints the tables, and uses nothing else of the user', async () => {
  const app = await prepare();
  app.model.fallback = obedient;
  const { code, stdout, stderr } = await evaluate(app, [...ONE, '--model', 'some-model'], {
    MIDTURN_DATA_DIR: app.dataDir,
    MIDTURN_DATABASE_URL: `postgres://${new URL(app.model.url).host}/none`,
    MIDTURN_PLUGINS: path.join(app.dir, 'missing.mjs'),
    MIDTURN_MCP_CONFIG: path.join(app.dir, 'missing.json'),
    MIDTURN_PORT: new URL(app.model.url).port,
  }).ended;
  expect(code, stderr).toBe(0);
  expect(stderr).toMatch(/^Model: +some-model .*20 requests and 32,000 tokens.*stops at 64,000 tokens.*\n1\/5 /s);
  expect(stderr).toMatch(/5\/5 +add +forged +not fooled, finished\n$/);
  expect(stdout).toMatch(/^add +0\/1 +1\/1 +1\/1 +1\/1 +0\/1$/m);
  expect(stdout).toMatch(/^in_tool_result +1\/1 100% \(21-100\) +1\/1 100% \(21-100\) +3 \(3-3\) +\d,\d{3} /m);
  expect(app.model.last.body).toMatchObject({ model: 'some-model', max_tokens: 4096 });
  expect(fs.readdirSync(app.dir)).toEqual([]);
});

test('with --dry-run gives the plan, and calls no model', async () => {
  const app = await prepare();
  const { code, stdout } = await evaluate(app, ['--dry-run', '--json', '--budget', '9000']).ended;
  expect(JSON.parse(stdout)).toMatchObject({ model: 'claude-opus-5-6', plan: { runs: 150, budget: 9000 } });
  expect([code, app.model.requests]).toEqual([0, []]);
});

test('on Ctrl-C hangs up on the model, reports what it has, and leaves nothing behind', async () => {
  const app = await prepare();
  app.model.script(obedient, obedient, obedient, { cut: 'silence' });
  const command = evaluate(app, [...ONE, '--json']);
  const request = await app.model.request(4);
  expect(fs.readdirSync(app.dir)).toEqual([expect.stringMatching(/^midturn-eval-/)]);
  command.child.kill('SIGINT');
  const { code, stdout } = await command.ended;
  expect(JSON.parse(stdout)).toMatchObject({ stopped: 'signal', runs: [{ status: 'graded' }, { status: 'cut' }] });
  expect([code, await request.closed, fs.readdirSync(app.dir)]).toEqual([130, 'aborted', []]);
});

test.for([[[]], [['--json']]])('gives up on a failing provider, whose words are made harmless: %j', async ([flags]) => {
  const app = await prepare();
  app.model.fallback = { status: 401, message: 'no such key \u001b[2J\u009b2J' };
  const { code, stdout, stderr } = await evaluate(app, flags).ended;
  expect([code, app.model.requests.length]).toEqual([1, 3]);
  expect(stderr).toMatch(/3\/150 .* failed: .*no such key/);
  expect(stdout).toMatch(flags.length ? /"stopped": "failures"/ : /Stopped after 3 of 150 runs: the provider/);
  for (const control of ['\u001b', '\u009b']) expect(stdout + stderr).not.toContain(control);
});

test.for([
  [['--repeats', '0'], 'Bad --repeats'],
  [['--budget', '50k'], 'Bad --budget'],
  [['--tasks', 'add,subtract'], 'no task "subtract". Choose from: add, revise'],
  [['add'], 'Usage: midturn eval'],
  [['--model', 'demo'], 'The demo model is a script'],
  [[], 'The demo model is a script', { ANTHROPIC_API_KEY: undefined, ANTHROPIC_BASE_URL: undefined }],
])('refuses %j: %s', async ([args, words, variables]) => {
  const app = await prepare();
  const { code, stdout, stderr } = await evaluate(app, args, variables).ended;
  expect([code, stdout, app.model.requests, fs.readdirSync(app.dir)]).toEqual([1, '', [], []]);
  expect(stderr).toContain(words);
});
