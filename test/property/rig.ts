// The real server, wired so that the sequence being played hears of each turn, model call and tool run as it starts.
// Starting a server costs more than a sequence does, so one rig serves many, each in a session of its own.
import { httpTransport } from '../../src/providers/transport.ts';
import { App } from '../support/app.ts';
import { UnreliableStore } from '../support/store.ts';
import type { Play } from './play.ts';

export const MAX_JOBS = 2;

/** Low enough that one bulky tool result brings on a compaction. */
const CONTEXT_TOKENS = 3000;
export const BULKY = 'filler '.repeat(1500);

/** The transport that the server uses when it is given no `fetch`. */
const transport = httpTransport({ modelTimeoutMs: 300_000, maxReplyBytes: 2 ** 23 });

export class Rig {
  /** Prompt and reliable, until a sequence gives it dice. */
  readonly store = new UnreliableStore();
  app: App;
  play: Play;

  static async start(): Promise<Rig> {
    const rig = new Rig();
    rig.app = await App.create();
    rig.app.model.fallback = (request) => rig.play.requestArrived(Number(request.headers['x-model-call']), request);
    const run = (input, context) => rig.play.toolStarted(input, context);
    await rig.app.listen({
      tools: ['work', 'risky'].map((name) => ({ name, input_schema: { type: 'object' }, run })),
      plugins: [{ name: 'watch', hooks: { pre_llm_call: ({ turn_id }) => rig.play.turnStarted(turn_id) } }],
      anthropic: { apiKey: rig.app.apiKey, baseURL: rig.app.model.url, fetch: transport, middleware: [rig.#note] },
      sandbox: 'off',
      idleEvictMs: 5,
      maxJobs: MAX_JOBS,
      contextTokens: CONTEXT_TOKENS,
      wrapStore: rig.store.wrap,
    });
    return rig;
  }

  /**
   * A cancelled request may reach the fake after its successor or never, so each is noted as it is made. A reply that was cut
   * can end before it is closed, and then only the server's own signal shows that it was not taken.
   */
  readonly #note = (request, next, { options }) => {
    if (request.method !== 'POST') return next(request);
    const signal = AbortSignal.any([request.signal, options.signal]);
    request.headers.set('x-model-call', String(this.play.modelCalled({ body: request.body, signal })));
    return next(request);
  };
}
