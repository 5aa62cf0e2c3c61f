// The real server over an unreliable store, wired so that the sequence being played gets each model call and tool run.
// Starting a server costs more than a sequence does, so one rig serves many, each in a session of its own.
import { httpTransport } from '../../../../src/providers/transport.ts';
import { App } from '../../../support/app.ts';
import { UnreliableStore } from '../../../support/store.ts';
import type { Play } from './play.ts';

export const MAX_JOBS = 2;

/** Low enough that one bulky tool result brings on a compaction. */
const CONTEXT_TOKENS = 3000;

/** The one that the server uses when it is given no `fetch`. */
const transport = httpTransport(300_000);

export class Rig {
  readonly store = new UnreliableStore();
  app: App;
  play: Play;
  /** A failed commit can undo the start of a turn, which then starts again with the same id. */
  #turn = { turnId: '', start: 0 };
  #calls = 0;

  static async start(): Promise<Rig> {
    const rig = new Rig();
    rig.app = await App.create();
    rig.app.model.fallback = (request) => {
      return rig.play.modelAsked(Object.assign(request, JSON.parse(request.headers['x-origin'])));
    };
    const run = (input, context) => rig.play.toolStarted(input, context);
    const pre_llm_call = ({ turn_id }) => {
      rig.#turn = { turnId: turn_id, start: rig.#turn.start + 1 };
    };
    await rig.app.listen({
      tools: ['work', 'risky'].map((name) => ({ name, input_schema: { type: 'object' }, run })),
      plugins: [{ name: 'watch', hooks: { pre_llm_call } }],
      anthropic: { apiKey: rig.app.apiKey, baseURL: rig.app.model.url, fetch: (url, init) => rig.#fetch(url, init) },
      sandbox: 'off',
      idleEvictMs: 5,
      maxJobs: MAX_JOBS,
      contextTokens: CONTEXT_TOKENS,
      wrapStore: rig.store.wrap,
    });
    return rig;
  }

  /** A cancelled request may reach the fake after its successor, so each says where and in what order it was made. */
  #fetch(url: string, init: RequestInit): Promise<Response> {
    const headers = new Headers(init.headers);
    headers.set('x-origin', JSON.stringify({ ...this.#turn, order: ++this.#calls }));
    return transport(url, { ...init, headers });
  }
}
