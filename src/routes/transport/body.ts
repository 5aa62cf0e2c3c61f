import type { Readable } from 'node:stream';
import type { Context } from 'hono';
import { HEAVY_BYTES, yieldToEventLoop } from '../../event-loop.ts';
import { Refusal } from '../../protocol/errors.ts';
import { measureJson, withoutNulls } from '../../protocol/json.ts';
import { wellFormed } from '../../protocol/text.ts';
import type { Route, Services } from '../route.ts';
import type { Connection } from './connection.ts';
import { decode, invalid, plainLines, refuseIfTooManyValues } from './decode.ts';
import { parseForm, parseMultipart } from './forms.ts';
import type { InFlight } from './in-flight.ts';

/** A body is held in memory until it is whole. Only a file, which is not, may take longer. */
const BODY_MS = 300_000;

const NO_ROOM =
  'Too many large bodies are on their way, and this one had held the most for the longest. Send it again.';

type Source = Pick<Context<{ Bindings: Connection }>, 'req' | 'env'>;

/**
 * Reads a body as people really send it, and gives what clean JSON with the same meaning would have. The body counts
 * as in flight until the caller releases its connection.
 */
export async function readBody(source: Source, route: Route, { settings, inFlight }: Services): Promise<unknown> {
  const bytes = await readBytes(source, settings.maxBodyBytes, inFlight);
  if (bytes.length > HEAVY_BYTES) await yieldToEventLoop();
  const type = source.req.header('content-type') ?? '';
  const isType = (name: string) => route.takesText && type.toLowerCase().startsWith(name);
  if (isType('multipart/form-data')) return parseMultipart(bytes, type);

  const text = decode(bytes).trim();
  if (text === '') return {};
  if (!text.startsWith('{')) {
    if (isType('text/plain')) return { text: plainLines(text) };
    if (isType('application/x-www-form-urlencoded')) return parseForm(text);
    throw invalid('The body must be a JSON object, opening with "{".');
  }
  const fields = parseJson(text, settings.maxJsonDepth);
  // Serialisers also write nulls into the blocks and tools of a body. Free-form values, such as metadata, keep theirs.
  for (const [name, value] of Object.entries(fields))
    if (Array.isArray(value)) fields[name] = value.map((item) => withoutNulls(item));
  return withoutNulls(fields, (name) => route.body?.shape[name] !== undefined && !route.clearsOnNull);
}

function readBytes({ req, env: connection }: Source, limit: number, inFlight: InFlight): Promise<Buffer> {
  const tooLarge = () => new Refusal('too_large', `The body is larger than ${limit} bytes. Send less.`);
  if (Number(req.header('content-length')) > limit) throw tooLarge();
  const encoding = req.header('content-encoding');
  if (encoding && encoding !== 'identity')
    throw invalid('The body is compressed. Send plain UTF-8, with no Content-Encoding.');
  const incoming = connection.body();
  const cutShort = () => invalid('The connection closed before the whole body came. Send it again.');
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    const take = (chunk: Buffer) => {
      size += chunk.length;
      if (size > limit) return refuse(tooLarge());
      chunks.push(chunk);
      inFlight.hold(connection, size, giveWay);
    };
    const refuse = (refusal: Refusal) => {
      chunks.length = 0;
      incoming.off('data', take);
      inFlight.release(connection);
      reject(refusal);
    };
    const giveWay = () => incoming.readableEnded || refuse(new Refusal('unavailable', NO_ROOM));
    const timer = setTimeout(() => incoming.destroy(cutShort()), BODY_MS).unref();
    incoming.once('close', () => clearTimeout(timer));
    incoming.on('data', take);
    pace(incoming);
    incoming.on('end', () => resolve(Buffer.concat(chunks.splice(0))));
    incoming.on('error', (error) => reject(error instanceof Refusal ? error : cutShort()));
  });
}

/** Node reads up to 2 MB from each socket in one turn of the event loop, which with many of them takes too long. */
function pace(incoming: Readable): void {
  let unpaced = 0;
  incoming.on('data', ({ length }: Buffer) => {
    unpaced += length;
    if (unpaced < HEAVY_BYTES) return;
    unpaced = 0;
    incoming.pause();
    void yieldToEventLoop().then(() => incoming.resume());
  });
}

function parseJson(text: string, maxDepth: number): Record<string, unknown> {
  const { depth, values } = measureJson(text);
  if (depth > maxDepth) throw new Refusal('too_large', `The JSON is nested more than ${maxDepth} deep. Flatten it.`);
  refuseIfTooManyValues(values);
  try {
    // The text is well formed, so only an escape can make half a character.
    return /\\ud/i.test(text) ? wellFormed(JSON.parse(text)) : JSON.parse(text);
  } catch (error) {
    const place = /at position \d+/.exec(String(error))?.[0];
    throw invalid(`The body is not valid JSON${place ? ` ${place}` : ''}. Check its quotes, commas and braces.`);
  }
}
