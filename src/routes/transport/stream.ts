import type { Feed, Format, Sendable } from '../../protocol/frame.ts';
import type { Call } from '../route.ts';
import { FORMATS, Pump } from './pump.ts';

/** Answers with a feed. It is read only as fast as the viewer reads. */
export function stream(call: Call<never, { format?: Format | undefined }>, feed: Feed<Sendable>, more = {}): Response {
  const { connection, bearer, tokens, metrics, settings, context } = call;
  const format = call.query.format ?? 'sse';
  const headers = {
    'content-type': FORMATS[format].type,
    'cache-control': 'no-store, no-transform',
    'x-accel-buffering': 'no',
    ...more,
  };
  if (context.req.method === 'HEAD' || context.req.raw.signal.aborted) {
    feed.watch(() => undefined)();
    return new Response(null, { headers });
  }

  const cors = settings.corsOrigins.length > 0 ? { ...Object.fromEntries(context.res.headers), vary: 'Origin' } : {};
  const { out, response } = connection.openStream(headers, cors);
  const pump = new Pump(feed, format, out, call);
  const releases = [feed.watch(pump.run), bearer && tokens.onInvalid(bearer, () => pump.end())];
  metrics.openStreams++;
  out.once('close', () => {
    metrics.openStreams--;
    for (const release of releases) release?.();
  });
  pump.run();
  return response;
}
