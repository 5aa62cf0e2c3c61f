import type { Intent } from '../../src/client/client.ts';

interface Meaning {
  name: string;
  /** When to choose it, in a few words. */
  use: string;
  effect: string;
  /** The intent cuts work short, so words that were meant for one turn must not reach another with it. */
  isForOneTurn?: true;
}

export const INTENTS: Record<Intent, Meaning> = {
  instruction: {
    name: 'Instruction',
    use: 'read this now',
    effect: 'It reads this at once, and a running tool goes on.',
  },
  note: { name: 'Note', use: 'no hurry', effect: 'Nothing is stopped. It reads this at its next step.' },
  constraint: {
    name: 'Constraint',
    use: 'a rule from now on',
    effect: 'It reads this rule before it starts another tool.',
  },
  correction: {
    name: 'Correction',
    use: 'wrong way',
    effect: 'It drops its approach and follows this. A running tool goes on.',
    isForOneTurn: true,
  },
  redirect: {
    name: 'Redirect',
    use: 'wrong way, kill the tool',
    effect: 'The running tool is killed, and it follows this instead.',
    isForOneTurn: true,
  },
  stop: {
    name: 'Stop',
    use: 'sum up and end',
    effect: 'One last reply, then the turn ends and any slow tool is killed.',
    isForOneTurn: true,
  },
};
