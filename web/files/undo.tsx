import { useMemo, useState } from 'preact/hooks';
import { activeTurn } from '../../src/client/client.ts';
import { newIdempotencyKey } from '../../src/client/http.ts';
import { isBlank } from '../../src/protocol/text.ts';
import { useAction } from '../parts/action.ts';
import { Dialog } from '../parts/dialog.tsx';
import { Alert, submitting } from '../parts/forms.tsx';
import { useReading } from '../parts/reading.ts';
import type { SessionFeed } from '../session/feed.ts';
import { addToOutbox } from '../session/outbox.ts';
import { useAccess } from '../shell/access.ts';
import { NotCoveredPaths, Paths } from './paths.tsx';

/** A turn, or one of its steps. */
export interface Point {
  turn_id: string;
  step?: number;
}

/** A steer needs words. The model is told the paths apart from these. */
const PLAIN_UNDO = 'I undid those changes. Do not make them again.';

const MODES = {
  steer: {
    effect: 'Running calls are stopped, and what they have changed goes back too. The agent then reads your message.',
    placeholder: PLAIN_UNDO,
  },
  rewind: {
    effect: 'Later steps and turns go back too. The conversation stays, and the agent is told. You can undo this.',
    placeholder: 'Optional. It starts a new turn.',
  },
  wait: { effect: 'A turn is running, so this has to wait until it has ended.', placeholder: '' },
};

/** Shows what would go back, and then does it: in the running turn by a steer, and between turns by a rewind. */
export function Undo({ feed, point, onClose }: { feed: SessionFeed; point: Point; onClose(): void }) {
  const { client, can, identity } = useAccess();
  const [text, setText] = useState('');
  const turn = activeTurn(feed.transcript);
  const mode = !turn ? 'rewind' : turn.id === point.turn_id && can('steer') ? 'steer' : 'wait';
  const { value: preview, error } = useReading(
    (signal) => client.rewind(feed.id, { ...point, dry_run: true }, { signal }),
    [feed.transcript.messages.at(-1)?.id, feed.rewinds].join(),
  );
  const action = useAction(mode);
  // A second try after a lost answer must not undo twice.
  const idempotencyKey = useMemo(newIdempotencyKey, [mode, text]);

  const undo = async () => {
    if (mode === 'steer') {
      const where = { expected_turn_id: point.turn_id, undo_from_step: point.step ?? 1 };
      const words = isBlank(text) ? PLAIN_UNDO : text;
      await client.steer(feed.id, { text: words, intent: 'redirect', ...where }, { idempotencyKey });
    } else {
      await client.rewind(feed.id, point, { idempotencyKey });
      if (!isBlank(text) && can('turns')) addToOutbox(identity, { sessionId: feed.id, text, attachments: [] });
    }
    onClose();
  };
  const isReady = preview && (mode === 'steer' || (mode === 'rewind' && preview.restored.length > 0));

  return (
    <Dialog title={point.step ? `Undo from step ${point.step}` : 'Undo from this turn'} onClose={onClose}>
      <form onSubmit={submitting(() => isReady && action.run(undo))}>
        {!preview && !error && <p class="muted">Reading…</p>}
        {preview && (
          <>
            {!preview.restored.length && <p>There is nothing to put back{turn && ' yet'}.</p>}
            <Paths heading="Will go back" paths={preview.restored} />
            <Paths heading="Will stay, as someone else may have changed them" paths={preview.conflicts} />
            <NotCoveredPaths list={preview.not_covered} />
          </>
        )}
        <p class="muted">{MODES[mode].effect}</p>
        {can(mode === 'steer' ? 'steer' : 'turns') && (
          <label class="field">
            Tell the agent what to do instead
            <textarea
              placeholder={MODES[mode].placeholder}
              value={text}
              onInput={(event) => setText(event.currentTarget.value)}
            />
          </label>
        )}
        <Alert text={action.error ?? error} />
        <button type="submit" class={turn ? 'steer' : 'primary'} disabled={!isReady} aria-busy={action.busy}>
          {mode === 'steer' ? 'Undo and steer' : 'Undo'}
        </button>
      </form>
    </Dialog>
  );
}
