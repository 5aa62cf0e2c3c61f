import pg from 'pg';
import { isLoopback } from '../../config.ts';

const UNVERIFIED = ['disable', 'no-verify'];

/** PostgreSQL's own client lets all but the last of these trust a false server, and so will the next major `pg`. */
const VERIFIED = ['allow', 'prefer', 'require', 'verify-ca', 'verify-full'];

/** A host that begins with a slash is the folder of a Unix socket. */
const isThisMachine = (host: string) => isLoopback(host) || host.startsWith('/');

/**
 * Returns a URL with which `pg` uses TLS and checks the server's certificate and name, unless the URL asks for less or
 * names this machine. Left to itself, `pg` sends everything in the clear to any host.
 */
export function withSslMode(url: string): string {
  const [address = '', query] = url.replace(/#.*/s, '').split(/\?(.*)/s);
  const given = Object.fromEntries(new URLSearchParams(query));
  // Of a repeated parameter, `pg` takes the last.
  const withMode = (mode: string) => `${address}?${query ? `${query}&` : ''}sslmode=${mode}`;
  const mode = given.sslmode || (given.ssl ? undefined : process.env.PGSSLMODE);
  if (!mode) return given.ssl || isThisMachine(new pg.Client(url).host) ? url : withMode('verify-full');
  if (![...UNVERIFIED, ...VERIFIED].includes(mode))
    throw new Error('The sslmode of the database is unknown. Use verify-full, no-verify or disable.');
  return withMode(UNVERIFIED.includes(mode) || given.uselibpqcompat === 'true' ? mode : 'verify-full');
}

/** Adds what to do, if a connection failed over TLS. */
export function withTlsAdvice(cause: string): string {
  if (/does not support SSL/.test(cause)) return `${cause}. Turn its TLS on, or add sslmode=disable to the URL`;
  if (!/self.signed|unable to (verify|get)/.test(cause)) return cause;
  return `${cause}. Add sslrootcert=FILE to the URL, with the certificate of its authority`;
}
