// The entries of `allowed_hosts`. The network process reads them too, so this file loads no zod.

export const MAX_ALLOWED_HOSTS = 500;

/** A name of 253 characters, with `*.` and a port. */
const MAX_LENGTH = 261;

/** `host` is `*`, `*.name`, a name, or an address with no brackets, each in its one canonical spelling. */
export interface HostEntry {
  host: string;
  port?: number | undefined;
}

const ENTRY = /^(\*\.)?(\*|\[[\da-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?$/i;

/** Returns undefined for text that is no entry. URL's parser reads addresses such as `0x7f.1` as a resolver would. */
export function parseHost(text: string): HostEntry | undefined {
  const isBareIpv6 = !text.startsWith('[') && text.indexOf(':') < text.lastIndexOf(':');
  const [, wildcard = '', given, digits] = ENTRY.exec(isBareIpv6 ? `[${text}]` : text) ?? [];
  const port = digits === undefined ? undefined : Number(digits);
  if (!given || text.length > MAX_LENGTH || port === 0 || (port ?? 0) > 65_535) return undefined;
  if (given === '*') return wildcard ? undefined : { host: given, port };
  if (!URL.canParse(`http://${given}`)) return undefined;
  const host = new URL(`http://${given}`).hostname.replace(/^\[|\]$|\.$/g, '');
  const isAddress = /:|^[\d.]+$/.test(host);
  return host.split('.').includes('') || (wildcard && isAddress) ? undefined : { host: wildcard + host, port };
}

export const formatHost = ({ host, port }: HostEntry): string =>
  (host.includes(':') ? `[${host}]` : host) + (port ? `:${port}` : '');
