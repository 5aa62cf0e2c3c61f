import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response';
import type { Feed, Format } from '../protocol/frame.ts';
import { FORMATS, Pump } from './pump.ts';
import type { Call } from './route.ts';

/** Answers with a feed. It is written to the socket itself, which alone can tell that a viewer has stalled. */
export function stream(call: Call<never, { format?: Format | undefined }>, feed: Feed): Response {
  const { incoming, outgoing, bearer, tokens, metrics, settings, context } = call;
  const format = call.query.format ?? 'sse';
  const headers = {
    'content-type': FORMATS[format].type,
    'cache-control': 'no-store, no-transform',
    'x-accel-buffering': 'no',
  };
  if (incoming.method === 'HEAD' || outgoing.destroyed) {
    feed.watch(() => undefined)();
    return new Response(null, { headers });
  }

  // The CORS middleware has put its headers on a response that will not be sent.
  const cors = settings.corsOrigins.length > 0 && { ...Object.fromEntries(context.res.headers), vary: 'Origin' };
  outgoing.writeHead(200, { ...cors, ...headers });
  // The headers share a packet with the first frames, if there are any yet. It is the socket that is corked, because
  // on Node 24 a corked response that fills up may never emit `drain`.
  const { socket } = outgoing;
  socket?.cork();
  outgoing.flushHeaders();
  process.nextTick(() => socket?.uncork());
  const pump = new Pump(feed, format, outgoing, settings);
  const releases = [feed.watch(pump.run), bearer && tokens.onInvalid(bearer, () => pump.end())];
  metrics.openStreams++;
  outgoing.once('close', () => {
    metrics.openStreams--;
    for (const release of releases) release?.();
  });
  pump.run();
  return RESPONSE_ALREADY_SENT;
}
