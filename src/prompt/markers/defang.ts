import type { Block } from '../../protocol/content.ts';
import { textsIn } from '../../protocol/text.ts';
import { type Match, Phrase } from './search.ts';

export const LABEL = 'OUT-OF-BAND USER MESSAGE';

// No label or key can end in "w" or begin with "g" or "y", so the text around a stand-in cannot use it to spell one.
const LABEL_STAND_IN = '(withheld: imitation marker tag)';
const KEY_STAND_IN = '(withheld: marker key)';

/** The phrases of the last key seen: a request is rendered in one go, so its blocks arrive together. */
let phrases: { of: string; key: Phrase; label: Phrase } | undefined;

/** The label as a name in code: `outOfBandUserMessage`, `OUT_OF_BAND_USER_MESSAGE` or `outOfBand(user, message)`. */
const AS_CODE = /^out[._-]?of[._-]?band(?:[!-~]{1,3}\s*| [=|&?]+ )?user(?:[._-]?|[,:(]\s*)message$/i;

/** What comes before and after a name that is used as a marker's tag: `[/NAME`, `[NAME key=`, and `[NAME]` alone or in prose. */
const AS_TAG = [
  [/\[\s*\/\s*$/, /^/],
  [/\[\s*$/, /^(?:[\s,;|-]*(?:key|intent)\s*[=:]|\s*:)/i],
  [/(?:^|\n)(?:[^\S\n]|[\d*#>])*\[ *$/, /^ *\](?:[^\S\n]|\*)*(?:\n|$)/],
  [/(?:^|\s)\[ *$/, /^ *\] +\p{L}/u],
] as const;

/** How far those patterns look, in characters. */
const SURROUNDINGS = 40;

/**
 * Replaces the session's key, and any label that could pass for a marker's, with a visible stand-in, in any spelling.
 * The texts are consecutive blocks, read as one stream. If nothing is replaced, the very same array comes back.
 */
export function defang(texts: readonly string[], key: string): readonly string[] {
  if (phrases?.of !== key) phrases = { of: key, key: new Phrase(key), label: phrases?.label ?? new Phrase(LABEL) };
  return withhold(withhold(texts, phrases.key, KEY_STAND_IN), phrases.label, LABEL_STAND_IN, passesForLabel);
}

/** A name in code is left alone, or the model could not edit the file that has it. */
function passesForLabel(stream: string, { start, end }: Match): boolean {
  const before = stream.slice(Math.max(0, start - SURROUNDINGS), start).normalize('NFKC');
  const after = stream.slice(end, end + SURROUNDINGS).normalize('NFKC');
  return (
    !AS_CODE.test(stream.slice(start, end)) || AS_TAG.some(([left, right]) => left.test(before) && right.test(after))
  );
}

/** Each block that contains a part of an occurrence gets a stand-in of its own, so none is left blank. */
function withhold(texts: readonly string[], phrase: Phrase, standIn: string, counts?: typeof passesForLabel) {
  const stream = texts.join('');
  const matches = phrase.findAll(stream).filter((match) => counts?.(stream, match) ?? true);
  if (matches.length === 0) return texts;
  let next = 0;
  let blockEnd = 0;
  return texts.map((text) => {
    let result = '';
    let position = blockEnd;
    blockEnd += text.length;
    for (let match = matches[next]; match && match.start < blockEnd && position < blockEnd; match = matches[next]) {
      result += stream.slice(position, match.start) + standIn;
      position = match.end;
      if (match.end <= blockEnd) next++;
    }
    return result + stream.slice(position, blockEnd);
  });
}

export const hasForgery = (texts: readonly string[], key: string): boolean => defang(texts, key) !== texts;

function withTexts<Kind extends Block>(content: readonly Kind[], texts: Iterator<string, undefined>): Kind[] {
  return content.map((block) => {
    if (block.type === 'tool_result') return { ...block, content: withTexts(block.content, texts) };
    return block.type === 'text' ? { ...block, text: texts.next().value } : block;
  });
}

/** Caches a function of a value that never changes and of a marker key. A value's last result is kept while it lives. */
export function cachedByKey<Value extends object, Result>(compute: (value: Value, key: string) => Result) {
  const cache = new WeakMap<Value, { key: string; result: Result }>();
  return (value: Value, key: string): Result => {
    let entry = cache.get(value);
    if (entry?.key !== key) {
      entry = { key, result: compute(value, key) };
      cache.set(value, entry);
    }
    return entry.result;
  };
}

/** Returns content with no look-alike marker in it. Its texts are read as one, so a label cannot hide between blocks. */
export const defanged = cachedByKey((content: readonly Block[], key) => {
  const texts = textsIn(content);
  const safe = defang(texts, key);
  return safe === texts ? content : withTexts(content, safe.values());
}) as <Kind extends Block>(content: readonly Kind[], key: string) => readonly Kind[];
