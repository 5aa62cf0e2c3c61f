// Everything that a person says or a tool prints is one unique word, such as `<steer-7>`, so it can be traced.

let count = 0;
export const newWord = (kind: 'prompt' | 'context' | 'steer' | 'output') => `<${kind}-${++count}>`;

/** A person's words. */
export const wordsIn = (text: string): string[] => text.match(/<(?:prompt|context|steer)-\d+>/g) ?? [];

export const outputsIn = (text: string): string[] => text.match(/<output-\d+>/g) ?? [];
