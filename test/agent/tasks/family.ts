// A root with children, whose model is scripted by session, since their requests come in any order.
//
//   const family = await startFamily();
//   family.script('go', { tools: [task('A')] });      // each session is known by its first prompt
//   family.script('A', { text: 'found it' });         // with no reply left, a session answers "A is done"
//   await family.request('A', 1);
import type { App } from '../../support/app.ts';
import { gate, Watch } from '../../support/gate.ts';
import { start } from '../../support/harness.ts';
import type { ModelRequest, Script } from '../../support/model.ts';
import { markersOf, resultsOf, textOf } from '../../support/prompt.ts';
import type { TestSession } from '../../support/session.ts';

export const task = (prompt: string, more = {}) => ({ name: 'task', input: { prompt, ...more } });
export const ASK = { name: 'ask', input_schema: { type: 'object' } };

export const resultTexts = (request): string[] => resultsOf(request).map(({ content }) => textOf(content));
export const markerTexts = (request): string[] => markersOf(request).map(({ text }) => text);
export const endOf = ({ status, reason }) => `${status} ${reason}`;
export const statuses = (items) => items.map(({ status }) => status);

export class Family {
  readonly app: App;
  readonly root: TestSession;
  readonly #scripts = new Map<string, Script[]>();
  readonly #requests: [string, ModelRequest][] = [];
  readonly #watch = new Watch();

  constructor(app: App, root: TestSession) {
    this.app = app;
    this.root = root;
    app.model.fallback = (request) => {
      const name = request.messages[0].content[0].text;
      this.#requests.push([name, request]);
      this.#watch.changed();
      const reply = this.#scripts.get(name)?.shift() ?? { text: `${name} is done` };
      return typeof reply === 'function' ? reply(request) : reply;
    };
  }

  script(name: string, ...replies: Script[]): void {
    this.#scripts.set(name, [...(this.#scripts.get(name) ?? []), ...replies]);
  }

  requests = (name: string) => this.#requests.flatMap(([each, request]) => (each === name ? request : []));
  last = (name: string) => this.requests(name).at(-1);
  request = (name: string, number: number) =>
    this.#watch.until(`request ${number} of ${name}`, () => this.requests(name)[number - 1]);

  /** Children are numbered from 1, as they are made. */
  child = (number: number) => this.app.wrap({ id: `${this.root.id}.${number}`, workdir: this.root.workdir });
  turnOf = async (number: number) => (await this.child(number).list('/turns'))[0];

  /** Makes a session's next reply stop in mid-sentence, until the returned function is called. */
  holdReply(name: string): () => void {
    const rest = gate();
    this.script(name, { text: ['Half', rest] });
    return () => rest.open();
  }

  /** Starts a turn with a task for each name, and returns once each child is held in a call of `hold`. */
  async busy(names = ['A'], fields = {}) {
    const { hold } = this.app;
    const before = hold.runs.length;
    this.script('go', { tools: names.map((name) => task(name)) });
    for (const name of names) this.script(name, { tools: [hold.call({ name })] });
    const turn = await this.root.start('go', fields);
    await hold.started(before + names.length);
    const runs = names.map((name) => hold.runs.findLast(({ input }) => input.name === name));
    const finish = () => {
      for (const run of runs) run.finish();
      return this.root.ended(turn);
    };
    return { turn, runs, finish };
  }

  /** Starts a turn whose child "A" makes a call that waits, and returns once the root waits too. */
  async waiting(call = { name: 'ask', input: { why: 'because' } }, fields = {}) {
    this.script('go', { tools: [task('A')] });
    this.script('A', { tools: [call] });
    const turn = await this.root.run('go', fields);
    return { turn, call: turn.waiting_for[0] };
  }

  /** Moves the running tasks with a steer that no child gets, and returns their jobs once the root's model is asked. */
  async move() {
    const next = this.requests('go').length + 1;
    await this.root.note('meanwhile', { max_wait_ms: 0, relay: false, persist: true });
    await this.request('go', next);
    return this.root.list('/jobs');
  }

  answer = ({ call_id, for: wanted }, body = wanted === 'result' ? { text: 'answer' } : { approved: true }) =>
    this.root.ok('POST', `/tool_calls/${call_id}/${wanted}`, body);
}

export async function startFamily(fields = {}, options = {}): Promise<Family> {
  const app = await start({ sandbox: 'off', ...options });
  return new Family(app, await app.session({ client_tools: [ASK], ...fields }));
}
