/** The longest delay that a timer takes. */
export const MAX_DELAY_MS = 2 ** 31 - 1;

export const now = (): string => new Date().toISOString();

export const inSeconds = (seconds: number): string => new Date(Date.now() + seconds * 1000).toISOString();
