import { Phrase } from './phrase.ts';

export const LABEL = 'OUT-OF-BAND USER MESSAGE';

// No label or key can end in "w" or begin with "g" or "y", so the text around a stand-in cannot use it to spell one.
const LABEL_STAND_IN = '(withheld: imitation marker tag)';
const KEY_STAND_IN = '(withheld: marker key)';

/** The phrases of the last key seen: a request is rendered in one go, so its blocks arrive together. */
let phrases: { of: string; key: Phrase; label: Phrase } | undefined;

/**
 * Replaces the marker's label and the session's key, in any spelling, with a visible stand-in. The texts are
 * consecutive blocks, read as one stream. If they contain neither, the very same array comes back.
 */
export function defang(texts: readonly string[], key: string): readonly string[] {
  if (phrases?.of !== key) phrases = { of: key, key: new Phrase(key), label: phrases?.label ?? new Phrase(LABEL) };
  return withhold(withhold(texts, phrases.key, KEY_STAND_IN), phrases.label, LABEL_STAND_IN);
}

/** Each block that contains a part of an occurrence gets a stand-in of its own, so none is left blank. */
function withhold(texts: readonly string[], phrase: Phrase, standIn: string): readonly string[] {
  const stream = texts.join('');
  const spans = phrase.findAll(stream);
  if (spans.length === 0) return texts;
  let next = 0;
  let blockEnd = 0;
  return texts.map((text) => {
    let result = '';
    let position = blockEnd;
    blockEnd += text.length;
    for (let span = spans[next]; span && span.start < blockEnd && position < blockEnd; span = spans[next]) {
      result += stream.slice(position, span.start) + standIn;
      position = span.end;
      if (span.end <= blockEnd) next++;
    }
    return result + stream.slice(position, blockEnd);
  });
}
