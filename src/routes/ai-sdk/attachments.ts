// A user's parts as a session's blocks, and back. The model gets images, PDFs and text, and the path of any other file.
import { isUtf8 } from 'node:buffer';
import { documentIn } from '../../content/pdf/document.ts';
import { digest } from '../../ids.ts';
import type { UiMessage, UiPart } from '../../protocol/chat.ts';
import { type Block, documentBlock, fileBlock, type SentBlock } from '../../protocol/content.ts';
import { invalid, Refusal } from '../../protocol/errors.ts';
import { isBlank, textBlock } from '../../protocol/text.ts';
import { quote } from '../../workspace/paths.ts';

/** Longer text goes to the workdir if the token allows that, so that it does not fill the model's window. */
const INLINE_TEXT_BYTES = 256 * 1024;

/** At four bytes each, these fit in a file's name. */
const NAME_CHARACTERS = 60;

export interface Upload {
  path: string;
  bytes: Buffer;
}

/** The blocks of a message, and the files to put in the workdir before those are sent. */
export function readMessage({ id, parts }: UiMessage, mayUpload: boolean): { content: SentBlock[]; uploads: Upload[] } {
  const uploads: Upload[] = [];
  const readFile = ({ url = '', filename }: UiPart): SentBlock => {
    const name = filename || 'file';
    const [start, mediaType] = /^data:([^;,]*)[^,]{0,200};base64,/.exec(url.slice(0, 500)) ?? [];
    if (!start) throw invalid(`The file ${quote(name)} must come as a data: URL, in base64.`);
    const data = url.slice(start.length);
    const block = fileBlock(mediaType, data, filename ?? undefined);
    if (block) return block;
    // Browsers give most source files no media type, or a wrong one, so the bytes decide.
    const bytes = Buffer.from(data, 'base64');
    const isText = isUtf8(bytes) && !bytes.includes(0);
    if (isText && (bytes.length <= INLINE_TEXT_BYTES || !mayUpload)) return documentBlock('text/plain', data, name);
    if (!mayUpload) {
      const why = `The file ${quote(name)} is not UTF-8 text, a PDF, or a JPEG, PNG, GIF or WebP image`;
      throw new Refusal('forbidden', `${why}. To put it in the workdir, this token needs the scope "files".`);
    }
    const path = pathFor(name, `${id} ${data}`);
    uploads.push({ path, bytes });
    return textBlock(`Attached file, in the working directory: ${path}`);
  };
  const content = parts.flatMap((part) => {
    if (part.type === 'file') return [readFile(part)];
    const { type, text = '', providerMetadata } = part;
    if (providerMetadata?.midturn?.forgotten) throw invalid("That message's words were not kept. Send them again.");
    return type === 'text' && !isBlank(text) ? [textBlock(text)] : [];
  });
  if (content.length === 0) throw invalid('The last message has no text and no file.');
  return { content, uploads };
}

/** The path follows from the message and the file, so it is new unless the request is a repeat. */
function pathFor(filename: string, identity: string): string {
  const prefix = digest(identity).replace(/[-_]/g, '').slice(0, 10);
  const safe = filename.replace(/^.*[/\\]/s, '').replace(/[^\p{L}\p{M}\p{N}._-]/gu, '_');
  return `uploads/${prefix}-${[...safe].slice(-NAME_CHARACTERS).join('')}`;
}

/** A document is stored as its text, so a PDF comes back as a text file. */
export function userPartsOf(block: Block): UiPart[] {
  if (block.type === 'image') return [filePart(block.source.media_type, block.source.data)];
  if (block.type !== 'text') return [];
  const document = documentIn(block.text);
  if (!document) return [{ type: 'text', text: block.text }];
  return [{ ...filePart('text/plain', Buffer.from(document.text).toString('base64')), filename: document.title }];
}

const filePart = (mediaType: string, data: string): UiPart => ({
  type: 'file',
  mediaType,
  url: `data:${mediaType};base64,${data}`,
});
