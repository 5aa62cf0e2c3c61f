import type { Turn } from '../../src/client/client.ts';
import { useAction } from '../parts/action.ts';
import { Alert } from '../parts/forms.tsx';
import { Icon } from '../parts/icon.tsx';
import { useAccess } from '../shell/access.ts';

export function TurnControls({ turn }: { turn: Turn }) {
  const { client } = useAccess();
  const verb = turn.status === 'paused' ? 'resume' : 'pause';
  // Two actions, so that a pause that hangs does not hold an interrupt up.
  const actions = { pause: useAction(verb), interrupt: useAction() };
  const request = (name: typeof verb | 'interrupt') => () =>
    client[name](turn.session_id, { expected_turn_id: turn.id });
  return (
    <>
      <Alert text={actions.interrupt.error ?? actions.pause.error} />
      <div class="turn-controls">
        <button
          type="button"
          class="quiet"
          aria-busy={actions.pause.busy}
          onClick={() => actions.pause.run(request(verb))}
        >
          <Icon name={verb} />
          {verb === 'pause' ? 'Pause' : 'Resume'}
        </button>
        <button
          type="button"
          class="quiet danger"
          title="End the turn now: running tools are killed, and pending steers dropped"
          aria-busy={actions.interrupt.busy}
          onClick={() => actions.interrupt.run(request('interrupt'))}
        >
          <Icon name="interrupt" />
          Interrupt
        </button>
      </div>
    </>
  );
}
