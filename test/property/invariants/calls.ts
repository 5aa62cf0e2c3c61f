// What must be true of tool calls.
import assert from 'node:assert/strict';
import { SETTLING } from './played.ts';

export const CALL_INVARIANTS = {
  'every tool_use has its result in the next message'({ messages }) {
    const blocks = (message, type) => message?.content.filter((block) => block.type === type) ?? [];
    for (const [i, message] of messages.entries()) {
      assert.deepEqual(
        blocks(messages[i + 1], 'tool_result').map(({ tool_use_id }) => tool_use_id),
        blocks(message, 'tool_use').map(({ id }) => id),
      );
    }
  },

  'no tool runs twice or before its start is committed, and none that ran is said to be skipped'({ ledger, replay }) {
    const ids = ledger.runs.map(({ callId }) => callId);
    assert.deepEqual(ids, [...new Set(ids)]);
    for (const { callId: id, wasCommitted } of ledger.runs) {
      assert.ok(wasCommitted, `${id} ran before its commit`);
      const finished = replay.filter(({ type, call_id }) => type === 'tool.finished' && call_id === id);
      assert.match(finished.map(({ outcome }) => outcome).join(), /^(ok|interrupted|background)$/);
    }
  },

  'no call starts under a pause, or under a steer that holds it back'({ ledger }) {
    const holders = new Set();
    for (const { type, turn, steer, call_id } of ledger.events) {
      if (type === 'turn.paused') holders.add(turn.id);
      if (type === 'turn.resumed' || type === 'turn.ended') holders.delete(turn.id);
      if (type === 'steer.pending' && steer.intent !== 'note') holders.add(steer.id);
      if (SETTLING.includes(type)) holders.delete(steer.id);
      if (type === 'tool.started') assert.deepEqual([...holders], [], `The call ${call_id} started`);
    }
  },

  'a call that is run again was skipped in the same turn, and keeps its name'({ ledger }) {
    const first = new Map();
    for (const { message } of ledger.of('message.completed')) {
      for (const { id, name, input } of message.content.filter(({ input }) => input?.call)) {
        const earlier = first.get(input.call);
        first.set(input.call, { id, name, turn_id: message.turn_id });
        if (!earlier) continue;
        const { outcome } = ledger.of('tool.finished').find(({ call_id }) => call_id === earlier.id);
        assert.deepEqual([outcome, earlier.name, earlier.turn_id], ['skipped', name, message.turn_id]);
      }
    }
    assert.ok(ledger.of('tool.started').every(({ name }) => name !== 'run_skipped'));
  },

  "a killed tool's signal is aborted before anyone is told that it was killed"({ ledger }) {
    for (const { callId: id, abortedAt } of ledger.runs) {
      const told = ledger.events.findIndex(({ job, call_id, outcome }) =>
        job
          ? job.call_id === id && ['killed', 'lost'].includes(job.status)
          : call_id === id && outcome === 'interrupted',
      );
      assert.ok(told < 0 || abortedAt <= told, `${id} went on`);
    }
  },
};
