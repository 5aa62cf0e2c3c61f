import { useEffect, useMemo, useState } from 'preact/hooks';
import { MidturnError } from '../../src/client/client.ts';
import { messageOf } from '../../src/protocol/text.ts';
import { Review } from '../files/review.tsx';
import { Alert } from '../parts/forms.tsx';
import { useAccess } from '../shell/access.ts';
import { sessionLink } from '../shell/address.ts';
import { useMayStream } from '../shell/tabs.ts';
import { TranscriptView } from '../transcript/view.tsx';
import { Composer } from './composer.tsx';
import { useDraft } from './draft.ts';
import { SessionFeed } from './feed.ts';
import { SessionHeader, SignOutOfLink } from './header.tsx';
import { RunningJobs } from './jobs.tsx';
import { Plan } from './plan.tsx';
import { UnsentWords } from './unsent-words.tsx';

function useFeed(id: string) {
  const { client } = useAccess();
  const mayStream = useMayStream('session');
  const [attempt, setAttempt] = useState({});
  const [, redraw] = useState({});
  const feed = useMemo(() => new SessionFeed(client, id, () => redraw({})), [client, id, attempt]);
  const isShowing = feed.session !== undefined && !feed.failure;
  useEffect(() => feed.open(), [feed]);
  useEffect(() => {
    if (!isShowing) return undefined;
    return mayStream ? feed.follow() : feed.poll();
  }, [feed, isShowing, mayStream]);
  return { feed, mayStream, retry: () => setAttempt({}) };
}

function bannerOf({ connection }: SessionFeed, mayStream: boolean): string | undefined {
  if (!mayStream && !document.hidden) return 'Other windows are using the connections. Click here to follow this one.';
  return connection === 'reconnecting' ? 'The connection was lost. Reconnecting…' : undefined;
}

function Failure({ id, failure, onRetry }: { id: string; failure: unknown; onRetry(): void }) {
  const { identity } = useAccess();
  const isGone = failure instanceof MidturnError && failure.code === 'not_found';
  return (
    <main class="splash">
      <Alert text={messageOf(failure)} />
      <UnsentWords sessionId={id} />
      {!isGone && (
        <button type="button" onClick={onRetry}>
          Try again
        </button>
      )}
      {identity.session_id ? <SignOutOfLink /> : <a href="#all">All sessions</a>}
    </main>
  );
}

export function SessionPage({ id }: { id: string }) {
  const { can } = useAccess();
  const { feed, mayStream, retry } = useFeed(id);
  const draft = useDraft(id);
  const { session, failure } = feed;
  const banner = bannerOf(feed, mayStream);

  if (failure) return <Failure id={id} failure={failure} onRetry={retry} />;
  if (!session) return <main class="splash">{banner ?? 'Opening the session…'}</main>;
  return (
    <main class="session">
      <Review feed={feed}>
        <SessionHeader session={session} />
        <div role="status">{banner && <p class="banner">{banner}</p>}</div>
        <TranscriptView feed={feed} onEdit={draft.edit} onReuse={draft.append} />
        <Plan steps={session.plan} />
        <RunningJobs feed={feed} />
        {session.parent && session.status === 'idle' ? (
          <div class="composer muted">
            <p>
              This sub-agent has ended. Write to <a href={sessionLink(session.parent.session_id)}>its main session</a>.
            </p>
            <UnsentWords sessionId={id} />
          </div>
        ) : can('steer') || can('turns') ? (
          <Composer session={session} transcript={feed.transcript} draft={draft} />
        ) : (
          <p class="composer muted">You can watch{can('approve') && ' and answer approvals'}, but not steer.</p>
        )}
      </Review>
    </main>
  );
}
