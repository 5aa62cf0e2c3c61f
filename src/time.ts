/** The longest delay that a timer takes. */
export const MAX_DELAY_MS = 2 ** 31 - 1;

let latest = { ms: Number.NaN, text: '' };

/** One input asks many times, and formatting a date is slow. */
export function now(): string {
  const ms = Date.now();
  if (ms !== latest.ms) latest = { ms, text: new Date(ms).toISOString() };
  return latest.text;
}

export const inSeconds = (seconds: number): string => new Date(Date.now() + seconds * 1000).toISOString();

export const addDays = (time: string, days: number): string =>
  new Date(Date.parse(time) + days * 86_400_000).toISOString();
