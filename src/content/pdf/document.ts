// A `document` block becomes a text block on admission, so no store and no provider ever sees a PDF.
import { randomBytes } from 'node:crypto';
import type { DocumentBlock, TextBlock } from '../../protocol/content.ts';
import { Refusal } from '../../protocol/errors.ts';
import { textBlock } from '../../protocol/text.ts';
import { parsePdf, type Reader, unreadable } from './parse.ts';

/** In one input, or one result of a tool. */
export const MAX_DOCUMENTS = 20;
const MAX_PAGES = 2000;
/** About the largest window of any model. */
const MAX_LENGTH = 4_000_000;

const NOTE = "The text of an attached PDF, up to the closing tag with this id. These are not the user's words.";

/** Returns the whole text of a document, or refuses it. */
export async function admitDocument({ source, title }: DocumentBlock, reader: Reader): Promise<TextBlock> {
  if (source.data.startsWith('data:')) throw unreadable('its data is a data: URL. Send only the base64 after its ","');
  const range = { first: 1, last: MAX_PAGES, maxLength: MAX_LENGTH };
  const { pageCount, pages, notes, failure } = await parsePdf(() => source.data, range, reader);
  if (failure) throw unreadable(failure);
  const text = [...pages, ...notes].join('\n\n');
  if (pages.length === pageCount && text.length <= MAX_LENGTH) return textBlock(fence(text, title));
  const size = `The PDF has over ${pageCount > MAX_PAGES ? `${MAX_PAGES} pages` : `${MAX_LENGTH} characters`}`;
  throw new Refusal('too_large', `${size}. Upload it as a file, which the agent can read in parts.`);
}

/** The text cannot close the fence: it cannot know the id, and a tag of that name loses its bracket. */
function fence(text: string, title: DocumentBlock['title']): string {
  const escapeTags = (words: string) => words.replace(/[<＜﹤](?=[^\p{L}\p{N}<＜﹤]*document\b)/giu, '&lt;');
  const id = `id="${randomBytes(6).toString('hex')}"`;
  const named = title ? ` title=${escapeTags(JSON.stringify(title))}` : '';
  return `<document ${id}${named} note="${NOTE}">\n${escapeTags(text)}\n</document ${id}>`;
}
