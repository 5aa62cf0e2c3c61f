// What must be true of the lives of jobs.
import assert from 'node:assert/strict';
import { textOf } from '../../support/prompt.ts';
import { MAX_JOBS } from '../rig.ts';
import { outputsIn } from '../words.ts';
import { callsOf, SETTLING } from './played.ts';

/** Each event, with the jobs that were running just before it, and whether a steer was due. A stop overrides a pause. */
function* withState(replay) {
  const [running, pending] = [new Map(), new Map()];
  let isPaused = false;
  for (const event of replay) {
    const steers = [...pending.values()];
    const isHeld = isPaused && !steers.some(({ intent }) => intent === 'stop');
    const isSteerDue = !isHeld && steers.some(({ max_wait_ms }) => max_wait_ms === 0);
    yield { event, running: [...running.values()], isSteerDue };
    const { type, job, steer, turn } = event;
    if (type === 'job.started') running.set(job.id, job);
    if (type === 'job.ended') running.delete(job.id);
    if (SETTLING.includes(type)) pending.delete(steer.id);
    else if (steer) pending.set(steer.id, steer);
    if (turn?.started_at) isPaused = turn.status === 'paused';
  }
}

export const JOB_INVARIANTS = {
  'every job starts once and ends once, and stays as it ended'({ jobs, replay }) {
    const events = replay.filter(({ job }) => job);
    assert.equal(events.length, 2 * jobs.length);
    for (const { output: _, ...job } of jobs) {
      assert.deepEqual(
        events.filter((event) => event.job.id === job.id).map((event) => [event.type, event.job]),
        [
          ['job.started', { ...job, status: 'running', ended_at: null }],
          ['job.ended', job],
        ],
      );
    }
  },

  'no moved call runs after its turn'({ replay }) {
    for (const { event, running } of withState(replay)) {
      if (event.type !== 'turn.ended') continue;
      assert.deepEqual(
        running.filter(({ turn_id, detached }) => turn_id === event.turn.id && !detached),
        [],
      );
    }
  },

  'no more jobs run at once than the limit'({ replay }) {
    for (const { running } of withState(replay)) assert.ok(running.length <= MAX_JOBS, `${running.length} ran`);
  },

  'a call is moved only for a steer that is due, which waits for none while a job may start'(played) {
    const { replay, turns, session } = played;
    // The calls of a turn's last step are not moved.
    const spent = turns.filter(({ steps }) => steps >= session.max_steps).map(({ id }) => id);
    const started = replay.filter(({ type, turn_id }) => type === 'tool.started' && !spent.includes(turn_id));
    const slow = started.filter(({ input }) => ['held', 'client'].includes(input.kind));
    for (const { event, running, isSteerDue } of withState(replay)) {
      if (event.outcome === 'background') assert.ok(isSteerDue, `${event.call_id} was moved`);
      if (event.outcome === 'ok' && slow.some(({ call_id }) => call_id === event.call_id))
        assert.ok(!isSteerDue || running.length === MAX_JOBS, `A steer waited for ${event.call_id}`);
    }
  },

  "a redirect kills its turn's running and moved calls"({ replay }) {
    const [open, doomed] = [new Set(), new Set()];
    for (const { event, running } of withState(replay)) {
      const { type, call_id, name, job, steer, outcome } = event;
      if (type === 'tool.started' && name !== 'job') open.add(call_id);
      if (type === 'tool.finished') open.delete(call_id);
      if (type === 'steer.pending' && steer.intent === 'redirect')
        for (const id of [...open, ...running.flatMap((each) => (each.detached ? [] : each.id))]) doomed.add(id);
      else if (type === 'tool.finished' && doomed.delete(call_id)) assert.equal(outcome, 'interrupted');
      else if (type === 'job.ended' && doomed.delete(job.id)) assert.equal(job.status, 'killed');
      else if (type === 'message.completed') assert.deepEqual([...doomed], []);
    }
  },

  'an interrupt kills a detached job if it says `kill_jobs`, and nothing else does unasked'({
    ledger,
    jobs,
    messages,
    replay,
  }) {
    const asked = callsOf(messages).flatMap(({ input }) => (input.action === 'kill' ? input.id : []));
    for (const { id } of jobs.filter(({ detached, status }) => detached && status === 'killed'))
      assert.ok(
        [...asked, ...ledger.deletedJobs].includes(id) || ledger.killedAllIn.length || ledger.restarts.length,
        `${id} was killed`,
      );
    for (const { event, running } of withState(replay))
      if (event.type === 'turn.ended' && ledger.killedAllIn.includes(event.turn.id)) assert.deepEqual(running, []);
  },

  'a job that ends well has all its output, and the model is given no part of it twice'({ ledger, jobs, messages }) {
    for (const { call_id, name, output } of jobs.filter(({ status }) => status === 'ok')) {
      const run = ledger.runs.find(({ callId }) => callId === call_id);
      if (run) assert.deepEqual(outputsIn(output), run.outputs);
      if (name === 'scan' || name === 'bash') assert.equal(outputsIn(output).length, 1, output);
    }
    const given = outputsIn(messages.map(({ content }) => textOf(content)).join());
    assert.deepEqual(given, [...new Set(given)]);
  },

  "the job tool does not know another session's job"({ foreignJobId, messages }) {
    const blocks = messages.flatMap(({ content }) => content);
    for (const { id } of callsOf(messages).filter(({ input }) => input.id === foreignJobId))
      assert.ok(blocks.find(({ tool_use_id }) => tool_use_id === id).is_error, `${id} was answered`);
  },
};
