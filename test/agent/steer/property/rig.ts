// The real server, wired so that the sequence being played hears of each turn, model call and tool run as it starts.
// Starting a server costs more than a sequence does, so one rig serves many, each in a session of its own.

import { httpTransport } from '../../../../src/providers/transport.ts';
import { storedText } from '../../../db/connect.ts';
import { App } from '../../../support/app.ts';
import type { Play } from './play.ts';

/** Low enough that one bulky tool result brings on a compaction. */
const CONTEXT_TOKENS = 3000;
export const BULKY = 'filler '.repeat(1500);

const WORD_OR_LABEL = /(?:steer|context|system)-\d+-\d+|OUT-OF-BAND/g;

/** The one that the server uses when it is given no `fetch`. */
const transport = httpTransport(300_000);

export class Rig {
  app: App;
  play: Play;

  static async start(): Promise<Rig> {
    const rig = new Rig();
    rig.app = await App.create();
    rig.app.model.fallback = (request) => rig.play.arrived(Number(request.headers['x-exchange']), request);
    const tool = (name: string) => ({
      name,
      input_schema: { type: 'object' },
      run: (input, { signal }) => rig.play.toolStarted(input, signal),
    });
    await rig.app.listen({
      contextTokens: CONTEXT_TOKENS,
      sandbox: 'off',
      tools: [tool('work'), tool('risky')],
      plugins: [{ name: 'watch', hooks: { pre_llm_call: ({ turn_id }) => rig.play.turnStarted(turn_id) } }],
      anthropic: { apiKey: rig.app.apiKey, baseURL: rig.app.model.url, fetch: (url, init) => rig.#fetch(url, init) },
    });
    return rig;
  }

  /** The words that are in any byte of the database or its log, quoted or not. */
  wordsOnDisk(): string[] {
    const found = storedText(this.app).match(WORD_OR_LABEL) ?? [];
    return [...new Set(found)].map((word) => `<${word}>`);
  }

  #fetch(url: string, init: RequestInit): Promise<Response> {
    const headers = new Headers(init.headers);
    if (init.method === 'POST') headers.set('x-exchange', String(this.play.modelCalled(init)));
    return transport(url, { ...init, headers });
  }
}
