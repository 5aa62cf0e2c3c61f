// Random sequences of commands, jobs, provider faults, failed commits and restarts, against the real server.
// PROPERTY_RUNS is how many to play from each seed. PROPERTY_SEED lists the seeds, and `fresh` stands for a random one.
// A seed fixes the actions and the store's dice but not the timing of sockets, so a failure may take a few runs to recur.
import assert from 'node:assert/strict';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { CALL_INVARIANTS } from './invariants/calls.ts';
import { JOB_INVARIANTS } from './invariants/jobs.ts';
import { NOTICE_INVARIANTS } from './invariants/notices.ts';
import { REQUEST_INVARIANTS } from './invariants/requests.ts';
import { STEER_INVARIANTS } from './invariants/steers.ts';
import { TURN_INVARIANTS } from './invariants/turns.ts';
import { Play } from './play.ts';
import { mustReach, statesOf } from './reach.ts';
import { Rig } from './rig.ts';
import { RUNS, SEEDS, USUAL_SEED } from './seeds.ts';
import { SEQUENCES } from './sequences.ts';

const INVARIANTS = {
  ...TURN_INVARIANTS,
  ...STEER_INVARIANTS,
  ...CALL_INVARIANTS,
  ...JOB_INVARIANTS,
  ...NOTICE_INVARIANTS,
  ...REQUEST_INVARIANTS,
};

/** Every sequence searches the whole database, so the rig is replaced before that grows large. */
const SEQUENCES_PER_RIG = 10;

/** After this long, the smallest failing sequence so far is reported. */
const SHRINK_MS = 30_000;

/** Plays one sequence, checks every invariant, and returns the states that it came to. */
async function playAndCheck(rig: Rig, sequence): Promise<string[]> {
  const played = await new Play(rig, sequence).run();
  assert.deepEqual(rig.app.model.refusals, []);
  for (const [title, invariant] of Object.entries(INVARIANTS)) {
    try {
      invariant(played);
    } catch (cause) {
      throw new Error(`It does not hold that ${title}`, { cause });
    }
  }
  return statesOf(played);
}

test.for(SEEDS)('a session keeps its promises through the sequences of seed %i', { timeout: 0 }, async (seed) => {
  if (process.env.PROPERTY_SEED)
    console.info(
      `Seed ${seed}. To replay it: PROPERTY_SEED=${seed} PROPERTY_RUNS=${RUNS} npx vitest run test/property`,
    );
  const reached = new Set<string>();
  let rig: Rig | undefined;
  let usesLeft = 0;
  let shrinkUntil = Number.POSITIVE_INFINITY;
  onTestFinished(() => rig?.app.dispose());

  const property = fc.asyncProperty(SEQUENCES, async (sequence) => {
    // fast-check's own time limit would also cut a run that passes. It stops shrinking when no smaller sequence fails.
    if (Date.now() > shrinkUntil) return;
    if (usesLeft === 0) {
      await rig?.app.dispose();
      [rig, usesLeft] = [await Rig.start(), SEQUENCES_PER_RIG];
    }
    try {
      for (const state of await playAndCheck(rig, sequence)) reached.add(state);
      usesLeft--;
    } catch (error) {
      // A sequence that fails may leave work running, so the next one gets a new rig.
      usesLeft = 0;
      shrinkUntil = Math.min(shrinkUntil, Date.now() + SHRINK_MS);
      throw error;
    }
  });
  await fc.assert(property, { numRuns: RUNS, seed });
  // Another seed may miss a rare state by chance, and that is no fault of the server.
  if (seed === USUAL_SEED) expect(mustReach(RUNS).filter((state) => !reached.has(state))).toEqual([]);
});
