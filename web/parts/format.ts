import { formatCost } from '../../src/client/notices.ts';
import type { Usage } from '../../src/protocol/usage.ts';

const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumFractionDigits: 1 });

export const count = (n: number): string => compact.format(n).replace('K', 'k');

export const bytes = (n: number): string =>
  n < 1000 ? `${n} B` : `${count(n).replace('B', 'G').replace(/\D$/, ' $&')}B`;

export const cost = (amount: number): string => `cost ${formatCost(amount)}`;

export const plural = (n: number, noun: string): string => `${n} ${noun}${n === 1 ? '' : 's'}`;

/** The API's `input_tokens` leaves out what was read from the cache or written to it. */
export const inputTokens = (usage: Usage): number =>
  usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens;

export function duration(from: string, to: string): string {
  const seconds = Math.max(0, Date.parse(to) - Date.parse(from)) / 1000;
  if (seconds < 0.1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  const whole = Math.round(seconds);
  return whole < 60 ? `${whole} s` : `${Math.floor(whole / 60)} min ${whole % 60} s`;
}

const clock = new Intl.DateTimeFormat(undefined, { timeStyle: 'short' });
const calendar = new Intl.DateTimeFormat(undefined, {
  month: 'short',
  day: 'numeric',
  hour: 'numeric',
  minute: 'numeric',
});

/** The time, with the date unless it is today. */
export function moment(at: string): string {
  const date = new Date(at);
  return (date.toDateString() === new Date().toDateString() ? clock : calendar).format(date);
}

/** A command's output as a terminal would leave it: no escape codes, and only the last state of a progress bar. */
export function terminalText(output: string): string {
  return (
    output
      // biome-ignore lint/suspicious/noControlCharactersInRegex: escape codes are what it removes
      .replace(/\x1b\[[0-?]*[ -/]*[@-~]/g, '')
      .split('\n')
      .map((line) => line.split('\r').findLast(Boolean) ?? '')
      .join('\n')
      .trimEnd()
  );
}

/** Spells out characters that are invisible or that reorder text, so that a command reads as it will run. */
export function escapeInvisible(text: string): string {
  return text.replace(/(?![\n\t])[\p{Cc}\p{Cf}]/gu, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);
}
