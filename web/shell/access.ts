import { createContext } from 'preact';
import { useContext } from 'preact/hooks';
import type { Identity, Midturn, Scope } from '../../src/client/client.ts';

/** Who is signed in. The server enforces it; the page only leaves out what would be refused. */
export interface Access {
  client: Midturn;
  identity: Identity;
  /** Asks for another token, and says why. */
  signOut(reason?: string): void;
}

export const AccessContext = createContext<Access | null>(null);

export function useAccess() {
  const access = useContext(AccessContext);
  if (!access) throw new Error('useAccess was called outside a signed-in page.');
  const isOperator = access.identity.kind === 'operator';
  return { ...access, isOperator, can: (scope: Scope) => isOperator || access.identity.scopes.includes(scope) };
}

export const TOKEN_REFUSED = 'The server does not accept that token. It may have expired or been revoked.';
