// Some servers sign a reply in fields for which the history has no place. Those are stored as redacted thinking, just
// before the block that they belong to. So they follow thinking's rules: ephemeral after an addition, and left out once
// the session's provider or model changes.
import type { Block } from '../../protocol/content.ts';
import { isObject } from '../../protocol/text.ts';
import type { ModelEvent } from '../provider.ts';
import { parseObject } from './call-input.ts';

export type Fields = Record<string, unknown>;

export interface Signed {
  /** Fields of the whole reply, in Chat Completions. */
  message?: Fields;
  /** Fields of the call that follows. */
  call?: Fields;
  /** In Responses, fields of the message or call that follows, and the reasoning items that led to it. */
  item?: Fields;
  reasoning?: Fields[];
}

const PREFIX = 'signed:';

/** `index` is that of a block, or null for the whole reply. */
export const signedEvent = (index: number | null, signed: Signed): ModelEvent => ({
  type: 'signed',
  index,
  text: PREFIX + JSON.stringify(signed),
});

export const signedIn = (block: Block | undefined): Signed | undefined =>
  block?.type === 'redacted_thinking' && block.data.startsWith(PREFIX)
    ? parseObject(block.data.slice(PREFIX.length))
    : undefined;

/** Every router has its own names, such as `extra_content`, `thinking_blocks` and `reasoning_details`. */
const MAY_BE_SIGNED = /^reasoning_(?!content$)|^thinking_|signature|encrypted|^extra_content$|^provider_specific/;
const IS_SIGNED = /signature|encrypted|opaque|redacted|reasoning_details/i;

/** Puts together the signed fields of a message or a call, from the pieces in which they are streamed. */
export class SignedFields {
  readonly #fields = new Map<string, unknown>();

  /** Returns the number of bytes that it took from the piece. */
  add(piece: object): number {
    let bytes = 0;
    for (const [name, value] of Object.entries(piece)) {
      if (!value || !MAY_BE_SIGNED.test(name)) continue;
      bytes += JSON.stringify(value).replace(NO_CONTENT, '').length;
      this.#fields.set(name, joined(this.#fields.get(name), value));
    }
    return bytes;
  }

  get all(): Fields | undefined {
    const signed = [...this.#fields].filter((field) => IS_SIGNED.test(JSON.stringify(field)));
    return signed.length > 0 ? Object.fromEntries(signed) : undefined;
  }
}

/** The labels that every piece repeats are not kept again, so they do not count toward a reply's size. */
const NO_CONTENT = /"(type|format|index)":("[\w.-]{0,40}"|\d{1,9}),?|[{}[\]]/g;

const TEXTS = ['text', 'thinking', 'summary'];

/** It changes `whole`, since a copy for each piece would take quadratic time. */
function joined(whole: unknown, piece: unknown): unknown {
  if (Array.isArray(piece)) return piece.reduce(addEntry, Array.isArray(whole) ? whole : []);
  if (typeof whole === 'string' && typeof piece === 'string') return whole === piece ? whole : whole + piece;
  if (!isObject(piece)) return piece ?? whole;
  const fields = isObject(whole) ? whole : {};
  for (const [name, value] of Object.entries(piece)) {
    if (value === null || name === '__proto__') continue;
    const before = Object.hasOwn(fields, name) ? fields[name] : undefined;
    // The piece that brings the signature may repeat all the text.
    const isMoreText = TEXTS.includes(name) && typeof before === 'string' && !piece.signature;
    fields[name] = isMoreText ? before + value : joined(before, value);
  }
  return fields;
}

function addEntry(entries: unknown[], piece: unknown): unknown[] {
  const last = entries.at(-1);
  if (isObject(last) && isObject(piece) && continues(last, piece)) joined(last, piece);
  else entries.push(piece);
  return entries;
}

/** Encrypted entries come whole. One of text goes on until its signature. */
function continues(last: Fields, piece: Fields): boolean {
  const differs = (name: string) => !!last[name] && !!piece[name] && last[name] !== piece[name];
  if (last.index !== piece.index || ['type', 'id', 'format'].some(differs)) return false;
  if (last.data || last.encrypted_content) return false;
  return !last.signature || !TEXTS.some((name) => piece[name]);
}
