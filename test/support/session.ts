// One session over HTTP, as `app.session()` gives it. It stays usable across restarts.
// `call` and `post` give the whole answer, whatever its status. The others insist on success, and give the body.
import fs from 'node:fs';
import path from 'node:path';
import type { App, CallOptions } from './app.ts';
import type { Call } from './reply.ts';
import { bash, canary } from './tools.ts';

/** A `max_wait_ms` that no test outlasts, so that a steer of any intent waits for a running call. */
export const LONG_WAIT = 3_600_000;

const idOf = (resource: string | { id: string }) => (typeof resource === 'string' ? resource : resource.id);

export class TestSession {
  readonly id: string;
  readonly path: string;
  readonly workdir: string;
  readonly #app: App;

  constructor(app: App, { id, workdir }) {
    this.#app = app;
    this.id = id;
    this.path = `/sessions/${id}`;
    this.workdir = workdir;
  }

  call = (method: string, route: string, body?: unknown, options?: CallOptions) =>
    this.#app.call(method, this.path + route, body, options);
  post = (route: string, body?: unknown, options?: CallOptions) => this.call('POST', route, body, options);
  ok = (method: string, route: string, body?: unknown, status = 200) =>
    this.#app.ok(method, this.path + route, body, status);
  get = (route = '') => this.ok('GET', route);
  /** Every page of `/messages`, `/turns` or `/steers`. */
  list = (route: string) => this.#app.list(this.path + route);
  /** Replays the session's events, then follows them. */
  events = (query = '', options?: CallOptions) =>
    this.#app.stream('GET', `${this.path}/events${query}`, undefined, options);

  /** Starts or queues a turn. */
  start = (text = 'go', more = {}) => this.ok('POST', '/turns', { text, ...more }, 202);
  /** Starts a turn, and waits until it has ended or is waiting. */
  run = (text = 'go', more = {}) => this.ok('POST', '/turns?wait=true', { text, ...more });
  /** Waits until a turn has ended or is waiting. */
  wait = (turn) => this.get(`/turns/${idOf(turn)}?wait=true`);
  /** Sends a steer with no options but those given. */
  steer = (text: string | undefined, more = {}) => this.ok('POST', '/steer', { text, ...more }, 202);
  /** Sends a note, which disturbs nothing, and so stays pending for as long as the test holds a tool or a reply. */
  note = (text: string | undefined, more = {}) => this.steer(text, { intent: 'note', ...more });
  /** Waits until a steer has settled. */
  settled = (steer) => this.get(`/steers/${idOf(steer)}?wait=true`);
  interrupt = (body = {}) => this.ok('POST', '/interrupt', body);
  pause = () => this.ok('POST', '/pause');
  resume = () => this.ok('POST', '/resume');

  has = (file: string) => fs.existsSync(path.join(this.workdir, file));
  write = (file: string, data: string | Uint8Array) => fs.writeFileSync(path.join(this.workdir, file), data);

  /** Waits for an event, past or future, on a stream of its own. */
  async event(type: string, which: number | ((event) => unknown) = 1) {
    const stream = await this.events();
    return stream.next(type, which).finally(stream.close);
  }

  /** Waits until a turn has ended, through any wait for an approval or a result. */
  async ended(turn) {
    return (await this.event('turn.ended', (event) => event.turn.id === idOf(turn))).turn;
  }

  /** Waits until every turn has ended, those that start meanwhile included, and gives them all. */
  async idle() {
    const turns = await this.list('/turns');
    const open = turns.findLast((turn) => !turn.ended_at);
    if (!open) return turns;
    await this.ended(open);
    return this.idle();
  }

  /**
   * Starts a turn whose first reply says "Working." and calls a tool, then `others`, and returns once that tool runs.
   * `release()` lets it return "held output". `finish()` does so too, and waits for the turn.
   */
  async busy({ others = [] as Call[], prompt = 'go', fields = {} } = {}) {
    const held = this.#app.child ? await this.#heldCommand() : this.#heldRun();
    this.#app.model.script({ text: 'Working.', tools: [held.call, ...others] });
    const turn = await this.start(prompt, fields);
    const run = await held.started();
    const release = () => run.finish();
    const finish = () => {
      release();
      return this.wait(turn);
    };
    return { turn, run, release, finish };
  }

  #heldRun() {
    const { hold } = this.#app;
    const number = hold.runs.length + 1;
    return { call: hold.call(), started: () => hold.started(number) };
  }

  /** A child process cannot be given `app.hold`, so there a real command waits for a file. */
  async #heldCommand() {
    const file = canary('release');
    const stream = await this.events('?after=now');
    const wait = `for i in $(seq 3000); do [ -e ${file} ] && break; sleep 0.02; done`;
    const started = async () => {
      await stream.next('tool.output').finally(stream.close);
      return { finish: () => this.write(file, '') };
    };
    return { call: bash(`echo holding; ${wait}; echo held output`), started };
  }
}
