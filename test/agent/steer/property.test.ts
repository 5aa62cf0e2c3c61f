// Random sequences of turns, steers, edits, pauses, interrupts, provider faults and restarts, against the real server.
// `npm run test:long` plays more of them, and PROPERTY_RUNS=10000 PROPERTY_SEED=7 before it plays others.
import assert from 'node:assert/strict';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { INVARIANTS } from './property/invariants.ts';
import { Play } from './property/play.ts';
import { Rig } from './property/rig.ts';
import { SEQUENCES } from './property/sequences.ts';

const numRuns = Number(process.env.PROPERTY_RUNS || 20);
const seed = Number(process.env.PROPERTY_SEED || 1);

/** Every sequence searches the whole database, so it is replaced before it grows large. */
const SEQUENCES_PER_RIG = 10;

/** From this many sequences on, a run is long. */
const LONG_RUN = 100;

/** A long run that never came to one of these would prove too little. */
const MUST_REACH = [
  ...['marker', 'message', 'promoted', 'retracted', 'interrupted', 'turn_ended'].map((fate) => `steer ${fate}`),
  ...['answered', 'stopped', 'max_steps', 'user', 'model_error', 'server_restart', 'shutdown'].map(
    (end) => `turn ${end}`,
  ),
  ...['steer.edited', 'turn.paused', 'tool.waiting', 'model.retrying', 'history.compacted'],
];

function check(played): void {
  for (const [title, invariant] of Object.entries(INVARIANTS)) {
    try {
      invariant(played);
    } catch (cause) {
      throw new Error(`It does not hold that ${title}`, { cause });
    }
  }
}

const statesOf = ({ ledger, receipts, turns }): string[] => [
  ...receipts.map(({ via, reason, status }) => `steer ${via ?? reason ?? status}`),
  ...turns.map(({ reason }) => `turn ${reason}`),
  ...ledger.events.map(({ type }) => type),
  ...ledger.exchanges.map(() => 'model call'),
];

test('steering keeps its promises through any sequence of events', { timeout: 0 }, async () => {
  const reached: Record<string, number> = {};
  let rig: Rig | undefined;
  let uses = 0;
  onTestFinished(() => rig?.app.dispose());

  const property = fc.asyncProperty(SEQUENCES, async (sequence) => {
    if (uses === 0) {
      await rig?.app.dispose();
      rig = await Rig.start();
    }
    // A sequence that fails may leave work running, so the next one then gets a new rig.
    const usesIfSound = (uses + 1) % SEQUENCES_PER_RIG;
    uses = 0;
    const play = new Play(rig);
    const played = { ledger: play.ledger, ...(await play.run(sequence)) };
    assert.deepEqual(rig.app.model.refusals, []);
    check(played);
    for (const state of statesOf(played)) reached[state] = (reached[state] ?? 0) + 1;
    uses = usesIfSound;
  });
  await fc.assert(property, { numRuns, seed });

  if (numRuns < LONG_RUN) return;
  console.info(`${numRuns} sequences from seed ${seed} reached`, reached);
  expect(MUST_REACH.filter((state) => !reached[state])).toEqual([]);
});
