import type { Intent } from '../../src/client/client.ts';

export const INTENTS: Record<Intent, { name: string; effect: string }> = {
  note: { name: 'Note', effect: 'Everything carries on, and the model reads this at its next step.' },
  constraint: { name: 'Constraint', effect: 'Tool calls that have not started are skipped, so it reads this first.' },
  correction: { name: 'Correction', effect: 'Cuts its reply short, and skips tool calls that have not started.' },
  redirect: { name: 'Redirect', effect: 'A correction that kills the running tool too.' },
  stop: { name: 'Stop', effect: 'A running tool finishes, then it gives one last reply and the turn ends.' },
};
