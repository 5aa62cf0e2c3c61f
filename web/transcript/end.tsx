import type { Turn } from '../../src/client/client.ts';
import { useReview } from '../files/review.tsx';
import { cost, count, duration, inputTokens, plural } from '../parts/format.ts';
import { Alert, Links } from '../parts/forms.tsx';
import { useFork } from '../session/fork.ts';
import { useAccess } from '../shell/access.ts';

const ENDINGS: Record<NonNullable<Turn['reason']>, string> = {
  answered: 'Completed',
  max_tokens: 'Cut off at its length limit',
  refused: 'Refused by the model',
  no_answer: 'Ended with no answer',
  stopped: 'Stopped as asked',
  max_steps: 'Ran out of steps',
  token_budget: 'Ran out of its token budget',
  user: 'Interrupted',
  server_restart: 'Interrupted by a server restart',
  shutdown: 'Interrupted by a shutdown',
  blocked: 'Blocked',
  invalid_output: 'Gave no output that fits the schema',
  model_error: 'Failed',
  internal_error: 'Failed',
};

export function TurnEnd({ turn, isChild }: { turn: Turn; isChild: boolean }) {
  const { can } = useAccess();
  const forking = useFork(turn.session_id, turn.id);
  const review = useReview();
  const { usage, started_at, ended_at } = turn;
  const facts = [
    turn.kind === 'compaction' ? 'compaction' : plural(turn.steps, 'step'),
    started_at && ended_at && duration(started_at, ended_at),
    `${count(inputTokens(usage))} in (${count(usage.cache_read_input_tokens)} cached), ${count(usage.output_tokens)} out`,
    !!turn.cost && cost(turn.cost),
    turn.stop_reason === 'refusal' && turn.reason !== 'refused' && 'the model refused',
    turn.stop_reason === 'max_tokens' && turn.reason !== 'max_tokens' && 'the reply reached its length limit',
  ];
  const actions = {
    Changes:
      turn.kind === 'regular' &&
      turn.steps > 0 &&
      !!review &&
      (() => review({ dialog: 'changes', point: { turn_id: turn.id } })),
    Fork: can('sessions') && !isChild && started_at !== null && forking.fork,
  };
  return (
    <>
      <p>
        <b>{ENDINGS[turn.reason ?? 'answered'] ?? turn.status}</b> <span>{facts.filter(Boolean).join(' · ')}</span>{' '}
        <Links actions={actions} />
      </p>
      {turn.error && <p class="warning verbatim">{turn.error.message}</p>}
      {turn.stop_details?.explanation && <p class="warning verbatim">{turn.stop_details.explanation}</p>}
      <Alert text={forking.error} />
    </>
  );
}
