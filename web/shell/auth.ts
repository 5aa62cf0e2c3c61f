import { useEffect, useState } from 'preact/hooks';
import { type Identity, Midturn, MidturnError } from '../../src/client/client.ts';
import { messageOf } from '../../src/protocol/text.ts';
import { untilAnswered } from '../parts/retry.ts';
import type { Exit } from './access.ts';
import { serverUrl, sessionLink } from './address.ts';
import {
  cameByLink,
  forgetToken,
  isOverSignIn,
  isWithin,
  keepLink,
  keepOwnToken,
  markRefused,
  useToken,
} from './tokens.ts';

const REFUSED = 'The server does not accept that token. It may have expired or been revoked.';

type AuthState =
  | { state: 'signed out'; error?: string }
  | { state: 'connecting'; outage?: string }
  | { state: 'link ended' }
  | { state: 'signed in'; client: Midturn; token: string; identity: Identity };

/** Asks who the token is, through any outage, and reports again if any later request finds it refused. */
function authenticate(
  token: string,
  sessionId: string | null,
  signal: AbortSignal,
  report: (now: AuthState) => void,
): void {
  const refuse = () => {
    markRefused(token);
    report(cameByLink(token, sessionId) ? { state: 'link ended' } : { state: 'signed out', error: REFUSED });
  };
  const send: typeof fetch = async (url, init) => {
    const response = await fetch(url, init);
    if (response.status === 401) refuse();
    return response;
  };
  const client = new Midturn({ url: serverUrl(), token, fetch: send, retries: 2 });
  const onOutage = (error: unknown) => report({ state: 'connecting', outage: messageOf(error) });
  untilAnswered(() => client.whoami({ signal }), signal, onOutage).then(
    (identity) => {
      if (signal.aborted) return;
      const only = identity.session_id;
      // With no session in its address, the tab would follow whichever link the browser opens next.
      if (only && !isWithin(sessionId, only)) location.replace(sessionLink(only));
      if (only) keepLink(token, only);
      else keepOwnToken(token);
      report({ state: 'signed in', client, token, identity });
    },
    (error) => (error instanceof MidturnError && error.code === 'unauthorized' ? refuse() : onOutage(error)),
  );
}

/** Whether the page is signed in, and the ways in and out. */
export function useAuth(sessionId: string | null) {
  const token = useToken(sessionId);
  // An attempt is a new object each time, so that the same token can be tried again.
  const [attempt, setAttempt] = useState({});
  const [answer, setAnswer] = useState<AuthState & { token: string }>();

  useEffect(() => {
    setAnswer(undefined);
    if (!token) return;
    const leaving = new AbortController();
    authenticate(token, sessionId, leaving.signal, (now) => leaving.signal.aborted || setAnswer({ ...now, token }));
    return () => leaving.abort();
  }, [token, attempt]);

  const exit: Exit = {
    isOverSignIn: isOverSignIn(token),
    signOut() {
      if (!isOverSignIn(token)) location.hash = '';
      forgetToken(token, sessionId);
      setAttempt({});
    },
  };
  const signIn = (typed: string) => {
    keepOwnToken(typed);
    setAttempt({});
  };
  const auth: AuthState = answer?.token === token ? answer : { state: token ? 'connecting' : 'signed out' };
  return { auth, exit, signIn };
}
