// What forgetting costs. The real server runs the same conversation several ways against the tests' fake model,
// whose prompt cache is a simulation. Nothing is timed, so the figures are the same on any machine.
//
//   npx tsx bench/cache.ts
import assert from 'node:assert/strict';
import { App } from '../test/support/app.ts';

const TURNS = 20;
const CALLS = 8;
/** About 500 tokens. */
const RESULT = 'one line of output\n'.repeat(100);
/** About 250 tokens. */
const BACKGROUND = 'Some background. '.repeat(60);
/** As multiples of the price of an input token. */
const PRICES = { input_tokens: 1, cache_creation_input_tokens: 1.25, cache_read_input_tokens: 0.1 };

interface Way {
  /** Fields of a turn. */
  fields?(turn: number): object;
  /** The steer to send during a call, if any. */
  steer?(turn: number, call: number): object | false;
}

const WAYS: Record<string, Way> = {
  Neither: {},
  'A persisted steer in every turn': { steer: (_, call) => call === CALLS / 2 && { persist: true } },
  'A steer in one turn': { steer: (turn, call) => turn === TURNS / 2 && call === CALLS / 2 && {} },
  'A steer in every turn': { steer: (_, call) => call === CALLS / 2 && {} },
  'Context in one turn': { fields: (turn) => (turn === TURNS / 2 ? { context: BACKGROUND } : {}) },
  'Context in every turn': { fields: (turn) => ({ context: `${turn}. ${BACKGROUND}` }) },
  'The same ephemeral system prompt in every turn': { fields: () => ({ ephemeral_system_prompt: BACKGROUND }) },
  'A new ephemeral system prompt in every turn': {
    fields: (turn) => ({ ephemeral_system_prompt: `${turn}. ${BACKGROUND}` }),
  },
};

/** Gives the usage of one whole session, with a server and a cache of its own. */
async function converse({ fields, steer }: Way): Promise<Record<keyof typeof PRICES, number>> {
  const app = await App.create();
  try {
    await app.listen({ sandbox: 'off' });
    const session = await app.session({ tools: ['hold', 'read', 'write', 'edit', 'glob', 'grep'] });
    for (let turn = 1; turn <= TURNS; turn++) {
      for (let call = 1; call <= CALLS; call++) app.model.script({ text: 'Looking.', tools: [app.hold.call()] });
      const started = await session.start(`Do task ${turn}.`, fields?.(turn));
      for (let call = 1; call <= CALLS; call++) {
        const run = await app.hold.started((turn - 1) * CALLS + call);
        const settings = steer?.(turn, call);
        if (settings) await session.note('Use pnpm, not npm.', settings);
        run.finish(RESULT);
      }
      assert.equal((await session.wait(started)).status, 'completed');
    }
    assert.deepEqual(app.model.refusals, []);
    return (await session.get()).usage;
  } finally {
    await app.dispose();
  }
}

const printRow = (...cells: (string | number)[]) =>
  console.log(`| ${cells.map((cell) => cell.toLocaleString('en')).join(' | ')} |`);

console.log(`${TURNS} turns of ${CALLS} tool calls each, on a simulated cache\n`);
printRow('Additions', 'Tokens written', 'Tokens read', 'Input cost');
printRow('---', '--:', '--:', '--:');
let baseline: number | undefined;
for (const [name, way] of Object.entries(WAYS)) {
  const usage = await converse(way);
  const cost = Object.entries(PRICES).reduce((sum, [kind, price]) => sum + usage[kind] * price, 0);
  baseline ??= cost;
  printRow(name, usage.cache_creation_input_tokens, usage.cache_read_input_tokens, `${(cost / baseline).toFixed(2)}×`);
}
