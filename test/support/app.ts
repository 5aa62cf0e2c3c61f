// The real server on a temporary data folder, talking to a `FakeModel`. It needs no test runner: tests get one from
// harness.ts, and anything else calls `App.create()`, then `listen()` or `spawn()`, and at last `dispose()`.
// So that nothing runs again unasked, a restart ends its turns unless a test sets `onRestart`, even to undefined.
import assert from 'node:assert/strict';
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import Sqlite from 'better-sqlite3';
import { Refusal } from '../../src/protocol/errors.ts';
import { Watch } from './gate.ts';
import { FakeModel } from './model.ts';
import { createDatabase, dropDatabase, dump, query, SHARED_POSTGRES } from './postgres.ts';
import { TestSession } from './session.ts';
import { EventStream } from './stream.ts';
import { canary, HeldTool } from './tools.ts';

/** The bundled `midturn` command: the one that bundle.ts made for this run, or else that of `npm run build`. */
export const CLI = process.env.TEST_CLI ?? fileURLToPath(new URL('../../dist/cli.js', import.meta.url));

export interface CallOptions {
  headers?: Record<string, string>;
  /** In place of the operator's. Null sends none. */
  token?: string | null;
  signal?: AbortSignal;
}

export function cleanEnvironment(): void {
  for (const name of Object.keys(process.env))
    if (/^(ANTHROPIC|MIDTURN|OPENAI)_|_proxy$/i.test(name)) delete process.env[name];
}

export class App {
  url = '';
  token = canary('operator-');
  readonly apiKey = canary('sk-test-');
  /** Scratch space, which holds `dataDir`. */
  readonly dir = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'midturn-test-')));
  readonly dataDir = path.join(this.dir, 'data');
  readonly model: FakeModel;
  /** A tool named `hold`, which every in-process server has. */
  readonly hold = new HeldTool();
  /** Of a child process: itself, its exit code to come, and what it has printed on both pipes in all its lives. */
  child?: ChildProcess;
  exited?: Promise<number | null>;
  log = '';
  /** A program and its arguments, to run the child's command through. */
  launcher: string[] = [];
  cli = CLI;
  /** Set when the tests run on PostgreSQL. */
  databaseUrl?: string;
  /** How requests reach the server. */
  send = (url: string, init: RequestInit): Promise<Response> => fetch(url, init);
  #isKilled = false;
  #options: Record<string, unknown> = {};
  #server?: { close(): Promise<void> };
  readonly #streams: EventStream[] = [];
  readonly #watch = new Watch();

  constructor(model: FakeModel) {
    this.model = model;
  }

  static async create(): Promise<App> {
    const app = new App(await FakeModel.start());
    app.databaseUrl = SHARED_POSTGRES && (await createDatabase(SHARED_POSTGRES));
    return app;
  }

  /** Starts the server in this process. The options of `createServer`, and `wrapStore`, are added to earlier starts'. */
  async listen(options = {}): Promise<this> {
    cleanEnvironment();
    const { createServer } = await import('../../src/index.ts');
    const { startServer } = await import('../../src/server.ts');
    const { tools = [], wrapStore, ...given } = Object.assign(this.#options, options);
    const { databaseUrl } = this;
    const wrap = databaseUrl ? (real) => this.#killable(wrapStore?.(real) ?? real) : wrapStore;
    const create = wrap ? (all) => startServer(all, { wrapStore: wrap }) : createServer;
    this.#isKilled = false;
    const server = await create({
      ...{ port: 0, dataDir: this.dataDir, token: this.token, logLevel: 'silent', retryBaseMs: 1, shutdownGraceMs: 0 },
      onRestart: 'interrupt',
      checkpoints: 'off',
      ...(databaseUrl && { databaseUrl, leaseMs: 3_600_000 }),
      anthropic: { apiKey: this.apiKey, baseURL: this.model.url },
      tools: [this.hold.tool, ...tools],
      ...given,
    });
    this.#server = server;
    this.url = server.url;
    return this;
  }

  /** Starts `midturn serve` as a child. Its variables are added to those of earlier starts; undefined unsets one. */
  async spawn(variables: Record<string, string | undefined> = {}): Promise<this> {
    const env = {
      ...{ PATH: process.env.PATH, HOME: this.dir, ANTHROPIC_API_KEY: this.apiKey, ANTHROPIC_BASE_URL: this.model.url },
      ...{ MIDTURN_PORT: '0', MIDTURN_DATA_DIR: this.dataDir, MIDTURN_TOKEN: this.token, MIDTURN_RETRY_BASE_MS: '1' },
      MIDTURN_ON_RESTART: 'interrupt',
      ...(this.databaseUrl && { MIDTURN_DATABASE_URL: this.databaseUrl }),
      ...Object.assign(this.#options, variables),
    };
    const from = this.log.length;
    const [program, ...values] = [...this.launcher, process.execPath, this.cli, 'serve'];
    const child = spawn(program, values, { cwd: this.dir, env, stdio: ['ignore', 'pipe', 'pipe'] });
    for (const pipe of [child.stdout, child.stderr]) {
      pipe.setEncoding('utf8').on('data', (text) => {
        this.log += text;
        this.#watch.changed();
      });
    }
    this.child = child;
    this.exited = once(child, 'close').then(([code]) => code);
    const ready = this.#watch.until('the server to listen', () => /listening on (\S+)\s/.exec(this.log.slice(from)));
    const found = await Promise.race([ready, this.exited]);
    if (!Array.isArray(found)) throw new Error(`The server exited with ${found}: ${this.log.slice(from)}`);
    this.url = found[1];
    return this;
  }

  /** Waits until the child has printed something. */
  logged(pattern: RegExp): Promise<RegExpExecArray> {
    return this.#watch.until(`${pattern} in the log`, () => pattern.exec(this.log) ?? undefined);
  }

  /** Shuts down gracefully: `close()` in this process, where the grace is 0 unless set, or a signal to a child. */
  async stop(signal: NodeJS.Signals = 'SIGTERM'): Promise<number | null | undefined> {
    const server = this.#server;
    this.#server = undefined;
    this.child?.kill(signal);
    await server?.close();
    return this.exited;
  }

  /** Stops with no warning: `kill -9` for a child. In this process, the database goes back to its bytes of this moment. */
  async kill(): Promise<void> {
    if (this.databaseUrl) return this.#killNode(this.databaseUrl);
    if (this.child) return void (await this.stop('SIGKILL'));
    const [database, wal, shm] = ['', '-wal', '-shm'].map((end) => path.join(this.dataDir, `midturn.db${end}`));
    // The write lock keeps the server's writer thread from changing one file while the other is read.
    const lock = new Sqlite(database).exec('begin immediate');
    const saved = [wal, database].filter(fs.existsSync).map((file) => [file, fs.readFileSync(file)] as const);
    lock.close();
    for (const stream of this.#streams) stream.freeze();
    await this.stop();
    for (const file of [wal, shm]) fs.rmSync(file, { force: true });
    for (const [file, bytes] of saved) fs.writeFileSync(file, bytes);
  }

  /** In this process, it commits nothing more. Its lease is ended for it, to save the wait. */
  async #killNode(databaseUrl: string): Promise<void> {
    this.#isKilled = true;
    if (!this.child) for (const stream of this.#streams) stream.freeze();
    await this.stop('SIGKILL');
    await query(databaseUrl, 'delete from midturn.nodes');
  }

  #killable(store) {
    const refuse = () => Promise.reject(new Refusal('unavailable', 'The test killed this server.'));
    const commit = (...values) => (this.#isKilled ? refuse() : store.commit(...values));
    const commitSlice = (changes) => (this.#isKilled ? refuse() : store.commitSlice(changes));
    return { read: store.read, commit, commitSlice, scrub: (deleted) => store.scrub(deleted) };
  }

  /** `stop()`, then a start on the same data. The port is new unless one is given. */
  async restart(more = {}): Promise<this> {
    await this.stop();
    return this.child ? this.spawn(more) : this.listen(more);
  }

  /** `kill()`, then a start on the same data. */
  async crash(more = {}): Promise<this> {
    await this.kill();
    return this.restart(more);
  }

  /** The value of one of the server's gauges, named without its `midturn_`. */
  async gauge(name: string): Promise<number> {
    const { text } = await this.call('GET', '/metrics');
    return Number(new RegExp(`^midturn_${name} (\\d+)$`, 'm').exec(text)[1]);
  }

  async dispose(): Promise<void> {
    try {
      await this.stop('SIGKILL');
    } finally {
      for (const stream of this.#streams) stream.close();
      this.model.close();
      // A killed server's checkpoint worker may still be writing. Only the asynchronous `rm` lists a folder again to retry.
      await fs.promises.rm(this.dir, { recursive: true, force: true, maxRetries: 10 });
      if (this.databaseUrl) await dropDatabase(this.databaseUrl);
    }
  }

  /** A string or bytes are sent as they are, and any other body as JSON. */
  fetch(method: string, route: string, body?: unknown, { headers, token = this.token, signal }: CallOptions = {}) {
    const asItIs = body === undefined || typeof body === 'string' || body instanceof Uint8Array;
    return this.send(this.url + route, {
      method,
      signal,
      body: asItIs ? body : JSON.stringify(body),
      headers: {
        ...(token && { authorization: `Bearer ${token}` }),
        ...(body !== undefined && { 'content-type': 'application/json' }),
        ...headers,
      },
    });
  }

  async call(method: string, route: string, body?: unknown, options?: CallOptions) {
    const response = await this.fetch(method, route, body, options);
    const { status, headers } = response;
    const text = await response.text();
    const isJson = text && /[/+]json/.test(headers.get('content-type'));
    return { status, headers, text, body: isJson ? JSON.parse(text) : undefined };
  }

  /** Gives the body, and fails on any other status. */
  async ok(method: string, route: string, body?: unknown, status = 200) {
    const answer = await this.call(method, route, body);
    assert.equal(answer.status, status, `${method} ${route} gave ${answer.status}: ${answer.text.slice(0, 500)}`);
    return answer.body;
  }

  /** The items on every page of a list. */
  async list(route: string, cursor = '') {
    const page = await this.ok('GET', `${route}?limit=1000${cursor && `&cursor=${encodeURIComponent(cursor)}`}`);
    return page.next_cursor ? [...page.data, ...(await this.list(route, page.next_cursor))] : page.data;
  }

  async stream(method: string, route: string, body?: unknown, options: CallOptions = {}): Promise<EventStream> {
    const abort = new AbortController();
    const headers = { accept: 'text/event-stream', ...options.headers };
    const response = await this.fetch(method, route, body, { ...options, headers, signal: abort.signal });
    if (response.status !== 200) assert.fail(`${method} ${route} gave ${response.status}: ${await response.text()}`);
    const stream = new EventStream(response, abort);
    this.#streams.push(stream);
    return stream;
  }

  async session(fields = {}): Promise<TestSession> {
    return this.wrap(await this.ok('POST', '/sessions', fields, 201));
  }

  /** The helpers for a session that was made in another way, such as a fork. */
  wrap(session): TestSession {
    return new TestSession(this, session);
  }

  /** Where a text is: in which files of the data folder (tools' folders aside), and whether in a child's log. */
  whereWritten(text: string): string[] {
    const below = (name: string) =>
      fs.statSync(path.join(this.dataDir, name), { throwIfNoEntry: false })?.isDirectory()
        ? fs.readdirSync(path.join(this.dataDir, name), { recursive: true }).map((inner) => `${name}/${inner}`)
        : name;
    // A private home has links to the machine's toolchains, which a recursive listing would follow.
    const files = fs
      .readdirSync(this.dataDir)
      .filter((name) => !/^(workspaces|homes)\b/.test(name))
      .flatMap(below);
    assert.ok(this.databaseUrl || files.includes('midturn.db'), 'There is no database to search');
    const holds = (file: string) =>
      fs.lstatSync(file, { throwIfNoEntry: false })?.isFile() && fs.readFileSync(file).includes(text);
    const found = files.filter((name) => holds(path.join(this.dataDir, name)));
    if (this.databaseUrl && dump(this.databaseUrl).includes(text)) found.push('the database');
    return this.log.includes(text) ? [...found, 'the log'] : found;
  }

  assertNotWritten(...texts: string[]): void {
    for (const text of texts) {
      const places = this.whereWritten(text);
      assert.ok(!places.length, `${JSON.stringify(text.slice(0, 100))} is in ${places.join(' and ')}`);
    }
  }
}
