export const RETRY_FOR_MS = 24 * 3_600_000;

const FIRST_DELAY_MS = 6000;
const MAX_DELAY_MS = 30 * 60_000;
const MAX_TIMEOUT_MS = 30_000;

/**
 * How long an attempt may take, and how long after its start the next is due. An attempt is over before the next is
 * due, so one time serves as both the back-off and the claim that keeps other nodes away. A crash needs no recovery.
 */
export function timesOf(earlierAttempts: number): { timeoutMs: number; delayMs: number } {
  const delayMs = Math.min(FIRST_DELAY_MS * 2 ** earlierAttempts, MAX_DELAY_MS);
  return { timeoutMs: Math.min(delayMs - 1000, MAX_TIMEOUT_MS), delayMs: delayMs * (1 + Math.random() / 10) };
}
