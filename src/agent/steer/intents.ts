import type { Intent } from '../../protocol/steers.ts';

export interface IntentRules {
  /** The model call in flight is cancelled, and its text so far is kept. */
  cancelsReply?: true;
  /** Calls that have not started are skipped. No intent cuts a running one. */
  skipsCalls?: true;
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
};
