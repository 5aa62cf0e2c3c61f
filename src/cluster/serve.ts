import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import { Duplex } from 'node:stream';
import type { Settings } from '../config.ts';
import { splice } from '../exec/network/relay.ts';
import { digest, isSameDigest } from '../ids.ts';
import type { Logger } from '../log.ts';
import { Refusal } from '../protocol/errors.ts';
import type { Feed, SessionFeed } from '../protocol/frame.ts';
import { TUNNEL } from '../routes/transport/connection.ts';
import type { InFlight } from '../routes/transport/in-flight.ts';
import { FORMATS, Pump } from '../routes/transport/stream.ts';
import { Elsewhere } from '../sessions/membership.ts';
import {
  type Answer,
  ARGUMENTS_HEADER,
  answerFor,
  FINISHED,
  NODE_HEADER,
  PREFIX,
  type RpcMethods,
  readText,
} from './protocol.ts';

interface Endpoint {
  node: string;
  secret: string;
  methods: RpcMethods;
  settings: Settings;
  inFlight: InFlight;
  log: Logger;
}

const isFeed = (value: unknown): value is Feed & Partial<SessionFeed> =>
  typeof (value as Feed | undefined)?.watch === 'function';

/** Answers other nodes' RPCs, and passes any other request on. An RPC is never forwarded again, so it makes one hop. */
export function serveRpc(endpoint: Endpoint, others: RequestListener): RequestListener {
  return (incoming, outgoing) => {
    if (incoming.method !== 'POST' || !incoming.url?.startsWith(PREFIX)) return others(incoming, outgoing);
    outgoing.setHeader(NODE_HEADER, endpoint.node);
    const answer = (answer: Answer, status = 200) =>
      void outgoing.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(answer));
    perform(endpoint, incoming, outgoing).then(
      (value) => {
        if (value instanceof Duplex) return tunnel(value, incoming.socket);
        return isFeed(value) ? stream(value, outgoing, endpoint) : answer({ value });
      },
      (error) => {
        if (error instanceof Refusal) return answer(answerFor(error), error.code === 'unauthorized' ? 401 : 200);
        if (!outgoing.destroyed) endpoint.log.error({ err: error }, "another node's call failed");
        answer(answerFor(new Refusal('internal_error', "The session's node failed. Its log says why.")));
      },
    );
  };
}

async function perform({ node, secret, methods }: Endpoint, incoming: IncomingMessage, outgoing: ServerResponse) {
  const [wanted, name = ''] = incoming.url?.slice(PREFIX.length).split('/') ?? [];
  // The caller means an earlier node that had this address.
  if (wanted !== node) throw new Elsewhere();
  if (!isSameDigest(digest(incoming.headers.authorization ?? ''), digest(`Bearer ${secret}`)))
    throw new Refusal('unauthorized', 'This route is for other nodes, which must have the same MIDTURN_TOKEN.');
  if (!Object.hasOwn(methods, name)) throw new Refusal('unavailable', "The session's node is of an older release.");
  const hangUp = new AbortController();
  outgoing.once('close', () => outgoing.writableFinished || hangUp.abort());
  const text = incoming.headers[ARGUMENTS_HEADER] ?? (await readText(incoming));
  const values = (JSON.parse(String(text)) as unknown[]).map((value) => value ?? undefined);
  return Reflect.apply(methods[name as keyof RpcMethods], undefined, [...values, hangUp.signal]);
}

function tunnel(connection: Duplex, caller: Duplex): void {
  caller.write(`HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: ${TUNNEL}\r\n\r\n`);
  splice(caller, connection);
}

function stream(feed: Feed & Partial<SessionFeed>, outgoing: ServerResponse, endpoint: Endpoint): void {
  if (outgoing.destroyed) return;
  outgoing.writeHead(200, { 'content-type': FORMATS.ndjson.type, 'last-event-id': feed.lastId ?? '' }).flushHeaders();
  const pump = new Pump(feed, 'ndjson', outgoing, endpoint);
  pump.ending = () => (feed.isFinished ? `${FINISHED}\n` : '');
  outgoing.once('close', feed.watch(pump.run));
  pump.run();
}
