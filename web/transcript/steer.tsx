import type { Steer } from '../../src/client/client.ts';
import { WHY_DROPPED } from '../../src/client/steers.ts';
import { duration } from '../parts/format.ts';
import { Alert, useAction } from '../parts/forms.tsx';
import { INTENTS } from '../session/intents.ts';
import { useAccess } from '../shell/access.ts';
import type { LineProps } from './props.ts';
import type { RowOf } from './rows.ts';
import { Words } from './words.tsx';

function receiptOf({ status, step, reason, created_at, settled_at }: Steer): string {
  switch (status) {
    case 'pending':
      return 'Pending';
    case 'sending':
      return 'Sending';
    case 'delivered':
      return `Delivered at step ${step}, after ${duration(created_at, settled_at ?? created_at)}`;
    case 'dropped':
      return `Not delivered: ${WHY_DROPPED[reason ?? 'turn_ended'] ?? reason}`;
    case 'retracted':
      return 'Retracted';
    case 'promoted':
      return 'Became a turn';
  }
}

export function SteerStop({ row: { steer, content }, feed, onEdit, onReuse }: LineProps & { row: RowOf<'steer'> }) {
  const { client, can, isOperator } = useAccess();
  const action = useAction();
  const { id, session_id, status, text } = steer;
  const isKept = steer.persist && steer.content !== null && status !== 'retracted' && status !== 'dropped';

  const actions: Record<string, () => void> = {};
  if (status === 'pending' && can('steer')) {
    actions.Edit = () => onEdit(steer);
    actions.Retract = () => action.run(() => client.retractSteer(session_id, id));
  }
  if ((status === 'dropped' || status === 'retracted') && text && can('steer')) actions.Reuse = () => onReuse(text);
  const forget = async () => feed.showForgotten(await client.forgetSteer(session_id, id));

  return (
    <div class="sign">
      <header>
        <b>{INTENTS[steer.intent]?.name ?? steer.intent}</b>
        <span role="status">{receiptOf(steer)}</span>
        {Object.entries(actions).map(([name, act]) => (
          <button key={name} type="button" class="link" onClick={act}>
            {name}
          </button>
        ))}
      </header>
      {content ? <Words content={content} /> : <p class="unkept">Its words were not kept.</p>}
      {isKept && (
        <footer>
          <span>Kept for later turns</span>
          {status === 'delivered' && steer.via === 'marker' && isOperator && (
            <button type="button" class="link" onClick={() => action.run(forget)}>
              Forget
            </button>
          )}
        </footer>
      )}
      <Alert text={action.error} />
    </div>
  );
}
