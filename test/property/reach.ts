// Which states a played sequence came to. An invariant about a state that no sequence reaches proves nothing.
import { LABEL } from '../support/prompt.ts';
import { noticesIn, toolReportsIn } from './invariants/notices.ts';
import { callsOf } from './invariants/played.ts';

const QUICK_RUN_STATES = [
  ...['turn storage_failed', 'turn answered', 'steer marker', 'steer promoted', '503 steer', 'tool run'],
  ...['job work ok', 'job work killed', 'notice', 'predictable steer marker'],
];

/** Some invariants are checked only in predictable sequences, so these states must be reached in one. */
const PREDICTABLE_STATES = [
  ...['marker', 'message', 'promoted', 'retracted', 'interrupted', 'turn_ended'].map((fate) => `steer ${fate}`),
  ...['answered', 'stopped', 'max_steps', 'max_tokens', 'refused', 'user'].map((end) => `turn ${end}`),
  ...['model_error', 'server_restart', 'shutdown'].map((end) => `turn ${end}`),
  ...['steer.edited', 'turn.paused', 'tool.waiting', 'model.retrying', 'history.compacted', 'turn.recovered'],
  ...['marker after a reply', 'skipped call run', 'skipped call refused'],
];

const LONG_RUN_STATES = [
  ...PREDICTABLE_STATES.map((state) => `predictable ${state}`),
  ...['turn', 'pause', 'interrupt', 'change'].map((does) => `503 ${does}`),
  ...['steer message', 'steer retracted', 'steer interrupted', 'turn stopped', 'turn user'],
  ...['steer.edited', 'turn.resumed', 'message.discarded', 'model.retrying', 'history.compacted'],
  ...['turn shutdown', 'turn server_restart', 'turn.recovered', '409 killJob'],
  ...['work lost', 'scan ok', 'scan killed', 'bash ok', 'bash killed'].map((fate) => `job ${fate}`),
  ...['read', 'wait', 'kill', 'told of an end', 'wrong id'].map((use) => `job tool ${use}`),
  ...['job ended after its turn', 'notice after a reply', 'summary lists jobs', 'skipped call run'],
];

/** The states that so many sequences of the usual seed must come to. */
export const mustReach = (runs: number): string[] => [
  ...(runs >= 40 ? QUICK_RUN_STATES : []),
  ...(runs >= 400 ? LONG_RUN_STATES : []),
];

/** A failed commit of any one of these is too rare to count on, so they are counted together. */
const CHANGES = ['edit', 'retract', 'killJob'];

function rareStatesOf({ ledger, messages, replay }): string[] {
  const steps = ledger.received.filter(({ isSummary }) => !isSummary).map(({ request }) => request);
  const isRerun = ({ type, call_id, input }) => type === 'tool.started' && input.call && input.call !== call_id;
  const cases = {
    'tool run': ledger.runs.length > 0,
    'skipped call run': replay.some(isRerun),
    'skipped call refused': replay.some(({ type, name }) => type === 'tool.finished' && name === 'run_skipped'),
    'marker after a reply': steps.some(({ last }) => last[0].text?.includes(LABEL)),
    'job tool told of an end': toolReportsIn(messages).length > 0,
    'job ended after its turn': replay.some(({ type, turn_id }) => type === 'job.ended' && !turn_id),
    notice: steps.some(({ last }) => noticesIn(last).length > 0),
    'notice after a reply': steps.some(({ last }) => last[0].type === 'text' && noticesIn([last[0]]).length > 0),
    'summary lists jobs': steps.some(({ raw }) => raw.includes('Running jobs: job_')),
  };
  return Object.keys(cases).filter((state) => cases[state]);
}

export function statesOf(played): string[] {
  const { ledger, receipts, turns, jobs, messages, replay, foreignJobId, isPredictable } = played;
  const jobCalls = callsOf(messages).filter(({ name }) => name === 'job');
  const states = [
    ...receipts.map(({ via, reason, status }) => `steer ${via ?? reason ?? status}`),
    ...turns.map(({ reason, error }) => `turn ${reason === 'internal_error' ? error.code : reason}`),
    ...replay.map(({ type }) => type),
    ...ledger.refused.map(({ status, does }) => `${status} ${does}`),
    ...ledger.refused.filter(({ does }) => CHANGES.includes(does)).map(({ status }) => `${status} change`),
    ...jobs.map(({ name, status }) => `job ${name} ${status}`),
    ...jobCalls.map(({ input }) => `job tool ${input.id === foreignJobId ? 'wrong id' : input.action}`),
    ...rareStatesOf(played),
  ];
  return isPredictable ? states.map((state) => `predictable ${state}`) : states;
}
