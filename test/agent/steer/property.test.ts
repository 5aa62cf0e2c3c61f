// Random sequences of turns, steers, edits, pauses, interrupts, provider faults and restarts, against the real server.
import { expect, test } from 'vitest';
import { LABEL } from '../../support/prompt.ts';
import { INVARIANTS } from './property/invariants.ts';
import { Play } from './property/play.ts';
import { Rig } from './property/rig.ts';
import { numRuns, playSequences } from './property/run.ts';
import { SEQUENCES } from './property/sequences.ts';

/** From this many sequences on, a run is long. */
const LONG_RUN = 100;

/** A long run that never came to one of these would prove too little. */
const MUST_REACH = [
  ...['marker', 'message', 'promoted', 'retracted', 'interrupted', 'turn_ended'].map((fate) => `steer ${fate}`),
  ...['answered', 'stopped', 'max_steps', 'user', 'model_error', 'server_restart', 'shutdown'].map(
    (end) => `turn ${end}`,
  ),
  ...['steer.edited', 'turn.paused', 'tool.waiting', 'model.retrying', 'history.compacted', 'turn.recovered'],
  ...['turn max_tokens', 'turn refused', 'marker after a reply', 'skipped call run', 'skipped call refused'],
];

const timesPlanned = (ledger, call: string) =>
  ledger.of('message.completed').filter(({ message }) => message.content.some(({ input }) => input?.call === call))
    .length;

const statesOf = ({ ledger, receipts, turns }): string[] => [
  ...receipts.map(({ via, reason, status }) => `steer ${via ?? reason ?? status}`),
  ...turns.map(({ reason }) => `turn ${reason}`),
  ...ledger.events.map(({ type }) => type),
  ...ledger.exchanges.map(() => 'model call'),
  ...ledger.exchanges.filter(({ request }) => request?.last[0].text?.includes(LABEL)).map(() => 'marker after a reply'),
  ...ledger.runs.filter(({ call }) => timesPlanned(ledger, call) > 1).map(() => 'skipped call run'),
  ...ledger
    .of('tool.finished')
    .filter(({ name }) => name === 'run_skipped')
    .map(() => 'skipped call refused'),
];

async function play(rig, sequence) {
  const game = new Play(rig);
  return { ledger: game.ledger, ...(await game.run(sequence)) };
}

test('steering keeps its promises through any sequence of events', { timeout: 0 }, async () => {
  const reached = await playSequences({ sequences: SEQUENCES, Rig, play, invariants: INVARIANTS, statesOf });
  if (numRuns >= LONG_RUN) expect(MUST_REACH.filter((state) => !reached[state])).toEqual([]);
});
