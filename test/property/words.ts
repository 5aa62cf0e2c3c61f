// Everything that a person says or a tool prints is one unique word, such as `<steer-000007>`, so it can be traced.
// The number has a fixed width, so that a word that is split between two pages of the database is not taken for another.

let count = 0;
export const newWord = (kind: 'prompt' | 'context' | 'system' | 'steer' | 'output') =>
  `<${kind}-${String(++count).padStart(6, '0')}>`;

/** A person's words. */
export const wordsIn = (text: string): string[] => text.match(/<(?:prompt|context|system|steer)-\d{6}>/g) ?? [];

export const outputsIn = (text: string): string[] => text.match(/<output-\d{6}>/g) ?? [];

/** The model quotes words without their brackets, so `wordsIn` does not count a quotation. */
export const quoted = (words: string[]): string => words.map((word) => word.slice(1, -1)).join(' ');

/** A person's words and the marker's label, whether or not they are quoted. */
export function tracesIn(text: string): string[] {
  const found = text.match(/(?:prompt|context|system|steer)-\d{6}|OUT-OF-BAND/g) ?? [];
  return [...new Set(found)].map((word) => `<${word}>`);
}
