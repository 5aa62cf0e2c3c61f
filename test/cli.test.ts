import { execFile } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import path from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { withDemoIfUnconfigured } from '../src/cli/first-run.ts';
import { welcome } from '../src/cli/serve.ts';
import { SETTINGS } from '../src/config.ts';
import { CLI, cleanEnvironment } from './support/app.ts';
import { gate } from './support/gate.ts';
import { prepare, start, startProcess } from './support/harness.ts';
import { canary } from './support/tools.ts';

function run(app, program: string, args: string[], variables = {}) {
  const options = { cwd: app.dir, env: { PATH: process.env.PATH, HOME: app.dir, ...variables } };
  return new Promise((resolve) => {
    execFile(program, args, options, (error, stdout, stderr) => resolve({ code: error?.code ?? 0, stdout, stderr }));
  });
}

const midturn = (app, ...args: string[]) =>
  run(app, process.execPath, [CLI, ...args], { MIDTURN_DATA_DIR: app.dataDir, MIDTURN_PORT: '0' });

describe('midturn', () => {
  test('prints its version, and help with every command and flag, and makes no data folder for them', async () => {
    const app = await prepare();
    const [version, help] = await Promise.all([midturn(app, '--version'), midturn(app, 'serve', '--help')]);
    const manifest = JSON.parse(fs.readFileSync(new URL('../package.json', import.meta.url), 'utf8'));
    expect(version).toEqual({ code: 0, stdout: `${manifest.version}\n`, stderr: '' });
    for (const command of ['serve', 'token', 'backup', 'chat', 'steer', 'acp'])
      expect(help.stdout).toContain(`midturn ${command}`);
    for (const { flag } of SETTINGS) expect(help.stdout).toContain(`--${flag} `);
    expect(fs.existsSync(app.dataDir)).toBe(false);
  });

  test.for([
    [['server'], 'no command "server"'],
    [['serve', '--prot', '1'], '--prot'],
    [['serve', '--port', 'eighty'], 'MIDTURN_PORT (--port)'],
    [['backup'], 'Usage: midturn backup FILE'],
  ])('answers %j with one line on stderr, and exit code 1', async ([args, words]) => {
    const { code, stdout, stderr } = await midturn(await prepare(), ...args);
    expect({ code, stdout }).toEqual({ code: 1, stdout: '' });
    expect(stderr).toMatch(/^midturn: .*\n$/);
    expect(stderr).toContain(words);
  });

  test('token and backup work beside a running server, and a second serve does not', async () => {
    const app = await start({ token: undefined });
    const [token, backup, serve] = await Promise.all([
      midturn(app, 'token'),
      midturn(app, 'backup', 'copy.db'),
      midturn(app, 'serve'),
    ]);
    expect((await app.call('GET', '/sessions', undefined, { token: token.stdout.trim() })).status).toBe(200);
    expect([backup.code, fs.existsSync(path.join(app.dir, 'copy.db'))]).toEqual([0, true]);
    expect(serve).toMatchObject({ code: 1, stderr: expect.stringContaining(`holds the data folder ${app.dataDir}`) });
  });
});

describe("a data folder's token", () => {
  const bare = (app, ...args: string[]) => run(app, process.execPath, [CLI, ...args]);

  test('is not made up for a folder that has none', async () => {
    const app = await prepare();
    expect(await midturn(app, 'token')).toMatchObject({
      code: 1,
      stdout: '',
      stderr: expect.stringContaining('There is no token'),
    });
    expect(fs.existsSync(app.dataDir)).toBe(false);
  });

  test("reaches the folder's server, which the folder or the port is enough to find", async () => {
    const app = await startProcess({ MIDTURN_TOKEN: undefined });
    const { port } = new URL(app.url);
    app.token = (await bare(app, 'token', '--port', port)).stdout.trim();
    const { id } = await app.session();
    const lists = await Promise.all([
      midturn(app, 'sessions'),
      midturn(app, 'sessions', '--url', `http://localhost:${port}/`),
      bare(app, 'sessions', '--url', app.url),
    ]);
    for (const { stdout } of lists) expect(stdout).toContain(id);
  });

  test('reaches no other server, not even one that has taken the port of its own', async () => {
    const app = await startProcess({ MIDTURN_TOKEN: undefined });
    const heard = [];
    const other = http.createServer((request, response) => {
      heard.push(request.headers);
      response.writeHead(401).end();
    });
    onTestFinished(() => void other.close());
    await once(other.listen(0, '127.0.0.1'), 'listening');
    const results = [await midturn(app, 'sessions', '--url', `http://127.0.0.1:${other.address().port}`)];
    results.push(await midturn(app, 'token', '--port', String(other.address().port)));
    await app.kill();
    await once(other.close().listen(Number(new URL(app.url).port), '127.0.0.1'), 'listening');
    results.push(await midturn(app, 'sessions'), await midturn(app, 'steer', 'ses_1', 'go', '--url', app.url));
    for (const result of results)
      expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining('MIDTURN_TOKEN') });
    expect(heard).toEqual([]);
  });
});

describe('midturn serve', () => {
  test.for([
    ['nothing is set', {}, {}, 'demo'],
    ['the key is empty', { ANTHROPIC_API_KEY: ' ' }, {}, 'demo'],
    ['there is a key', { ANTHROPIC_API_KEY: 'dummy' }, {}],
    ['there is a profile', { ANTHROPIC_PROFILE: 'work' }, {}],
    ['there is a gateway', { ANTHROPIC_BASE_URL: 'http://127.0.0.1:1' }, {}],
    ["there is OpenAI's key", { OPENAI_API_KEY: 'dummy' }, {}],
    ['there is a folder of profiles', {}, { hasProfiles: true }],
    ['a provider is named', {}, { provider: 'anthropic' }],
    ['the host is not loopback', {}, { host: '0.0.0.0' }],
    ['a model is named', {}, { model: 'claude-haiku-5-5' }, 'claude-haiku-5-5'],
  ])(
    'chooses the demo only with no sign of a provider: %s',
    async ([, variables, { hasProfiles, ...given }, model]) => {
      const { dir } = await prepare();
      cleanEnvironment();
      for (const [name, value] of Object.entries({ XDG_CONFIG_HOME: dir, ...variables })) vi.stubEnv(name, value);
      if (hasProfiles) fs.mkdirSync(path.join(dir, 'anthropic'));
      expect(withDemoIfUnconfigured(given).model).toBe(model);
    },
  );

  test('with no key says that it is a demo, and prints no token but curl lines that work as they stand', async () => {
    const app = await prepare();
    const dataDir = path.join(app.dir, "it's a $folder");
    const unset = { ANTHROPIC_API_KEY: undefined, ANTHROPIC_BASE_URL: undefined, MIDTURN_TOKEN: undefined };
    await app.spawn({ ...unset, MIDTURN_DATA_DIR: dataDir, MIDTURN_DEMO_SECONDS: '1' });
    const [lines] = await app.logged(/ {2}AUTH=.*\/steer.*?\n/s);
    expect(app.log).toContain('DEMO MODEL');
    // The test has no need of the pause that lets a person see the command start.
    const { stdout } = await run(app, 'sh', ['-c', `sleep() { wait; }\n${lines}`]);
    expect(stdout).toMatch(/event: tool\.output.*event: turn\.ended.*"id":"steer_.*Look at the linker first/s);
    expect(app.log).not.toContain(fs.readFileSync(path.join(dataDir, 'token'), 'utf8').trim());
  });

  test('shows the token on a terminal, in a link that a browser can open', () => {
    const server = { url: 'http://0.0.0.0:8787', token: 'a&b', model: 'claude-opus-5-6' };
    expect(welcome(server, {}, true)).toContain('http://localhost:8787/#token=a%26b');
    expect(welcome(server, {}, false)).not.toMatch(/a&b|a%26b|DEMO/);
  });

  test('on SIGTERM lets a turn finish and exits with 0, having logged JSON with no words or secrets', async () => {
    const app = await startProcess({ MIDTURN_LOG_LEVEL: 'debug' });
    let logged = '';
    app.child.stderr.on('data', (text) => {
      logged += text;
    });
    const session = await app.session();
    const words = canary();
    const rest = gate();
    app.model.script({ status: 529, message: words }, { text: [words, rest] });
    const turn = session.run(words, { context: words });
    await app.model.request(2);
    const exited = app.stop('SIGTERM');
    await app.logged(/shutting down/);
    await session.note(words);
    rest.open();
    expect([(await turn).status, await exited]).toEqual(['completed', 0]);

    const lines = logged.trim().split('\n');
    expect(lines.map((line) => JSON.parse(line).msg)).toEqual(
      expect.arrayContaining(['request', 'retrying the model', 'turn ended']),
    );
    for (const secret of [words, app.token, app.apiKey]) expect(app.log).not.toContain(secret);
    expect(fs.readdirSync(app.dataDir)).not.toContain('midturn.db-wal');
  });

  test('on a second Ctrl-C interrupts the turn, and still exits cleanly', async () => {
    const app = await startProcess({ MIDTURN_SHUTDOWN_GRACE_MS: '600000' });
    const session = await app.session();
    const stream = await session.events();
    await session.busy();
    // Presses that come close together count as one.
    const pressing = setInterval(() => app.log.includes('interrupting') || app.child.kill('SIGINT'), 200);
    await app.logged(/interrupting running turns/).finally(() => clearInterval(pressing));
    expect((await stream.next('turn.ended')).turn).toMatchObject({ status: 'interrupted', reason: 'shutdown' });
    expect([await stream.ended, await app.exited]).toEqual(['closed', 0]);
  });
});
