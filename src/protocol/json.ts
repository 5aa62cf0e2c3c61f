import { isObject } from './text.ts';

/** Measures JSON text without parsing it, so that a deep or crowded one costs no memory and no stack. */
export function measureJson(text: string): { depth: number; values: number } {
  let [depth, open, values] = [0, 0, 1];
  for (let i = 0; i < text.length; i++) {
    const character = text[i];
    if (character === '"') i = endOfString(text, i);
    else if (character === ',') values++;
    else if (character === '}' || character === ']') open--;
    else if (character === '{' || character === '[') depth = Math.max(depth, ++open);
  }
  return { depth, values };
}

/** The place of the quote that closes the string at `start`. Most of a large body is in strings, and a search is quick. */
function endOfString(text: string, start: number): number {
  for (let end = text.indexOf('"', start + 1); end >= 0; end = text.indexOf('"', end + 1)) {
    let before = end - 1;
    while (text[before] === '\\') before--;
    if ((end - before) % 2 === 1) return end;
  }
  return text.length;
}

/** Removes an object's null fields, or those of them that `meansAbsent` picks. Any other value stays as it is. */
export function withoutNulls(given: unknown, meansAbsent = (_name: string) => true): unknown {
  if (!isObject(given)) return given;
  return Object.fromEntries(Object.entries(given).filter(([name, value]) => value !== null || !meansAbsent(name)));
}
