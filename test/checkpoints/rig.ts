// A checkpoint worker in this process, which is quicker than starting a real one.
//
//   const { session, sh } = setUp('echo old > a');    // a workdir, as a user's commands leave it
//   await session.step('echo new > a');               // a call, between two captures
//   expect(await session.changes()).toEqual(['modified a']);
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { onTestFinished, vi } from 'vitest';
import { handlersFor } from '../../src/checkpoints/worker/handlers.ts';
import { Workdirs } from '../../src/checkpoints/worker/workdirs.ts';
import { WorkerProcess } from '../../src/checkpoints/worker-process.ts';
import { gate } from '../support/gate.ts';
import { prepare } from '../support/harness.ts';
import { bash, canary } from '../support/tools.ts';

const LIMITS = {
  maxCheckpointFileBytes: 2 ** 24,
  maxCheckpointFiles: 1e5,
  maxCheckpointBytes: 2 ** 30,
  minFreeBytes: 0,
};

export function shell(cwd: string, script: string, input?: Uint8Array): string {
  const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: '1' };
  return execFileSync('bash', ['--norc', '-ec', `umask 022; ${script}`], { cwd, env, input, stdio: 'pipe' }).toString();
}

/** Each path's type, mode and content. */
export function snapshot(root: string, folder = ''): Record<string, string> {
  const entries = fs.readdirSync(path.join(root, folder)).flatMap((name) => {
    const [file, at] = [path.join(folder, name), path.join(root, folder, name)];
    const stats = fs.lstatSync(at);
    const mode = (stats.mode & 0o777).toString(8);
    if (stats.isDirectory()) return [[file, `folder ${mode}`], ...Object.entries(snapshot(root, file))];
    return [
      [file, stats.isSymbolicLink() ? `link ${fs.readlinkSync(at)}` : `${mode} ${fs.readFileSync(at, 'latin1')}`],
    ];
  });
  return Object.fromEntries(entries);
}

/** A `?` marks a change that is uncertain. */
export const linesOf = ({ data, not_covered }): string[] => [
  ...data.map(({ change, path, uncertain }) => `${change}${uncertain ? '?' : ''} ${path}`),
  ...not_covered.map(({ reason, path }) => `${reason} ${path}`),
];

export const outcome = (restored: string[], conflicts: string[] = [], not_covered: object[] = []) => ({
  restored,
  conflicts,
  not_covered,
});

function openWorker(root: string, more = {}) {
  const settings = { ...LIMITS, root, isShared: false, ...more };
  const workdirs = new Workdirs(settings);
  return { ...handlersFor(workdirs, settings), settings, close: () => workdirs.closeAll() };
}

export function setUp(script = '', settings = {}) {
  const dir = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'midturn-checkpoints-')));
  const [workdir, root] = [path.join(dir, 'work'), path.join(dir, 'checkpoints')];
  fs.mkdirSync(workdir);
  const worker = openWorker(root, settings);
  const sh = (commands: string) => shell(workdir, commands);
  onTestFinished(() => {
    worker.close();
    if (process.geteuid() !== 0) shell(dir, 'chmod -R u+rwx .');
    fs.rmSync(dir, { recursive: true });
  });
  if (script) sh(script);
  const newSession = (where = workdir) => new Session(worker, where);
  return { dir, workdir, root, worker, sh, newSession, session: newSession(), files: () => snapshot(workdir) };
}

/** Asks a worker what a session of the server would. Its turns are `t1`, `t2` and so on. */
class Session {
  #at = { turn: 't1', step: 0, position: 1 };
  readonly #prompts = new Map([['t1', 1]]);

  constructor(worker, workdir: string) {
    this.worker = worker;
    this.target = { session: canary('ses_'), workdir, isManaged: false };
  }

  nextTurn(): void {
    this.#at = { turn: `t${this.#prompts.size + 1}`, step: 0, position: this.#at.position + 2 };
    this.#prompts.set(this.#at.turn, this.#at.position);
  }

  /** Begins the call of a new step, and returns the function that ends it. */
  async begin({ isDetached = false } = {}) {
    const { turn, step, position } = this.#at;
    const [call, at] = [canary('call'), { turn, step: step + 1, position: position + 2 }];
    this.#at = at;
    await this.worker.begin(this.target, call, at, isDetached);
    return () => this.worker.end(this.target, call, at);
  }

  async step(act: string | (() => unknown)) {
    const end = await this.begin();
    await (typeof act === 'string' ? shell(this.target.workdir, act) : act());
    await end();
    return this.#at;
  }

  scope = ({ turn, ...more } = {}) => ({ after: this.#prompts.get(turn) ?? 0, turn, ...more });
  page = (scope?) => this.worker.changes(this.target, this.scope(scope), { after: '', limit: 1000 });
  changes = async (scope?) => linesOf(await this.page(scope));
  diff = async (path?: string) => Buffer.from(await this.worker.diff(this.target, this.scope(), path));

  rewind = ({ paths, id = canary('rewind_'), ...scope } = {}) =>
    this.worker.rewind(this.target, { scope: this.scope({ turn: 't1', ...scope }), paths }, id);
  undo = (undo: string, id = canary('rewind_')) => this.worker.rewind(this.target, { undo }, id);
}

/** A server whose workers are in this process. A request waits for `gates[name]`, if a test has set that. */
export async function startWithWorker(options = {}) {
  const gates: Record<string, (() => unknown) | undefined> = {};
  const app = await prepare();
  const worker = openWorker(path.join(app.dataDir, 'checkpoints'));
  onTestFinished(worker.close);
  vi.spyOn(WorkerProcess.prototype, 'ask').mockImplementation(async (name, ...args) => {
    await gates[name]?.();
    return worker[name](...args);
  });
  await app.listen({ checkpoints: 'on', sandbox: 'off', ...options });
  /** Holds up the requests of one kind. */
  const hold = (name: string) => {
    const [asked, released] = [gate(), gate()];
    gates[name] = () => {
      asked.open();
      return released;
    };
    return { asked, release: released.open };
  };
  return { app, gates, hold, ...helpersOf(app, await app.session()) };
}

export function helpersOf(app, session) {
  return {
    session,
    sh: (script: string) => shell(session.workdir, script),
    changes: async (query = '') => linesOf(await session.get(`/changes${query}`)),
    rewind: (turn, more = {}) => session.ok('POST', '/rewinds', { turn_id: turn.id, ...more }, 201),
    /** Runs a turn with one command in each step. */
    turn(...commands: string[]) {
      app.model.script(...commands.map((command) => ({ tools: [bash(command)] })));
      return session.run();
    },
  };
}
