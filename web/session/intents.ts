import type { Intent } from '../../src/client/client.ts';

interface Meaning {
  name: string;
  effect: string;
  /** The intent cuts work short, so the choice of it does not outlast the turn that was on screen. */
  isForOneTurn?: true;
}

export const INTENTS: Record<Intent, Meaning> = {
  instruction: { name: 'Instruction', effect: 'It reads this at once, and a running tool goes on.' },
  note: { name: 'Note', effect: 'Nothing is stopped. The model reads this at its next step.' },
  constraint: { name: 'Constraint', effect: 'Tool calls that have not started are skipped, so it reads this first.' },
  correction: {
    name: 'Correction',
    effect: 'An instruction that says it is heading the wrong way.',
    isForOneTurn: true,
  },
  redirect: { name: 'Redirect', effect: 'A correction that kills the running tool too.', isForOneTurn: true },
  stop: {
    name: 'Stop',
    effect: 'One last reply, then the turn ends and any slow tool is killed.',
    isForOneTurn: true,
  },
};
