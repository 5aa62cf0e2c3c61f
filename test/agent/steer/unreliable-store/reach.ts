// Which states a played sequence came to. An invariant about a state that no sequence reaches proves nothing.
import { callsOf } from './job-invariants.ts';
import { isSummary, noticesIn, toolReportsIn } from './request-invariants.ts';

export const MUST_REACH = [
  ...['turn storage_failed', 'turn answered', 'steer marker', 'steer promoted', '503 steer', 'tool run'],
  ...['job work ok', 'job work killed', 'notice'],
];

export const LONG_RUN_MUST_REACH = [
  ...['turn', 'pause', 'interrupt', 'change'].map((does) => `503 ${does}`),
  ...['steer message', 'steer retracted', 'steer interrupted', 'turn stopped', 'turn user'],
  ...['steer.edited', 'turn.resumed', 'message.discarded', 'model.retrying', 'history.compacted'],
  ...['turn shutdown', 'turn server_restart', 'turn.recovered', '409 killJob'],
  ...['work lost', 'scan ok', 'scan killed', 'bash ok', 'bash killed'].map((fate) => `job ${fate}`),
  ...['read', 'wait', 'kill', 'told of an end', 'wrong id'].map((use) => `job tool ${use}`),
  ...['job ended after its turn', 'notice after a reply', 'summary lists jobs', 'skipped call run'],
];

/** A failed commit of any one of these is too rare to count on, so they are counted together. */
const CHANGES = ['edit', 'hurry', 'retract', 'killJob'];

function statesOfJobs({ play, jobs, messages, replay }): string[] {
  const steps = play.requests.filter((request) => !isSummary(request));
  const calls = callsOf(messages).filter(({ name }) => name === 'job');
  const cases = {
    'skipped call run': replay.filter(
      ({ type, call_id, input }) => type === 'tool.started' && input.kind && input.id !== call_id,
    ),
    'skipped call moved': jobs.filter(({ call_id, input }) => input.kind && input.id !== call_id),
    'job tool told of an end': toolReportsIn(messages),
    'job ended after its turn': replay.filter(({ type, turn_id }) => type === 'job.ended' && !turn_id),
    notice: steps.filter(({ last }) => noticesIn(last).length > 0),
    'notice after a reply': steps.filter(({ last }) => noticesIn([last[0]]).length > 0 && last[0].type === 'text'),
    'summary lists jobs': steps.filter(({ raw }) => raw.includes('Running jobs: job_')),
  };
  return [
    ...jobs.map(({ name, status }) => `job ${name} ${status}`),
    ...calls.map(({ input }) => `job tool ${input.id === play.foreignJobId ? 'wrong id' : input.action}`),
    ...Object.entries(cases).flatMap(([state, found]) => found.map(() => state)),
  ];
}

export function statesOf(played): string[] {
  const { play, receipts, turns, replay } = played;
  return [
    ...receipts.map(({ via, reason, status }) => `steer ${via ?? reason ?? status}`),
    ...turns.map(({ reason, error }) => `turn ${error?.code ?? reason}`),
    ...replay.map(({ type }) => type),
    ...play.refused.map(({ status, does }) => `${status} ${does}`),
    ...play.refused.filter(({ does }) => CHANGES.includes(does)).map(({ status }) => `${status} change`),
    ...play.runs.map(() => 'tool run'),
    ...statesOfJobs(played),
  ];
}
