// `write` makes a file, or replaces one that the model has seen in full.
import { HEAVY_BYTES, yieldToEventLoop } from '../../event-loop.ts';
import type { OpenFile } from '../../workspace/file.ts';
import {
  BOM,
  encode,
  type FileCall,
  ignoringMissing,
  open,
  save,
  scan,
  scanForChange,
  type TextFacts,
} from './text-file.ts';

/** A larger file whose line ends are mixed gets its usual end throughout. */
const MAX_MIXED_BYTES = 2 ** 20;

/** Splits a text into lines and their ends, in turn. */
const LINE_END = /(\r?\n)/;

const UNSEEN = {
  none: 'exists, and you have not read it. Read it first, and write it in a later reply',
  outdated: 'has changed since you last saw all of it. Read it again, and keep the changes that are not yours',
  part: 'has parts that you have not read. Read the rest first, or use edit. To discard it unread, remove it first',
};

export async function write({ content }: { content: string }, call: FileCall): Promise<string> {
  const { seen, session_id, name, path } = call;
  if (name.endsWith('/')) throw new Error(`${name} names a folder. Give a file in it, and the folder is made too.`);
  const old = await open(call, 'write').catch(ignoringMissing);
  try {
    const facts = old && (await scanForChange(old, call));
    const known = facts ? seen.howMuch(session_id, { path, hash: facts.hash }) : 'all';
    const isNewAndEmpty = known === 'none' && old?.stats.size === 0n;
    if (known !== 'all' && !isNewAndEmpty) throw new Error(`${name} ${UNSEEN[known]}. Nothing was written.`);
    if (content.length > HEAVY_BYTES) await yieldToEventLoop();
    const bytes = old && facts ? await inFormatOf(old, facts, content, call.signal) : Buffer.from(content);
    const { hash, note } = await save(call, old, (append) => append(bytes));
    seen.noteWritten(session_id, { path, hash });
    return `wrote ${bytes.length} bytes to ${name}${facts ? describeFormat(facts) : ''}${note}`;
  } finally {
    await old?.handle.close();
  }
}

async function inFormatOf(old: OpenFile, facts: TextFacts, content: string, signal: AbortSignal): Promise<Buffer> {
  const { encoding, hasBom, hasMixedEnds, lineEnd = '\n' } = facts;
  let text = hasBom && !content.startsWith(BOM) ? BOM + content : content;
  if (hasMixedEnds && old.stats.size <= MAX_MIXED_BYTES) {
    const slices: string[] = [];
    await scan(old.handle, signal, (slice) => slices.push(slice));
    text = withEndsOf(slices.join(''), text, lineEnd);
  } else if (lineEnd !== '\n') {
    // A model types \n whatever the file has. So a \r\n that it writes to a file of \n is meant, and stays.
    text = text.replace(/\r?\n/g, lineEnd);
  }
  return encode(text, encoding);
}

/** Gives each line the end that the same line had in the old text, and a new line the usual end. */
function withEndsOf(oldText: string, text: string, usualEnd: string): string {
  const ends = new Map<string, string[]>();
  const parts = oldText.split(LINE_END);
  for (let at = parts.length - 3; at >= 0; at -= 2) {
    const [line = '', end = ''] = parts.slice(at, at + 2);
    if (!ends.get(line)?.push(end)) ends.set(line, [end]);
  }
  return text
    .split(LINE_END)
    .map((part, at, all) => (at % 2 === 0 ? part : (ends.get(all[at - 1] ?? '')?.pop() ?? usualEnd)))
    .join('');
}

function describeFormat({ encoding, hasBom, lineEnd }: TextFacts): string {
  const kept = [
    hasBom && `${encoding.toUpperCase()} byte-order mark`,
    lineEnd === '\r\n' && 'CRLF line ends',
    lineEnd === '\r' && 'CR line ends',
  ].filter(Boolean);
  return kept.length > 0 ? `, keeping its ${kept.join(' and ')}` : '';
}
