import { isObject } from './text.ts';

/** Measures JSON text without parsing it, so that a deep or crowded one costs no memory and no stack. */
export function measureJson(text: string): { depth: number; values: number } {
  let [depth, open, values] = [0, 0, 1];
  let inString = false;
  for (let i = 0; i < text.length; i++) {
    const character = text[i];
    if (character === '"') inString = !inString;
    else if (inString) i += character === '\\' ? 1 : 0;
    else if (character === ',') values++;
    else if (character === '}' || character === ']') open--;
    else if (character === '{' || character === '[') depth = Math.max(depth, ++open);
  }
  return { depth, values };
}

/** Removes an object's null fields, or those of them that `meansAbsent` picks. Any other value stays as it is. */
export function withoutNulls(given: unknown, meansAbsent = (_name: string) => true): unknown {
  if (!isObject(given)) return given;
  return Object.fromEntries(Object.entries(given).filter(([name, value]) => value !== null || !meansAbsent(name)));
}
