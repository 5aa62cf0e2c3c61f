import { useMemo } from 'preact/hooks';
import { OutboxSender } from '../session/outbox-sender.tsx';
import { SessionPage } from '../session/page.tsx';
import { type Access, AccessContext, useAccess } from './access.ts';
import { type Address, useAddress } from './address.ts';
import { useAuth } from './auth.ts';
import { NewSession } from './new-session.tsx';
import { useSessions } from './sessions.ts';
import { Sidebar } from './sidebar.tsx';
import { Connecting, LinkEnded, SignIn } from './sign-in.tsx';
import { isWithin } from './tokens.ts';

/** On a narrow screen only one of the list and the page shows; `data-shows` says which. */
function Workspace({ sessionId, isNew, isList }: Address) {
  const list = useSessions();
  const { can } = useAccess();
  const isEmpty = !list.search && list.sessions?.length === 0;
  const showsPage = sessionId || isNew || (can('sessions') && !isList && isEmpty);
  return (
    <div class="workspace" data-shows={showsPage ? 'page' : 'list'}>
      <Sidebar list={list} currentId={sessionId} />
      {sessionId ? <SessionPage key={sessionId} id={sessionId} /> : <NewSession />}
    </div>
  );
}

function SignedIn({ address, ...given }: Access & { address: Address }) {
  // A new value would draw the whole transcript again.
  const access = useMemo(() => given, [given.client, given.isOverSignIn]);
  const only = access.identity.session_id;
  // A session's token reaches its children too.
  const shown = only && isWithin(address.sessionId, only) ? address.sessionId : only;
  return (
    <AccessContext.Provider value={access}>
      <OutboxSender />
      {shown ? <SessionPage key={shown} id={shown} /> : <Workspace {...address} />}
    </AccessContext.Provider>
  );
}

export function App() {
  const address = useAddress();
  const { auth, exit, signIn } = useAuth(address.sessionId);
  switch (auth.state) {
    case 'signed out':
      return <SignIn error={auth.error} onSubmit={signIn} />;
    case 'connecting':
      return <Connecting outage={auth.outage} sessionId={address.sessionId} />;
    case 'link ended':
      return <LinkEnded sessionId={address.sessionId} {...exit} />;
    case 'signed in':
      return <SignedIn client={auth.client} token={auth.token} identity={auth.identity} address={address} {...exit} />;
  }
}
