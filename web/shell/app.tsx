import { useEffect, useState } from 'preact/hooks';
import { Midturn, MidturnError } from '../../src/client/client.ts';
import { messageOf } from '../../src/protocol/text.ts';
import { load, save } from '../parts/storage.ts';
import { SessionPage } from '../session/page.tsx';
import { type Access, AccessContext, TOKEN_REFUSED, useAccess } from './access.ts';
import { type Address, serverUrl, useAddress } from './address.ts';
import { NewSession } from './new-session.tsx';
import { useSessions } from './sessions.ts';
import { Sidebar } from './sidebar.tsx';
import { SignIn } from './sign-in.tsx';

/** On a narrow screen only one of the list and the page shows; `data-shows` says which. */
function Workspace({ sessionId, isNew, isList }: Address) {
  const list = useSessions();
  const { isOperator } = useAccess();
  const showsPage = sessionId || isNew || (isOperator && !isList && list.sessions?.length === 0);
  return (
    <div class="workspace" data-shows={showsPage ? 'page' : 'list'}>
      <Sidebar list={list} currentId={sessionId} />
      {sessionId ? <SessionPage key={sessionId} id={sessionId} /> : <NewSession />}
    </div>
  );
}

export function App() {
  const address = useAddress();
  const token = load('sessionStorage', 'token', '');
  const [signedIn, setSignedIn] = useState<Access & { token: string }>();
  // A new object each time, so that the same token can be tried again.
  const [attempt, setAttempt] = useState<{ refusal?: string }>({});
  const [outage, setOutage] = useState<string>();

  const tryToken = (next: string, refusal?: string) => {
    save('sessionStorage', 'token', next);
    setSignedIn(undefined);
    setAttempt({ refusal });
  };

  useEffect(() => {
    setOutage(undefined);
    if (!token) return;
    const leaving = new AbortController();
    const client = new Midturn({ url: serverUrl(), token, retries: 3 });
    const signOut = (reason?: string) => tryToken('', reason);
    client.whoami({ signal: leaving.signal }).then(
      (identity) => setSignedIn({ client, identity, signOut, token }),
      (error) => {
        if (error instanceof MidturnError && error.code === 'unauthorized') signOut(TOKEN_REFUSED);
        else if (!leaving.signal.aborted) setOutage(messageOf(error));
      },
    );
    return () => leaving.abort();
  }, [token, attempt]);

  if (!token || outage) return <SignIn token={token} error={outage ?? attempt.refusal} onSubmit={tryToken} />;
  if (signedIn?.token !== token) return <p class="splash">Connecting…</p>;
  const only = signedIn.identity.session_id;
  return (
    <AccessContext.Provider key={token} value={signedIn}>
      {only ? <SessionPage id={only} /> : <Workspace {...address} />}
    </AccessContext.Provider>
  );
}
