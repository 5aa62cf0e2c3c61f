// Where a list of hosts lets a connection go. All but `ownAddresses` is pure.
import { BlockList, isIP } from 'node:net';
import os from 'node:os';
import { type HostEntry, parseHost } from '../../protocol/hosts.ts';

/** Loopback, private, link-local, shared, multicast and reserved ranges, and Azure's address for its own services. */
const PRIVATE_V4 = [
  ...['0.0.0.0/8', '10.0.0.0/8', '100.64.0.0/10', '127.0.0.0/8', '168.63.129.16/32', '169.254.0.0/16'],
  ...['172.16.0.0/12', '192.0.0.0/24', '192.168.0.0/16', '198.18.0.0/15', '224.0.0.0/3'],
];

/** All but global unicast, and within that the tunnels to IPv4: Teredo and 6to4. */
const PRIVATE_V6 = ['::/3', '4000::/2', '8000::/1', '2001::/32', '2002::/16'];

/** Each family has a list, because `BlockList` also compares an IPv4 address with IPv6 ranges. */
const PRIVATE = { ipv4: new BlockList(), ipv6: new BlockList() };
for (const range of [...PRIVATE_V4, ...PRIVATE_V6]) {
  const [[address = '', bits], family] = [range.split('/'), range.includes(':') ? 'ipv6' : 'ipv4'] as const;
  PRIVATE[family].addSubnet(address, Number(bits), family);
}

/** An IPv4 address that is mapped into IPv6, or behind NAT64's prefix. */
const EMBEDDED_V4 = /^(?:::ffff:|64:ff9b::)([\da-f]{1,4}):([\da-f]{1,4})$/;

/** Gives each destination one spelling. */
function canonical(address: string): string {
  const host = parseHost(address)?.host ?? address;
  const groups = EMBEDDED_V4.exec(host)?.slice(1);
  return groups?.flatMap((group) => [Number(`0x${group}`) >> 8, Number(`0x${group}`) & 255]).join('.') ?? host;
}

export const ownAddresses = (): string[] =>
  Object.values(os.networkInterfaces()).flatMap((list) => list?.map(({ address }) => address) ?? []);

/** Whether an address is on the internet, and not the machine's `own`. */
function isPublic(given: string, own: string[]): boolean {
  const address = canonical(given);
  const family = isIP(address) === 4 ? 'ipv4' : 'ipv6';
  return isIP(address) > 0 && !PRIVATE[family].check(address, family) && !own.map(canonical).includes(address);
}

/** Whether a host is known not to be public without a look-up. */
export const isPrivateHost = (host: string, own: string[]): boolean =>
  isIP(host) ? !isPublic(host, own) : /(^|\.)localhost$/.test(host);

export const isLoopbackAddress = (address: string): boolean => /^(127\.|::1$)/.test(canonical(address));

export const parseHosts = (texts: readonly string[]): HostEntry[] => texts.flatMap((text) => parseHost(text) ?? []);

const coversPort = (entry: HostEntry, port: number | undefined) => entry.port === undefined || entry.port === port;

/** A wildcard does not cover its own name, and an entry with a port does not cover the host with none. */
export const isListed = (list: HostEntry[], { host, port }: HostEntry): boolean =>
  list.some(
    (entry) =>
      coversPort(entry, port) &&
      (entry.host.startsWith('*') ? host.endsWith(entry.host.slice(1)) : entry.host === host),
  );

/** An address that is not public has to be listed itself, whatever name or wildcard led to it. */
export const mayDial = (list: HostEntry[], address: string, port: number | undefined, own: string[]): boolean =>
  isPublic(address, own) ||
  list.some((entry) => coversPort(entry, port) && canonical(entry.host) === canonical(address));

export type Route = { addresses: string[] } | { refusal: 'unlisted' | 'private' };

/**
 * Returns the addresses that may be dialled, which are none for a name that does not resolve. A name is resolved once,
 * so that it cannot change after the check, and only if it is listed, since a look-up carries data too.
 */
export async function findRoute(
  list: HostEntry[],
  target: HostEntry,
  { resolve, own }: { resolve(name: string): Promise<string[]>; own: string[] },
): Promise<Route> {
  const { host, port } = target;
  const isPrivate = isPrivateHost(host, own);
  if (!isListed(list, target)) return { refusal: isPrivate ? 'private' : 'unlisted' };
  const found = isIP(host) ? [host] : await resolve(host);
  const addresses = found.filter((address) => mayDial(list, address, port, own));
  return addresses.length === 0 && (found.length > 0 || isPrivate) ? { refusal: 'private' } : { addresses };
}
