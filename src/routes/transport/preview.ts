// Serves the previews' host names. No request for one reaches the API, whatever its path.
import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import { addAbortSignal, Duplex } from 'node:stream';
import { yieldToEventLoop } from '../../event-loop.ts';
import { answerPlainly, endToEnd, relay, untilClosed } from '../../exec/network/relay.ts';
import { Refusal, STATUS_OF } from '../../protocol/errors.ts';
import { Slots } from '../../slots.ts';
import type { Services } from '../route.ts';

type Parts = Pick<Services, 'sessions' | 'tokens' | 'settings' | 'log'>;

/** Passes on every request that is not for a preview. */
export function servePreviews(parts: Parts, others: RequestListener): RequestListener {
  const domain = parts.settings.previewDomain?.replace(/^https?:\/\/|:\d+$/g, '');
  // The API itself may have a name under localhost, so there only a label as long as a preview's counts.
  const [label, suffix] = domain ? ['.+', domain.replaceAll('.', '\\.')] : ['[^.]{32,}', 'localhost'];
  const pattern = new RegExp(`^(${label})\\.${suffix}\\.?(?::\\d+)?$`, 'i');
  return (request, reply) => {
    const found = pattern.exec(request.headers.host ?? '')?.[1];
    if (!found) return others(request, reply);
    show(parts, found.toLowerCase(), reply).catch((error) => {
      if (error instanceof Refusal) return answerPlainly(reply, STATUS_OF[error.code], error.message);
      parts.log.error({ err: error }, 'a preview failed');
      answerPlainly(reply, 500, 'The server failed. Its log says why.');
    });
  };
}

async function show({ sessions, tokens }: Parts, label: string, reply: ServerResponse): Promise<void> {
  const { req: request } = reply;
  const { signal } = untilClosed(reply);
  const preview = await sessions.previews.find(label);
  if (!preview) throw new Refusal('not_found', 'There is no such preview, or it has ended.');
  sessions.previews.onEnded(preview, signal, () => request.socket.destroy());
  const socket = await sessions.node.connect(preview.session_id, preview.port);
  if (!socket)
    return answerPlainly(reply, 502, `Nothing in the session listens on port ${preview.port}. Start its dev server.`);
  addAbortSignal(signal, socket);
  if (signal.aborted) return;
  // The host name is the secret, so by default the page's links do not tell it to other sites.
  reply.setHeader('referrer-policy', 'same-origin');
  relay(reply, paced(socket), withoutCredentials(request, tokens));
}

/** Takes Midturn's tokens out of the two places where clients put them. The app's own pass. */
function withoutCredentials({ headers: given, url = '/' }: IncomingMessage, tokens: Parts['tokens']) {
  const headers = endToEnd(given);
  if (given.authorization?.split(' ').some((word) => tokens.isSecret(word))) delete headers.authorization;
  const upgrade = given.upgrade?.toLowerCase() === 'websocket' && { connection: 'upgrade', upgrade: 'websocket' };
  const path = url.replace(/(?<=[?&])token=[^&]*&?/g, (parameter) =>
    tokens.isSecret(new URLSearchParams(parameter).get('token') ?? '') ? '' : parameter,
  );
  return { path, headers: { ...headers, ...upgrade } };
}

const SLICE_BYTES = 4096;
const MAX_BUSY_MS = 1;

const parsing = new Slots(1);
let busyMs = 0;

/**
 * The dev server chooses how costly its bytes are to parse, as with chunks of one byte. So all previews take turns, a
 * slice at a time, and pause together whenever they have been busy for a moment.
 */
function paced(socket: Duplex): Duplex {
  let onWanted = () => {};
  const stream = new Duplex({
    read: () => onWanted(),
    write: (chunk, _encoding, done) => socket.write(chunk, done),
    final: (done) => socket.end(done),
    destroy(error, done) {
      socket.destroy();
      onWanted();
      done(error);
    },
  });
  const pass = async (slice: Buffer) => {
    const [free, began] = [await parsing.take(), performance.now()];
    const wanted = new Promise<void>((resolve) => {
      onWanted = resolve;
      if (stream.destroyed || stream.push(slice)) resolve();
    });
    // The writes that follow from the slice are made in the next tick.
    await new Promise((resolve) => process.nextTick(resolve));
    busyMs += performance.now() - began;
    if (busyMs >= MAX_BUSY_MS) {
      await yieldToEventLoop();
      busyMs = 0;
    }
    free();
    return wanted;
  };
  const passAll = async () => {
    for await (const chunk of socket)
      for (let at = 0; at < chunk.length; at += SLICE_BYTES) await pass(chunk.subarray(at, at + SLICE_BYTES));
    stream.push(null);
  };
  passAll().catch((error) => stream.destroy(error));
  return stream.on('error', () => undefined);
}
