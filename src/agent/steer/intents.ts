import type { Intent } from '../../protocol/steers.ts';

export interface IntentRules {
  /** The model call in flight is cancelled, and its text so far is kept. */
  cancelsReply?: true;
  /** Calls that have not started are skipped. */
  skipsCalls?: true;
  /** The turn's running and moved calls are killed, as soon as the steer is taken. */
  killsCalls?: true;
  /** The next reply is the turn's last, and has no tools. */
  isLast?: true;
}

export const INTENTS: Record<Intent, IntentRules & { meaning: string }> = {
  note: {
    meaning: 'more information or a small request. Take it into account and carry on: it does not replace the task.',
  },
  constraint: {
    skipsCalls: true,
    meaning: 'a rule to keep from here on. Check each skipped call against it before making that call again.',
  },
  correction: {
    cancelsReply: true,
    skipsCalls: true,
    meaning: 'you were heading the wrong way. Drop that approach and follow the message.',
  },
  stop: {
    cancelsReply: true,
    skipsCalls: true,
    isLast: true,
    meaning: 'stop working. Call no more tools, and reply once with what is done and what is not.',
  },
  redirect: {
    cancelsReply: true,
    skipsCalls: true,
    killsCalls: true,
    meaning: 'a correction for which your running calls were killed. Do not start them again unless it says so.',
  },
};
