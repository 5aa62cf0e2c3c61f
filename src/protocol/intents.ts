import type { Session } from './sessions.ts';
import type { Intent, SendSteer, Steer } from './steers.ts';

export interface IntentRules {
  /** The model call in flight is cancelled, and its text so far is kept. */
  cancelsReply?: true;
  /** Calls that have not started are skipped. */
  skipsCalls?: true;
  /** The turn's running and moved calls are killed, as soon as the steer is taken. */
  killsCalls?: true;
  /** The next reply is the turn's last, and has no tools. */
  isLast?: true;
  /** In a session with tools the steer never becomes a stored message, not even directly after a reply. */
  isAlwaysMarker?: true;
  /** By default the steer waits for running calls, where others move them to the background at once. */
  waitsForCalls?: true;
  /** By default the steer is persisted. */
  persists?: true;
}

/** `meaning` is what the system prompt tells the model. */
export const INTENTS: Record<Intent, IntentRules & { meaning: string }> = {
  instruction: {
    cancelsReply: true,
    skipsCalls: true,
    isAlwaysMarker: true,
    meaning:
      'read this before you do anything else, and decide for yourself what it changes. Your reply may have been cut ' +
      'off and calls skipped only so that you read it first. If it changes nothing, carry on with the task.',
  },
  note: {
    waitsForCalls: true,
    meaning: 'more information or a small request. Take it into account and carry on: it does not replace the task.',
  },
  constraint: {
    skipsCalls: true,
    persists: true,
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
    waitsForCalls: true,
    meaning: 'stop working. Call no more tools, and reply once with what is done and what is not.',
  },
  redirect: {
    cancelsReply: true,
    skipsCalls: true,
    killsCalls: true,
    meaning: 'a correction for which your running calls were killed. Do not start them again unless it says so.',
  },
};

type Option = 'intent' | 'persist' | 'max_wait_ms';

export type SteerDefaults = Pick<Session, 'steer_intent' | 'persist_steers' | 'steer_max_wait_ms'>;

/** The options in force for a steer: its own, or else its session's, or else its intent's. */
export function steerOptions(session: SteerDefaults, given: Pick<SendSteer, Option>): Pick<Steer, Option> {
  const intent = given.intent ?? session.steer_intent;
  const { persists, waitsForCalls } = INTENTS[intent];
  return {
    intent,
    persist: given.persist ?? persists ?? session.persist_steers,
    max_wait_ms: given.max_wait_ms ?? session.steer_max_wait_ms ?? (waitsForCalls ? null : 0),
  };
}
