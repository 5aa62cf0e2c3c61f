// How a hidden tab says that its session needs a person, or that its turn has ended.
import { useEffect, useRef, useState } from 'preact/hooks';
import type { Session, SessionStatus } from '../../src/client/client.ts';
import { isTouchOnly } from '../parts/forms.tsx';
import { Icon } from '../parts/icon.tsx';
import { titleOf } from '../parts/status.tsx';

const NEWS: Record<SessionStatus, string> = {
  idle: 'Ended',
  running: 'Running',
  paused: 'Paused',
  waiting: 'Needs you',
};

/** A phone's browser shows notifications only from a service worker, and a page on plain HTTP is denied them. */
const permission = () => ('Notification' in window && !isTouchOnly() ? Notification.permission : 'denied');

/** Returns the function that takes the notification away. */
function notify(session: Session): () => void {
  // With one tag, several tabs on a session show one notification.
  const notification = new Notification(NEWS[session.status], { body: titleOf(session), tag: session.id });
  notification.onclick = () => focus();
  return () => notification.close();
}

/** Keeps the tab's title current, and notifies of what happens while the tab is hidden. */
export function useAttention(session: Session): void {
  const { status } = session;
  // A hidden tab only polls, so a whole turn can pass between two readings of one status.
  const state = `${status} ${session.usage.output_tokens}`;
  const seen = useRef(state);
  const [isUnseen, setUnseen] = useState(false);
  useEffect(() => {
    const isNews = document.hidden && state !== seen.current && status !== 'running';
    seen.current = state;
    setUnseen(isNews);
    const onShown = () => document.hidden || setUnseen(false);
    addEventListener('visibilitychange', onShown);
    return () => removeEventListener('visibilitychange', onShown);
  }, [state]);
  useEffect(() => {
    return isUnseen && status !== 'running' && permission() === 'granted' ? notify(session) : undefined;
  }, [isUnseen, state]);

  const title = status === 'idle' && !isUnseen ? titleOf(session) : `${NEWS[status]} · ${titleOf(session)}`;
  useEffect(() => {
    document.title = title;
    return () => {
      document.title = 'Midturn';
    };
  }, [title]);
}

/** Shown until the browser has been told whether to allow notifications. */
export function NotifyButton() {
  const [, redraw] = useState({});
  if (permission() !== 'default') return null;
  return (
    <button
      type="button"
      aria-label="Notify me"
      title="Notify me when a hidden tab needs me, or its turn ends"
      onClick={() => Notification.requestPermission().then(() => redraw({}))}
    >
      <Icon name="bell" />
    </button>
  );
}
