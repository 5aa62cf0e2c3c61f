import { activeTurn } from '../../src/client/client.ts';
import { useAction } from '../parts/action.ts';
import { Alert, Links } from '../parts/forms.tsx';
import { useReading } from '../parts/reading.ts';
import type { SessionFeed } from '../session/feed.ts';
import { useAccess } from '../shell/access.ts';
import { pathText } from './paths.tsx';

const MOST_NAMED = 5;

function listOf(paths: string[]): string {
  const more = paths.length > MOST_NAMED ? ` and ${(paths.length - MOST_NAMED).toLocaleString('en')} more` : '';
  return paths.slice(0, MOST_NAMED).map(pathText).join(', ') + more;
}

/** What a rewind did, with the way to take that back. The server allows that only between turns. */
export function Rewound({ feed, rewindId, lead = 'Put back' }: { feed: SessionFeed; rewindId: string; lead?: string }) {
  const { client } = useAccess();
  const action = useAction();
  const { value: rewind, error } = useReading((signal) => client.getRewind(feed.id, rewindId, { signal }), rewindId);
  if (!rewind) return error ? <Alert text={error} /> : <p class="rewound">Putting files back…</p>;
  const { restored, conflicts } = rewind;
  const canUndo = restored.length > 0 && !activeTurn(feed.transcript);
  return (
    <>
      <p class="rewound" aria-busy={action.busy}>
        <span>
          {restored.length ? `${lead}: ${listOf(restored)}.` : 'No file had to be put back.'}
          {conflicts.length > 0 && ` Left in conflict: ${listOf(conflicts)}.`}
        </span>{' '}
        <Links actions={{ 'Undo this': canUndo && (() => action.run(() => client.undoRewind(feed.id, rewindId))) }} />
      </p>
      <Alert text={action.error} />
    </>
  );
}

/** The transcript tells only of the rewinds that this tab saw, and of those that steers made. */
export function LastRewind({ feed }: { feed: SessionFeed }) {
  const { client } = useAccess();
  const { value: page } = useReading(
    (signal) => client.listRewinds(feed.id, { order: 'desc', limit: 1, signal }),
    feed.rewinds,
  );
  const last = page?.data[0];
  return last ? <Rewound feed={feed} rewindId={last.id} lead="The last undo put back" /> : null;
}
