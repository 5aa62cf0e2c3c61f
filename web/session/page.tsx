import { useEffect, useMemo, useState } from 'preact/hooks';
import { MidturnError } from '../../src/client/client.ts';
import { messageOf } from '../../src/protocol/text.ts';
import { Alert } from '../parts/forms.tsx';
import { TOKEN_REFUSED, useAccess } from '../shell/access.ts';
import { Line } from '../transcript/line.tsx';
import { Composer } from './composer.tsx';
import { useDraft } from './draft.ts';
import { SessionFeed } from './feed.ts';
import { SessionHeader } from './header.tsx';

function useFeed(id: string) {
  const { client, signOut } = useAccess();
  const [attempt, setAttempt] = useState({});
  const [, redraw] = useState({});
  const feed = useMemo(() => new SessionFeed(client, id, () => redraw({})), [client, id, attempt]);
  useEffect(() => feed.open(), [feed]);
  const code = feed.failure instanceof MidturnError ? feed.failure.code : undefined;
  useEffect(() => {
    if (code === 'unauthorized') signOut(TOKEN_REFUSED);
  }, [code]);
  return { feed, isGone: code === 'not_found', retry: () => setAttempt({}) };
}

export function SessionPage({ id }: { id: string }) {
  const { identity } = useAccess();
  const { feed, isGone, retry } = useFeed(id);
  const draft = useDraft(id);
  const { session, failure } = feed;

  if (failure) {
    return (
      <main class="splash">
        <Alert text={messageOf(failure)} />
        {draft.text && <p class="verbatim">You had typed: {draft.text}</p>}
        {!isGone && (
          <button type="button" onClick={retry}>
            Try again
          </button>
        )}
        {!identity.session_id && <a href="#all">All sessions</a>}
      </main>
    );
  }
  if (!session) return <main class="splash">Opening the session…</main>;
  return (
    <main class="session">
      <SessionHeader session={session} />
      <div role="status">
        {feed.connection === 'reconnecting' && <p class="banner">The connection was lost. Reconnecting…</p>}
      </div>
      <Line feed={feed} onEdit={draft.edit} onReuse={draft.append} />
      <Composer feed={feed} session={session} draft={draft} />
    </main>
  );
}
