// How the proxy reaches a host that it has allowed: directly, or through the server's own proxy.
import { once } from 'node:events';
import http from 'node:http';
import net from 'node:net';
import { addAbortSignal } from 'node:stream';
import tls from 'node:tls';
import { formatHost } from '../../protocol/hosts.ts';
import type { Upstream } from './messages.ts';
import { isListed, isLoopbackAddress, parseHosts } from './rules.ts';

export interface Target {
  host: string;
  port: number;
}

/** How long one address is tried before the next. Node's default is less than a slow link's round trip. */
const ATTEMPT_MS = 2000;

/** Returns the proxy to go through, if any. In `NO_PROXY` a name stands for its subdomains too. */
export function upstreamFor(upstream: Upstream, scheme: 'http' | 'https', target: Target, addresses: string[]) {
  const [url, names] = [upstream[scheme], upstream.noProxy.split(/[\s,]+/).map((name) => name.replace(/^\*?\./, ''))];
  const isDirect = isListed(parseHosts(names.flatMap((name) => [name, `*.${name}`])), target);
  if (!url || isDirect || addresses.some(isLoopbackAddress)) return undefined;
  // URL's own error could quote the password.
  if (!URL.canParse(url) || !/^https?:/i.test(url)) throw new Error("the server's own proxy is no http or https URL");
  return new URL(url);
}

/** The socket is destroyed when `signal` aborts, then or later. */
async function connected(socket: net.Socket, event: string, signal: AbortSignal): Promise<net.Socket> {
  addAbortSignal(signal, socket).on('error', () => undefined);
  await once(socket, event);
  return socket;
}

/** Probes find a peer that has gone without a word, whose connection would count toward the limit for ever. */
export const SOCKET_OPTIONS = { noDelay: true, keepAlive: true, keepAliveInitialDelay: 60_000, allowHalfOpen: true };

/** Only the `addresses` that were checked are tried. */
export function dialDirectly(target: Target, addresses: string[], signal: AbortSignal): Promise<net.Socket> {
  if (addresses.length === 0) throw new Error('its name does not resolve');
  const all = addresses.map((address) => ({ address, family: net.isIP(address) }));
  const lookup: net.LookupFunction = (_name, _options, found) => process.nextTick(found, null, all);
  const choice = { lookup, autoSelectFamily: true, autoSelectFamilyAttemptTimeout: ATTEMPT_MS };
  return connected(net.connect({ ...target, ...SOCKET_OPTIONS, ...choice }), 'connect', signal);
}

export const startTls = (socket: net.Socket, host: string, signal: AbortSignal): Promise<net.Socket> =>
  connected(tls.connect({ socket, host, ...(!net.isIP(host) && { servername: host }) }), 'secureConnect', signal);

export async function dialUpstream({ protocol, hostname, port }: URL, signal: AbortSignal): Promise<net.Socket> {
  const [host, isSecure] = [hostname.replace(/^\[|\]$/g, ''), protocol === 'https:'];
  const address = { host, port: Number(port || (isSecure ? 443 : 80)) };
  const socket = await connected(net.connect({ ...address, ...SOCKET_OPTIONS }), 'connect', signal);
  return isSecure ? startTls(socket, host, signal) : socket;
}

export function credentialsFor({ username, password }: URL): http.OutgoingHttpHeaders {
  const pair = `${decodeURIComponent(username)}:${decodeURIComponent(password)}`;
  return pair === ':' ? {} : { 'proxy-authorization': `Basic ${Buffer.from(pair).toString('base64')}` };
}

/** The upstream proxy is given the name, since it may filter by name, or be the only one that can resolve it. */
export async function tunnelThrough(upstream: URL, target: Target, signal: AbortSignal): Promise<net.Socket> {
  const [socket, path] = [await dialUpstream(upstream, signal), formatHost(target)];
  const headers = { host: path, ...credentialsFor(upstream) };
  const request = http.request({ method: 'CONNECT', path, headers, createConnection: () => socket }).end();
  const [{ statusCode }, , head] = await once(request, 'connect');
  if (statusCode !== 200) throw new Error(`the server's own proxy answered ${statusCode}`);
  socket.unshift(head);
  return socket;
}
