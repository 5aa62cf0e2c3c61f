import { callsIn } from '../../src/client/calls.ts';
import type { Steer } from '../../src/client/client.ts';
import { isLost, WHY_DROPPED } from '../../src/client/steers.ts';
import { contentOf } from '../files/attachments.ts';
import { Rewound } from '../files/rewound.tsx';
import { useAction } from '../parts/action.ts';
import { duration } from '../parts/format.ts';
import { Alert, Links } from '../parts/forms.tsx';
import { INTENTS } from '../session/intents.ts';
import { useEntryOf } from '../session/outbox.ts';
import { useAccess } from '../shell/access.ts';
import { relaysOf } from './child.tsx';
import type { RowOf, RowProps } from './rows.ts';
import { Words } from './words.tsx';

function receiptOf({ status, step, reason, created_at, settled_at }: Steer): string {
  switch (status) {
    case 'pending':
      return 'Pending';
    case 'sending':
      return 'Sending';
    case 'delivered':
      if (reason) return `Lost: ${WHY_DROPPED[reason] ?? reason}, so the model no longer has it`;
      return `Delivered at step ${step}, after ${duration(created_at, settled_at ?? created_at)}`;
    case 'dropped':
      return `Not delivered: ${WHY_DROPPED[reason ?? 'turn_ended'] ?? reason}`;
    case 'retracted':
      return 'Retracted';
    case 'promoted':
      return 'Became a turn';
  }
}

export function SteerRow({ row, feed, onEdit, onReuse }: RowProps & { row: RowOf<'steer'> }) {
  const { client, can, isOperator } = useAccess();
  const { steer } = row;
  const { id, session_id, status } = steer;
  // This browser keeps the words that it sent, which the server may have lost.
  const entry = useEntryOf(steer);
  const content = row.content ?? (entry && contentOf(entry.text, entry.attachments));
  const action = useAction(status);
  const act = (request: () => Promise<unknown>) => () => action.run(request);
  const isKept = steer.persist && steer.content !== null && status !== 'retracted' && status !== 'dropped';
  const canChange = status === 'pending' && can('steer');
  const { transcript } = feed;
  const isPaused = transcript.turns.get(steer.turn_id ?? '')?.status === 'paused';
  // Only a running call can be moved out of a steer's way, and not an approval or a reply.
  const canHurry = canChange && steer.max_wait_ms !== 0 && !isPaused && callsIn(transcript, 'running').length > 0;
  const isUnread = ['dropped', 'retracted', 'promoted'].includes(status) || isLost(steer);
  const actions = {
    'Send now': canHurry && act(() => client.editSteer(session_id, id, { max_wait_ms: 0 })),
    Edit: canChange && (() => onEdit(steer)),
    Retract: canChange && act(() => client.retractSteer(session_id, id)),
    Reuse: isUnread && can('steer') && !!content && (() => onReuse(content, steer)),
  };
  const relays = relaysOf(steer);
  const canForget = status === 'delivered' && steer.via === 'marker' && isOperator;

  return (
    <div class="sign">
      <header>
        <b>{INTENTS[steer.intent]?.name ?? steer.intent}</b>
        <span role="status">
          {receiptOf(steer)}
          {relays && ` · ${relays}`}
          {steer.sender_id && ` · from ${steer.sender_id}`}
        </span>
        <Links actions={actions} />
      </header>
      {content ? <Words content={content} /> : <p class="unkept">Its words were not kept.</p>}
      {steer.rewind_id && can('files') && <Rewound feed={feed} rewindId={steer.rewind_id} />}
      {isKept && (
        <footer>
          <span>Kept for later turns</span>
          <Links actions={{ Forget: canForget && act(() => client.forgetSteer(session_id, id)) }} />
        </footer>
      )}
      <Alert text={action.error} />
    </div>
  );
}
