// Random sequences of commands, jobs, provider faults, failed commits and restarts, against the real server.
import { test } from 'vitest';
import { CALL_INVARIANTS } from './invariants/calls.ts';
import { JOB_INVARIANTS } from './invariants/jobs.ts';
import { NOTICE_INVARIANTS } from './invariants/notices.ts';
import { REQUEST_INVARIANTS } from './invariants/requests.ts';
import { STEER_INVARIANTS } from './invariants/steers.ts';
import { TURN_INVARIANTS } from './invariants/turns.ts';
import { Play } from './play.ts';
import { mustReach, statesOf } from './reach.ts';
import { Rig } from './rig.ts';
import { playAll, RUNS, SEEDS } from './run.ts';
import { SEQUENCES } from './sequences.ts';

const INVARIANTS = {
  ...TURN_INVARIANTS,
  ...STEER_INVARIANTS,
  ...CALL_INVARIANTS,
  ...JOB_INVARIANTS,
  ...NOTICE_INVARIANTS,
  ...REQUEST_INVARIANTS,
};

test.for(SEEDS)('a session keeps its promises through the sequences of seed %i', { timeout: 0 }, (seed) =>
  playAll(seed, {
    sequences: SEQUENCES,
    runs: RUNS,
    startRig: Rig.start,
    play: (rig, sequence) => new Play(rig, sequence).run(),
    invariants: INVARIANTS,
    statesOf,
    mustReach: mustReach(RUNS),
  }),
);
