import { createContext } from 'preact';
import { useContext } from 'preact/hooks';
import type { Identity, Midturn, Scope } from '../../src/client/client.ts';

export interface Exit {
  /** A link was opened over this tab's own sign-in, and signing out returns to that. */
  isOverSignIn: boolean;
  signOut(): void;
}

/** Who is signed in. The server enforces it; the page only leaves out what would be refused. */
export interface Access extends Exit {
  client: Midturn;
  token: string;
  identity: Identity;
}

export const AccessContext = createContext<Access | null>(null);

export function useAccess() {
  const access = useContext(AccessContext);
  if (!access) throw new Error('useAccess was called outside a signed-in page.');
  const isOperator = access.identity.kind === 'operator';
  return { ...access, isOperator, can: (scope: Scope) => isOperator || access.identity.scopes.includes(scope) };
}
