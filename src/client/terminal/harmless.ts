/** Every control character but tab and newline, and the marks that make text read in another order. */
const HARMFUL = /(?![\t\n])[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu;

/**
 * Shows each character that a terminal would obey as a symbol, such as ␛. Someone who approves a command
 * sees that it is there, and since no sequence is parsed, it makes no difference where a stream splits one.
 */
export const harmless = (text: string): string =>
  text.replace(HARMFUL, (character) => {
    const code = character.charCodeAt(0);
    return code < 0x20 ? String.fromCharCode(0x2400 + code) : `<U+${code.toString(16).toUpperCase().padStart(4, '0')}>`;
  });
