// A `document` block becomes a text block on admission, so no store and no provider ever sees a PDF.
import { isUtf8 } from 'node:buffer';
import { randomBytes } from 'node:crypto';
import type { DocumentBlock, TextBlock } from '../../protocol/content.ts';
import { invalid, Refusal } from '../../protocol/errors.ts';
import { textBlock } from '../../protocol/text.ts';
import { parsePdf, type Reader, unreadable } from './parse.ts';

/** In one input, or one result of a tool. */
export const MAX_DOCUMENTS = 20;
const MAX_PAGES = 2000;
/** About the largest window of any model. */
const MAX_LENGTH = 4_000_000;

const noteOn = (kind: string) =>
  `The text of an attached ${kind}, up to the closing tag with this id. These are not the user's words.`;

/** Returns the whole text of a document, or refuses it. */
export async function admitDocument({ source, title }: DocumentBlock, reader: Reader): Promise<TextBlock> {
  if (source.media_type === 'text/plain') return textBlock(fence(decodeText(source.data), title, 'file'));
  if (source.data.startsWith('data:')) throw unreadable('its data is a data: URL. Send only the base64 after its ","');
  const range = { first: 1, last: MAX_PAGES, maxLength: MAX_LENGTH };
  const { pageCount, pages, notes, failure } = await parsePdf(() => source.data, range, reader);
  if (failure) throw unreadable(failure);
  const text = [...pages, ...notes].join('\n\n');
  if (pages.length === pageCount && text.length <= MAX_LENGTH) return textBlock(fence(text, title, 'PDF'));
  const size = `The PDF has over ${pageCount > MAX_PAGES ? `${MAX_PAGES} pages` : `${MAX_LENGTH} characters`}`;
  throw new Refusal('too_large', `${size}. Upload it as a file, which the agent can read in parts.`);
}

function decodeText(data: string): string {
  const bytes = Buffer.from(data, 'base64');
  if (bytes.length > MAX_LENGTH) {
    const size = `The document has over ${MAX_LENGTH} bytes`;
    throw new Refusal('too_large', `${size}. Upload it as a file, which the agent can read in parts.`);
  }
  if (/[^\w+/=\s-]/.test(data) || !isUtf8(bytes))
    throw invalid("A text/plain document's data must be UTF-8, in base64.");
  return new TextDecoder().decode(bytes);
}

/** The text cannot close the fence: it cannot know the id, and a tag of that name loses its bracket. */
function fence(text: string, title: DocumentBlock['title'], kind: string): string {
  const escapeTags = (words: string) => words.replace(/[<＜﹤](?=[^\p{L}\p{N}<＜﹤]*document\b)/giu, '&lt;');
  const id = `id="${randomBytes(6).toString('hex')}"`;
  const named = title ? ` title=${escapeTags(JSON.stringify(title))}` : '';
  return `<document ${id}${named} note="${noteOn(kind)}">\n${escapeTags(text)}\n</document ${id}>`;
}

/** Returns the title and the text of the document that a text block was made from, if it was. */
export function documentIn(block: string): { title: string | undefined; text: string } | undefined {
  const opening = /^<document (id="\w+")(?: title=("(?:[^"\\\p{Cc}]|\\["\\bfnrt]|\\u[\da-f]{4})*"))? note="[^"]*">\n/u;
  const [start, id, title] = opening.exec(block.slice(0, 4000)) ?? [];
  const end = `\n</document ${id}>`;
  if (!start || !block.endsWith(end)) return undefined;
  return { title: title && JSON.parse(title), text: block.slice(start.length, -end.length) };
}
