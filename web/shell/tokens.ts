// Which token the page uses. One that reaches many sessions is kept for its tab alone. A link's, which reaches one, is
// kept for the browser, because a phone opens a new tab for every link and its user has no token to type.
import { clearTab, load, save } from '../parts/storage.ts';

/** Tokens by session id, the newest last. Servers under different prefixes share an origin, and so its storage. */
const LINKS = `links at ${location.pathname}`;

const links = () => load<Record<string, string>>('localStorage', LINKS, {});
const linksWithout = (token: string) => Object.fromEntries(Object.entries(links()).filter(([, t]) => t !== token));
const ownToken = () => load('sessionStorage', 'own token', '');

/** The tab's token, unless it has none, or it is one link and the address names the session of another. */
export function tokenFor(tabToken: string, sessionId: string | null): string {
  const kept = new Map(Object.entries(links()));
  const tokens = [...kept.values()];
  if (tabToken && (ownToken() || !tokens.includes(tabToken))) return tabToken;
  return sessionId ? (kept.get(sessionId) ?? tabToken) : tabToken || (tokens.at(-1) ?? '');
}

export const isOverSignIn = (token: string): boolean => ![token, ''].includes(ownToken());

/** A refused token has no identity to go by, so what counts is how the token came. */
export const cameByLink = (token: string, sessionId: string | null): boolean =>
  token !== ownToken() && (sessionId !== null || Object.values(links()).includes(token));

export function keepOwnToken(token: string): void {
  save('sessionStorage', 'own token', token);
  save('sessionStorage', 'token', token);
}

export function keepLink(token: string, sessionId: string): void {
  if (!ownToken()) save('localStorage', LINKS, { ...linksWithout(token), [sessionId]: token });
  save('sessionStorage', 'token', token);
}

/** Leaves a link for the sign-in under it. With no such sign-in, erases every token and all that was typed. */
export function forgetToken(token: string): void {
  if (isOverSignIn(token)) return keepOwnToken(ownToken());
  save('localStorage', LINKS, undefined);
  clearTab();
}
