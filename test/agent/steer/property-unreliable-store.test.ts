// Random commands against the real server, over a store that delays reads and commits, and fails commits, at random.
// It scales like property.test.ts. A seed fixes the commands and the store's dice, but not the timing of sockets, so a
// failure may take a few runs to come again.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { databaseOf } from '../../db/connect.ts';
import { INVARIANTS } from './unreliable-store/invariants.ts';
import { Play, Rig, wordsIn } from './unreliable-store/play.ts';
import { SEQUENCES } from './unreliable-store/sequences.ts';

const numRuns = Number(process.env.PROPERTY_RUNS || 20);
const seed = Number(process.env.PROPERTY_SEED || 1);

/** Every sequence searches the whole database, so it is replaced before it grows large. */
const SEQUENCES_PER_RIG = 10;

/** From this many sequences on, a run is long. */
const LONG_RUN = 200;

/** A run that never came to one of these would prove too little. */
const MUST_REACH = ['turn storage_failed', 'turn answered', 'steer marker', 'steer promoted', '503 steer', 'tool run'];
const LONG_RUN_MUST_REACH = [
  ...['turn', 'edit', 'retract', 'pause', 'interrupt', 'approval'].map((does) => `503 ${does}`),
  ...['steer message', 'steer retracted', 'steer interrupted', 'turn stopped', 'turn user'],
  ...['steer.edited', 'turn.resumed', 'message.discarded', 'model.retrying', 'history.compacted'],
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

const wordsOnDisk = (app) =>
  new Set(['', '-wal'].flatMap((end) => wordsIn(fs.readFileSync(databaseOf(app) + end, 'latin1'))));

const statesOf = ({ play, receipts, turns, replay }): string[] => [
  ...receipts.map(({ via, reason, status }) => `steer ${via ?? reason ?? status}`),
  ...turns.map(({ reason, error }) => `turn ${error?.code ?? reason}`),
  ...replay.map(({ type }) => type),
  ...play.refused.map(({ status, does }) => `${status} ${does}`),
  ...play.runs.map(() => 'tool run'),
];

test('steering keeps its promises while the store is slow and commits fail', { timeout: 0 }, async () => {
  const reached: Record<string, number> = {};
  let rig: Rig | undefined;
  let uses = 0;
  onTestFinished(() => rig?.app.dispose());

  const property = fc.asyncProperty(SEQUENCES, async (sequence) => {
    if (uses === 0) {
      await rig?.app.dispose();
      rig = await Rig.start();
    }
    const play = new Play(rig);
    const played = { play, ...(await play.run(sequence)), onDisk: wordsOnDisk(rig.app) };
    assert.deepEqual(rig.app.model.refusals, []);
    check(played);
    for (const state of statesOf(played)) reached[state] = (reached[state] ?? 0) + 1;
    uses = (uses + 1) % SEQUENCES_PER_RIG;
  });
  // A shorter sequence gives each commit other dice, so shrinking would lose the failure more often than explain it.
  await fc.assert(property, { numRuns, seed, endOnFailure: true });

  const isLong = numRuns >= LONG_RUN;
  if (isLong) console.info(`${numRuns} sequences from seed ${seed} reached`, reached);
  expect([...MUST_REACH, ...(isLong ? LONG_RUN_MUST_REACH : [])].filter((state) => !reached[state])).toEqual([]);
});
