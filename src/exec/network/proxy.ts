// A network's only way out: an HTTP proxy on its loopback.
import { lookup } from 'node:dns/promises';
import http from 'node:http';
import type { Server } from 'node:net';
import { formatHost, type HostEntry, parseHost } from '../../protocol/hosts.ts';
import { messageOf } from '../../protocol/text.ts';
import {
  credentialsFor,
  dialDirectly,
  dialUpstream,
  SOCKET_OPTIONS,
  startTls,
  type Target,
  tunnelThrough,
  upstreamFor,
} from './dial.ts';
import type { Upstream } from './messages.ts';
import { explainRefusals, MAX_PROXY_CONNECTIONS, type Policy, type RefusalCause } from './policy.ts';
import { answerPlainly, endToEnd, relay, replyOn, splice, untilClosed } from './relay.ts';
import { findRoute, isListed, mayDial, ownAddresses, parseHosts } from './rules.ts';

const resolve = async (name: string): Promise<string[]> =>
  (await lookup(name, { all: true }).catch(() => [])).map(({ address }) => address);

const ABSOLUTE_URL = /^(https?):\/\/([^/?#]+)\/?(.*)$/i;

/** What a client wants. A CONNECT has no `path`. */
interface Wanted {
  target: Target;
  scheme: 'http' | 'https';
  authority: string;
  path: string | undefined;
}

function wantedBy({ method, url = '' }: http.IncomingMessage): Wanted | undefined {
  const [, given, authority = '', rest] = method === 'CONNECT' ? ['', 'https', url] : (ABSOLUTE_URL.exec(url) ?? []);
  const scheme = given?.toLowerCase() === 'http' ? 'http' : 'https';
  const { host, port = scheme === 'http' ? 80 : 443 } = parseHost(authority) ?? {};
  if (!host || host.includes('*')) return undefined;
  return { target: { host, port }, scheme, authority, path: rest === undefined ? undefined : `/${rest}` };
}

interface Connection {
  target: Target;
  /** Empty until the name has been resolved. */
  addresses: string[];
  cut(): void;
}

export class EgressProxy {
  readonly #server = http.createServer({ requestTimeout: 0, requireHostHeader: false, ...SOCKET_OPTIONS });
  readonly #connections = new Set<Connection>();
  readonly #upstream: Upstream;
  readonly #onRefusal: (cause: RefusalCause, host: string) => void;
  #list: HostEntry[] = [];
  #mode: Policy['mode'] = 'off';

  constructor(upstream: Upstream, onRefusal: (cause: RefusalCause, host: string) => void) {
    this.#upstream = upstream;
    this.#onRefusal = onRefusal;
    // There is room beyond the limit for clients that are idle, or are being told of it.
    this.#server.maxConnections = 2 * MAX_PROXY_CONNECTIONS;
    this.#server.on('error', () => undefined);
    this.#server.on('request', (_, reply) => void this.#serve(reply));
    this.#server.on('connect', (request, _, head) => void this.#serve(replyOn(request, head)));
  }

  listen(listener: Server): void {
    this.#server.listen(listener);
  }

  /** Cuts the connections that the new policy does not allow. */
  setPolicy({ allowed, mode }: Policy): void {
    [this.#list, this.#mode] = [parseHosts(allowed), mode];
    const own = ownAddresses();
    for (const connection of this.#connections) if (!this.#allows(connection, own)) connection.cut();
  }

  close(): void {
    this.#server.close().closeAllConnections();
    for (const connection of this.#connections) connection.cut();
  }

  #allows({ target, addresses }: Connection, own: string[]): boolean {
    return isListed(this.#list, target) && addresses.every((address) => mayDial(this.#list, address, target.port, own));
  }

  async #serve(reply: http.ServerResponse): Promise<void> {
    const wanted = wantedBy(reply.req);
    if (!wanted) return answerPlainly(reply, 400, 'This is a proxy. Send it CONNECT host:port, or an absolute URL.');
    const { target } = wanted;
    if (this.#connections.size >= MAX_PROXY_CONNECTIONS) return this.#refuse(reply, 'busy', target);
    const { signal } = untilClosed(reply);
    if (signal.aborted) return;
    const connection: Connection = { target, addresses: [], cut: () => reply.req.socket.destroy() };
    this.#connections.add(connection);
    try {
      const own = ownAddresses();
      const route = await findRoute(this.#list, target, { resolve, own });
      if ('refusal' in route) return this.#refuse(reply, route.refusal, target);
      connection.addresses = route.addresses;
      // The policy may have changed during the look-up.
      if (!this.#allows(connection, own)) return this.#refuse(reply, 'private', target);
      await this.#pass(reply, wanted, route.addresses, signal);
    } catch (error) {
      const cause = error instanceof AggregateError ? error.errors[0] : error;
      answerPlainly(reply, 502, `The proxy could not reach ${formatHost(target)}: ${messageOf(cause)}`);
    } finally {
      // A look-up cannot be cancelled, so it counts even if its client has left.
      if (signal.aborted) this.#connections.delete(connection);
      else signal.addEventListener('abort', () => this.#connections.delete(connection));
    }
  }

  async #pass(reply: http.ServerResponse, wanted: Wanted, addresses: string[], signal: AbortSignal): Promise<void> {
    const { target, scheme, authority, path } = wanted;
    const upstream = upstreamFor(this.#upstream, scheme, target, addresses);
    // The client's own Host header could name another site at the same address.
    const headers = { ...endToEnd(reply.req.headers), host: authority };
    if (upstream && scheme === 'http') {
      const request = {
        path: `http://${formatHost(target)}${path}`,
        headers: { ...headers, ...credentialsFor(upstream) },
      };
      return relay(reply, await dialUpstream(upstream, signal), request);
    }
    const socket = await (upstream ? tunnelThrough(upstream, target, signal) : dialDirectly(target, addresses, signal));
    if (path !== undefined)
      return relay(reply, scheme === 'https' ? await startTls(socket, target.host, signal) : socket, { path, headers });
    reply.req.socket.write('HTTP/1.1 200 Connection Established\r\n\r\n');
    splice(reply.req.socket, socket);
  }

  #refuse(reply: http.ServerResponse, cause: RefusalCause, target: Target): void {
    const host = formatHost(target);
    this.#onRefusal(cause, host);
    answerPlainly(reply, cause === 'busy' ? 503 : 403, explainRefusals({ [cause]: [host] }, this.#mode));
  }
}
