// Random commands, jobs and restarts against the real server, over a store that delays reads and commits and fails some.
// A seed fixes the commands and the store's dice, but not the timing of sockets, so a failure may take a few runs to recur.
import { expect, test } from 'vitest';
import { storedText } from '../../db/connect.ts';
import { numRuns, playSequences } from './property/run.ts';
import { INVARIANTS } from './unreliable-store/invariants.ts';
import { JOB_INVARIANTS } from './unreliable-store/job-invariants.ts';
import { Play } from './unreliable-store/play.ts';
import { LONG_RUN_MUST_REACH, MUST_REACH, statesOf } from './unreliable-store/reach.ts';
import { REQUEST_INVARIANTS } from './unreliable-store/request-invariants.ts';
import { Rig } from './unreliable-store/rig.ts';
import { SEQUENCES } from './unreliable-store/sequences.ts';
import { wordsIn } from './unreliable-store/words.ts';

/** From this many sequences on, a run is long. */
const LONG_RUN = 200;

const wordsOnDisk = (app) => new Set(wordsIn(storedText(app)));

async function play(rig, sequence) {
  const game = new Play(rig);
  return { play: game, ...(await game.run(sequence)), onDisk: wordsOnDisk(rig.app) };
}

test('steering and jobs keep their promises while the store is slow and commits fail', { timeout: 0 }, async () => {
  const invariants = { ...INVARIANTS, ...JOB_INVARIANTS, ...REQUEST_INVARIANTS };
  // A shorter sequence gives each commit other dice, so shrinking would lose the failure more often than explain it.
  const reached = await playSequences({ sequences: SEQUENCES, Rig, play, invariants, statesOf, shrink: false });
  const wanted = [...MUST_REACH, ...(numRuns >= LONG_RUN ? LONG_RUN_MUST_REACH : [])];
  expect(wanted.filter((state) => !reached[state])).toEqual([]);
});
