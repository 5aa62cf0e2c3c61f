// Which token the page uses. A sign-in's, which reaches many sessions, lasts as long as some tab is open: a new tab asks
// the others for it. A link's, which reaches one, is kept by the browser, because a phone opens a new tab for every link
// and its user has no token to type. Where there is a sign-in, a link is for its own tab alone.
import { newIdempotencyKey } from '../../src/client/http.ts';
import { eraseDurable } from '../parts/durable.ts';
import { clearTab, load, save, useStored } from '../parts/storage.ts';

/** Tokens by session id, the newest last. Servers under different prefixes share an origin, and so its storage. */
const LINKS = `links at ${location.pathname}`;
const OWN = 'own token';
/** The token that came in the address, until it is kept as a link or a sign-in. */
const OPENED = 'opened token';

type Links = Record<string, string>;
type Message =
  { type: 'ask'; tab: string } | { type: 'offer'; tab: string; token: string; usedAt: number } | { type: 'sign out' };

const channel = new BroadcastChannel(`midturn sign-in at ${location.pathname}`);
const tell = (message: Message) => channel.postMessage(message);

/** When the tab that gave this one its sign-in was last used. Of several sign-ins, a new tab takes the one last used. */
let ownUsedAt = -1;
let refusedToken = '';
let openedToken = '';

const links = () => Object.entries(load<Links>('localStorage', LINKS, {}));
const ownToken = () => load('sessionStorage', OWN, '');

function saveLinks(entries: [sessionId: string, token: string][]): void {
  save('localStorage', LINKS, entries.length ? Object.fromEntries(entries) : undefined);
}

const linksWithout = (token: string) => links().filter(([, other]) => other !== token);

/** Whether an address names a session or one of its children. */
export const isWithin = (addressed: string | null, sessionId: string): boolean =>
  addressed === sessionId || Boolean(addressed?.startsWith(`${sessionId}.`));

export function useToken(sessionId: string | null): string {
  const [opened] = useStored('sessionStorage', OPENED, '');
  const [own] = useStored('sessionStorage', OWN, '');
  const [kept] = useStored<Links>('localStorage', LINKS, {});
  const link = Object.entries(kept).findLast(([id]) => !sessionId || isWithin(sessionId, id));
  return opened || own || (link?.[1] ?? '');
}

export const isOverSignIn = (token: string): boolean => ![token, ''].includes(ownToken());

/** A refused token has no identity to go by, so what counts is how the token came. */
export const cameByLink = (token: string, sessionId: string | null): boolean =>
  token !== ownToken() && (sessionId !== null || links().some(([, link]) => link === token));

export function openToken(token: string): void {
  openedToken = token;
  save('sessionStorage', OPENED, token);
}

export function keepOwnToken(token: string): void {
  if (token !== ownToken() || token === openedToken) ownUsedAt = Number.POSITIVE_INFINITY;
  refusedToken = '';
  save('sessionStorage', OWN, token);
  openToken('');
}

export function keepLink(token: string, sessionId: string): void {
  if (ownToken() || token !== load('sessionStorage', OPENED, '')) return;
  saveLinks([...links().filter(([id]) => id !== sessionId), [sessionId, token]]);
  save('sessionStorage', OPENED, undefined);
}

/** A token that the server has refused is not offered to other tabs. */
export function markRefused(token: string): void {
  refusedToken = token;
}

/** Leaves a link for the sign-in under it, or forgets a link, or signs out. The last two hold for every tab. */
export function forgetToken(token: string, addressed: string | null): void {
  if (isOverSignIn(token)) return openToken('');
  if (ownToken()) {
    tell({ type: 'sign out' });
    saveLinks([]);
    eraseDurable();
  } else {
    const sessionId = links().find(([, link]) => link === token)?.[0] ?? addressed;
    if (sessionId) eraseDurable(sessionId);
    saveLinks(linksWithout(token));
  }
  openToken('');
  clearTab();
}

function takeSignIn(token: string, usedAt: number): void {
  if (usedAt <= ownUsedAt) return;
  ownUsedAt = usedAt;
  // A link that was opened here may have been kept for the browser before any tab answered.
  openToken(openedToken || load('sessionStorage', OPENED, ''));
  saveLinks(linksWithout(openedToken));
  save('sessionStorage', OWN, token);
}

export function shareSignIn(): void {
  const thisTab = newIdempotencyKey();
  let usedAt = 0;
  for (const type of ['pointerdown', 'keydown']) addEventListener(type, () => (usedAt = Date.now()), { capture: true });
  channel.onmessage = ({ data }: MessageEvent<Message>) => {
    const token = ownToken();
    if (data.type === 'ask' && token && token !== refusedToken) tell({ type: 'offer', tab: data.tab, token, usedAt });
    if (data.type === 'offer' && data.tab === thisTab) takeSignIn(data.token, data.usedAt);
    if (data.type === 'sign out') clearTab();
  };
  if (!ownToken()) tell({ type: 'ask', tab: thisTab });
}
