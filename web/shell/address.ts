import { useEffect, useState } from 'preact/hooks';
import { openToken } from './tokens.ts';

/** The folder that the page came from, which is the API's root under any proxy's prefix. */
export const serverUrl = (): string => new URL('.', location.href).href;

export const sessionLink = (id: string): string => `#${new URLSearchParams({ session: id })}`;

/** Reads the fragment, and takes any token out of the address bar and the history. */
function readAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  if (fields.has('token')) {
    openToken(fields.get('token') ?? '');
    fields.delete('token');
    history.replaceState(null, '', `${location.pathname}${location.search}${String(fields) && `#${fields}`}`);
  }
  return { sessionId: fields.get('session') || null, isNew: fields.has('new'), isList: fields.has('all') };
}

export type Address = ReturnType<typeof readAddress>;

export function useAddress(): Address {
  const [address, setAddress] = useState(readAddress);
  useEffect(() => {
    const follow = () => setAddress(readAddress());
    addEventListener('hashchange', follow);
    return () => removeEventListener('hashchange', follow);
  }, []);
  return address;
}
