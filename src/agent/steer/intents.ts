import type { Intent } from '../../protocol/steers.ts';

export interface IntentRules {
  /** The model call in flight is cancelled, and its text so far is kept. */
  cancelsReply: boolean;
  /** Calls that have not started are skipped. No intent cuts a running one. */
  skipsCalls: boolean;
  /** The next reply is the turn's last, and has no tools. */
  isLast: boolean;
}

export const INTENTS: Record<Intent, IntentRules & { meaning: string }> = {
  note: {
    cancelsReply: false,
    skipsCalls: false,
    isLast: false,
    meaning: 'more information or a small request. Take it into account and carry on: it does not replace the task.',
  },
  constraint: {
    cancelsReply: false,
    skipsCalls: true,
    isLast: false,
    meaning: 'a rule to keep from here on. Check each skipped call against it before making that call again.',
  },
  correction: {
    cancelsReply: true,
    skipsCalls: true,
    isLast: false,
    meaning: 'you were heading the wrong way. Drop that approach and follow the message.',
  },
  stop: {
    cancelsReply: true,
    skipsCalls: true,
    isLast: true,
    meaning: 'stop working. Call no more tools, and reply once with what is done and what is not.',
  },
};
