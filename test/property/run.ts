// PROPERTY_RUNS is how many sequences to play from each seed. PROPERTY_SEED lists the seeds, and `fresh` stands for a random one.
// A seed fixes the actions and the store's dice but not the timing of sockets, so a failure may take a few runs to recur.
import assert from 'node:assert/strict';
import { randomInt } from 'node:crypto';
import fc from 'fast-check';
import { expect, onTestFinished } from 'vitest';
import type { App } from '../support/app.ts';

const USUAL_SEED = 1;
export const RUNS = Number(process.env.PROPERTY_RUNS || 40);
export const SEEDS = (process.env.PROPERTY_SEED || String(USUAL_SEED))
  .split(',')
  .map((seed) => (seed === 'fresh' ? randomInt(2, 2 ** 31) : Number(seed)));

/** Every sequence searches the whole database, so the rig is replaced before that grows large. */
const SEQUENCES_PER_RIG = 10;

/** After this long, the smallest failing sequence so far is reported. */
const SHRINK_MS = 30_000;

function check(invariants, played): void {
  for (const [title, invariant] of Object.entries(invariants)) {
    try {
      invariant(played);
    } catch (cause) {
      throw new Error(`It does not hold that ${title}`, { cause });
    }
  }
}

/** Plays `runs` sequences and checks every invariant. Those of the usual seed must come to all of `mustReach`. */
export async function playAll(seed: number, { sequences, runs, startRig, play, invariants, statesOf, mustReach }) {
  if (process.env.PROPERTY_SEED)
    console.info(
      `Seed ${seed}. To replay it: PROPERTY_SEED=${seed} PROPERTY_RUNS=${RUNS} npx vitest run test/property`,
    );
  const reached = new Set<string>();
  let rig: { app: App } | undefined;
  let usesLeft = 0;
  let shrinkUntil = Number.POSITIVE_INFINITY;
  onTestFinished(() => rig?.app.dispose());

  const property = fc.asyncProperty(sequences, async (sequence) => {
    // fast-check's own time limit would also cut a run that passes. It stops shrinking when no smaller sequence fails.
    if (Date.now() > shrinkUntil) return;
    if (usesLeft === 0) {
      await rig?.app.dispose();
      [rig, usesLeft] = [await startRig(), SEQUENCES_PER_RIG];
    }
    try {
      const played = await play(rig, sequence);
      assert.deepEqual(rig.app.model.refusals, []);
      check(invariants, played);
      for (const state of statesOf(played)) reached.add(state);
      usesLeft--;
    } catch (error) {
      // A sequence that fails may leave work running, so the next one gets a new rig.
      usesLeft = 0;
      shrinkUntil = Math.min(shrinkUntil, Date.now() + SHRINK_MS);
      throw error;
    }
  });
  await fc.assert(property, { numRuns: runs, seed });
  // Another seed may miss a rare state by chance, and that is no fault of the server.
  if (seed === USUAL_SEED) expect(mustReach.filter((state) => !reached.has(state))).toEqual([]);
}
