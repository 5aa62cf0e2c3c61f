import { useEffect, useRef, useState } from 'preact/hooks';
import { MidturnError, type Session } from '../../src/client/client.ts';
import { messageOf } from '../../src/protocol/text.ts';
import { TOKEN_REFUSED, useAccess } from './access.ts';

const PAGE = 50;

/** A browser opens only six connections to a server, so tabs in the background give this one up. */
function useVisible(): boolean {
  const [visible, setVisible] = useState(!document.hidden);
  useEffect(() => {
    const follow = () => setVisible(!document.hidden);
    document.addEventListener('visibilitychange', follow);
    return () => document.removeEventListener('visibilitychange', follow);
  }, []);
  return visible;
}

/** Sessions by id, where null is one that has been deleted. */
type Changes = Map<string, Session | null>;

function merged(sessions: Session[], changes: Changes): Session[] {
  const all: Changes = new Map([...sessions.map((session) => [session.id, session] as const), ...changes]);
  return [...all.values()]
    .filter((session) => session !== null)
    .sort((a, b) => b.created_at.localeCompare(a.created_at));
}

/** The newest sessions, kept current by the server-wide feed. The feed has no replay, so each opening reads the list. */
export function useSessions() {
  const { client, signOut } = useAccess();
  const visible = useVisible();
  const [list, setList] = useState<{ sessions: Session[]; cursor: string | null }>();
  const [error, setError] = useState<string>();
  // What the feed has said since it opened is newer than any page that was being read meanwhile.
  const changes = useRef<Changes>(new Map());

  const fail = (cause: unknown) => {
    if (cause instanceof MidturnError && cause.code === 'unauthorized') signOut(TOKEN_REFUSED);
    else setError(messageOf(cause));
  };

  const read = async (cursor?: string) => {
    const { data, next_cursor } = await client.listSessions({ limit: PAGE, cursor });
    setError(undefined);
    setList((old) => {
      const before = (cursor && old?.sessions) || [];
      return { sessions: merged([...before, ...data], changes.current), cursor: next_cursor };
    });
  };

  const follow = async (signal: AbortSignal) => {
    const onState = (state: string) => {
      if (state === 'reconnecting') setError('Reconnecting…');
      if (state !== 'open') return;
      changes.current = new Map();
      read().catch(fail);
    };
    for await (const event of client.feed({ signal, onState })) {
      if (!('session' in event)) continue;
      changes.current.set(event.session_id, event.type === 'session.deleted' ? null : event.session);
      setList((old) => old && { ...old, sessions: merged(old.sessions, changes.current) });
    }
  };

  useEffect(() => {
    if (!visible) return;
    const leaving = new AbortController();
    follow(leaving.signal).catch(fail);
    return () => leaving.abort();
  }, [client, visible]);

  const cursor = list?.cursor;
  return { sessions: list?.sessions, error, readMore: cursor ? () => read(cursor).catch(fail) : undefined };
}
