import { decode, invalid, MAX_VALUES, plainLines, refuseIfTooManyValues } from './decode.ts';

const BOOLEANS: Record<string, boolean> = { true: true, on: true, 1: true, false: false, off: false, 0: false };

export function parseForm(text: string): Record<string, unknown> {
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
export async function parseMultipart(bytes: Buffer, type: string): Promise<Record<string, unknown>> {
  const text = decode(bytes);
  refuseIfTooManyValues(text.split('\r\n--', MAX_VALUES + 1).length);
  const parsed = new Response(text, { headers: { 'content-type': type } }).formData();
  const form = await parsed.catch(() => Promise.reject(invalid('The body is not a valid multipart form. Send JSON.')));
  const read = async ([name, value]: [string, string | Blob]): Promise<[string, string]> => [
    name,
    typeof value === 'string' ? value : await value.text(),
  ];
  return fieldsOf(await Promise.all([...form].map(read)));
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
