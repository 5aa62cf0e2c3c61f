// Posts to a URL whenever a tool call waits for approval, so that someone's phone can ring.
//
//   APPROVAL_WEBHOOK_URL=http://127.0.0.1:9000/approvals MIDTURN_PLUGINS=./examples/approval-webhook.mjs npm start
//
// It posts once. If that fails, the call still waits, and shows in its turn's `waiting_for`.

const url = process.env.APPROVAL_WEBHOOK_URL ?? '';
// Thrown on import, this stops start-up, which is better than a notification that never comes.
if (!/^https?:/.test(url) || !URL.canParse(url)) throw new Error('set APPROVAL_WEBHOOK_URL to an http or https URL');

export default {
  name: 'approval-webhook',
  hooks: {
    async on_event({ event, signal }) {
      if (event.type !== 'tool.waiting' || event.for !== 'approval') return;
      // The call's input stays here, since it may hold secrets. Whoever may approve can read it from the turn.
      const { session_id, turn_id, call_id, name } = event;
      const approval_path = `/sessions/${session_id}/tool_calls/${encodeURIComponent(call_id)}/approval`;
      const response = await fetch(url, {
        method: 'POST',
        headers: { 'content-type': 'application/json' },
        body: JSON.stringify({ text: `${name} is waiting for approval`, session_id, turn_id, call_id, approval_path }),
        signal,
      });
      await response.body?.cancel();
      if (!response.ok) throw new Error(`The webhook answered ${response.status}`);
    },
  },
};
