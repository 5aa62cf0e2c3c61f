import type { Steer } from '../../src/client/client.ts';
import { isLost, WHY_DROPPED } from '../../src/client/steers.ts';
import { useAction } from '../parts/action.ts';
import { duration } from '../parts/format.ts';
import { Alert, Links } from '../parts/forms.tsx';
import { INTENTS } from '../session/intents.ts';
import { useAccess } from '../shell/access.ts';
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

export function SteerRow({ row: { steer, content }, feed, onEdit, onReuse }: RowProps & { row: RowOf<'steer'> }) {
  const { client, can, isOperator } = useAccess();
  const { id, session_id, status } = steer;
  const action = useAction(status);
  const act = (request: () => Promise<unknown>) => () => action.run(request);
  const isKept = steer.persist && steer.content !== null && status !== 'retracted' && status !== 'dropped';
  const canChange = status === 'pending' && can('steer');
  const isPaused = feed.transcript.turns.get(steer.turn_id ?? '')?.status === 'paused';
  const unread =
    (['dropped', 'retracted', 'promoted'].includes(status) || isLost(steer)) && can('steer') && steer.content;
  const actions = {
    'Send now':
      canChange &&
      steer.max_wait_ms !== 0 &&
      !isPaused &&
      act(() => client.editSteer(session_id, id, { max_wait_ms: 0 })),
    Edit: canChange && (() => onEdit(steer)),
    Retract: canChange && act(() => client.retractSteer(session_id, id)),
    Reuse: !!unread && (() => onReuse(unread)),
  };
  const canForget = status === 'delivered' && steer.via === 'marker' && isOperator;

  return (
    <div class="sign">
      <header>
        <b>{INTENTS[steer.intent]?.name ?? steer.intent}</b>
        <span role="status">
          {receiptOf(steer)}
          {steer.sender_id && ` · from ${steer.sender_id}`}
        </span>
        <Links actions={actions} />
      </header>
      {content ? <Words content={content} /> : <p class="unkept">Its words were not kept.</p>}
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
