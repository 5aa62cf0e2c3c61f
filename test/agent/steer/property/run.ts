// What the property tests share. `npm run test:long` plays more sequences, and PROPERTY_RUNS=10000 PROPERTY_SEED=7 others.
import assert from 'node:assert/strict';
import fc from 'fast-check';
import { onTestFinished } from 'vitest';

export const numRuns = Number(process.env.PROPERTY_RUNS || 20);
const seed = Number(process.env.PROPERTY_SEED || 1);

/** Every sequence searches the whole database, so it is replaced before it grows large. */
const SEQUENCES_PER_RIG = 10;

function check(invariants: object, played): void {
  for (const [title, invariant] of Object.entries(invariants)) {
    try {
      invariant(played);
    } catch (cause) {
      throw new Error(`It does not hold that ${title}`, { cause });
    }
  }
}

/** Plays random sequences, checks the invariants after each, and counts the states that they came to. */
export async function playSequences({ sequences, Rig, play, invariants, statesOf, shrink = true }) {
  const reached: Record<string, number> = {};
  let rig: { app } | undefined;
  let uses = 0;
  onTestFinished(() => rig?.app.dispose());

  const property = fc.asyncProperty(sequences, async (sequence) => {
    if (uses === 0) {
      await rig?.app.dispose();
      rig = await Rig.start();
    }
    // A sequence that fails may leave work running, so the next one then gets a new rig.
    const usesIfSound = (uses + 1) % SEQUENCES_PER_RIG;
    uses = 0;
    const played = await play(rig, sequence);
    assert.deepEqual(rig.app.model.refusals, []);
    check(invariants, played);
    for (const state of statesOf(played)) reached[state] = (reached[state] ?? 0) + 1;
    uses = usesIfSound;
  });
  await fc.assert(property, { numRuns, seed, endOnFailure: !shrink });
  if (process.env.PROPERTY_RUNS) console.info(`${numRuns} sequences from seed ${seed} reached`, reached);
  return reached;
}
