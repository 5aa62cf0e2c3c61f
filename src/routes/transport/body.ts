// Reads a request's body, within its limits: JSON, plain text or a form.

import { isUtf8 } from 'node:buffer';
import type { Readable } from 'node:stream';
import { getBOMEncoding, legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import type { Context } from 'hono';
import { HEAVY_BYTES, yieldToEventLoop } from '../../event-loop.ts';
import { invalid, Refusal } from '../../protocol/errors.ts';
import { measureJson, withoutNulls } from '../../protocol/json.ts';
import { wellFormed } from '../../protocol/text.ts';
import type { Route, Services } from '../route.ts';
import type { Connection } from './connection.ts';
import type { InFlight } from './in-flight.ts';

/** A body is held in memory until it is whole. Only a file, which is not, may take longer. */
const BODY_MS = 300_000;

const EVICTED =
  'Too many large bodies are on their way, and this one had held the most for the longest. Send it again.';

type Source = Pick<Context<{ Bindings: Connection }>, 'req' | 'env'>;

/**
 * Reads a body as people really send it, and returns what clean JSON with the same meaning would. The body counts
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
      inFlight.hold(connection, size, evict);
    };
    const refuse = (refusal: Refusal) => {
      chunks.length = 0;
      incoming.off('data', take);
      inFlight.release(connection);
      reject(refusal);
    };
    const evict = () => incoming.readableEnded || refuse(new Refusal('unavailable', EVICTED));
    const timer = setTimeout(() => incoming.destroy(cutShort()), BODY_MS).unref();
    incoming.once('close', () => clearTimeout(timer));
    incoming.on('data', take);
    throttle(incoming);
    incoming.on('end', () => resolve(Buffer.concat(chunks.splice(0))));
    incoming.on('error', (error) => reject(error instanceof Refusal ? error : cutShort()));
  });
}

/** Node reads up to 2 MB from each socket in one event loop iteration, which takes too long with many sockets. */
function throttle(incoming: Readable): void {
  let sincePause = 0;
  incoming.on('data', ({ length }: Buffer) => {
    sincePause += length;
    if (sincePause < HEAVY_BYTES) return;
    sincePause = 0;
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

/** Validation makes a record of each bad value, and millions of those would exhaust the heap. */
const MAX_VALUES = 50_000;

function refuseIfTooManyValues(values: number): void {
  if (values > MAX_VALUES) throw new Refusal('too_large', `The body has more than ${MAX_VALUES} values. Send fewer.`);
}

const plainLines = (text: string): string => text.replace(/\r\n?/g, '\n');

/** UTF-8, or UTF-16 that says so with a byte-order mark. Any other encoding would be a guess, and is refused. */
function decode(bytes: Buffer): string {
  const text = legacyHookDecode(bytes);
  const advice = 'Send UTF-8; in PowerShell, add -ContentType "application/json; charset=utf-8".';
  const isValid = getBOMEncoding(bytes)?.startsWith('utf-16') ? bytes.length % 2 === 0 : isUtf8(bytes);
  if (!isValid) throw invalid(`The body is not UTF-8 text. ${advice}`);
  if (text.includes('\0')) throw invalid(`The body holds a NUL, as binary data, UTF-16 and UTF-32 do. ${advice}`);
  return text;
}

const BOOLEANS: Record<string, boolean> = { true: true, on: true, 1: true, false: false, off: false, 0: false };

function parseForm(text: string): Record<string, unknown> {
  const parts = text.split('&', MAX_VALUES + 1);
  refuseIfTooManyValues(parts.length);
  const pairs = parts.filter(Boolean);
  if (pairs.some((pair) => !pair.includes('='))) {
    throw invalid(
      'The body is neither a JSON object nor a form of name=value pairs. ' +
        'Send {"text": "…"}, use curl --data-urlencode "text=…", or set "Content-Type: text/plain".',
    );
  }
  return fieldsOf(pairs.map((pair) => pair.split(/=(.*)/s, 2).map(decodePart) as [string, string]));
}

/** URLSearchParams would turn bytes that are not UTF-8 into replacement characters, with no error. */
function decodePart(part: string): string {
  const toByte = (_: string, hex: string) => String.fromCharCode(Number.parseInt(hex, 16));
  const escaped = Buffer.from(part.replaceAll('+', ' ')).toString('latin1');
  return decode(Buffer.from(escaped.replace(/%([\da-f]{2})/gi, toByte), 'latin1'));
}

/** What `curl -F` and a browser's FormData send. Only text fields are taken. */
async function parseMultipart(bytes: Buffer, type: string): Promise<Record<string, unknown>> {
  const text = decode(bytes);
  refuseIfTooManyValues(text.split('\r\n--', MAX_VALUES + 1).length);
  const parsed = new Response(text, { headers: { 'content-type': type } }).formData();
  const form = await parsed.catch(() => Promise.reject(invalid('The body is not a valid multipart form. Send JSON.')));
  const pairs: [string, string][] = [];
  for (const [name, value] of form) pairs.push([name, typeof value === 'string' ? value : await value.text()]);
  return fieldsOf(pairs);
}

/** A form has only strings, and sends a field that was left empty as an empty one. */
function fieldsOf(pairs: [string, string][]): Record<string, unknown> {
  const fields = new Map<string, unknown>();
  for (const [name, given] of pairs) {
    if (fields.has(name)) throw invalid(`The form gives ${JSON.stringify(name)} twice. Give each field once.`);
    const value = plainLines(given).trim();
    if (value) fields.set(name, typed(name, value));
  }
  return Object.fromEntries(fields);
}

function typed(name: string, value: string): unknown {
  if (name === 'persist' && Object.hasOwn(BOOLEANS, value)) return BOOLEANS[value];
  return name === 'max_wait_ms' && /^\d+$/.test(value) ? Number(value) : value;
}
