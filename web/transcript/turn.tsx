import type { Turn } from '../../src/client/client.ts';
import { count, duration, inputTokens, plural } from '../parts/format.ts';
import { Alert, useAction } from '../parts/forms.tsx';
import { useAccess } from '../shell/access.ts';
import type { LineProps } from './props.ts';
import type { Transcript } from './state.ts';

const ENDINGS: Record<NonNullable<Turn['reason']>, string> = {
  answered: 'Completed',
  stopped: 'Stopped as asked',
  max_steps: 'Ran out of steps',
  token_budget: 'Ran out of tokens',
  user: 'Interrupted',
  server_restart: 'Interrupted by a server restart',
  shutdown: 'Interrupted by a shutdown',
  model_error: 'Failed',
  internal_error: 'Failed',
  blocked: 'Blocked',
};

export function EndStop({ turn }: { turn: Turn }) {
  const { usage, started_at, ended_at } = turn;
  const facts = [
    turn.kind === 'compaction' ? 'compaction' : plural(turn.steps, 'step'),
    started_at && ended_at && duration(started_at, ended_at),
    `${count(inputTokens(usage))} in (${count(usage.cache_read_input_tokens)} cached), ${count(usage.output_tokens)} out`,
    turn.stop_reason === 'refusal' && 'the model refused',
    turn.stop_reason === 'max_tokens' && 'the reply reached its length limit',
  ];
  return (
    <>
      <p>
        <b>{ENDINGS[turn.reason ?? 'answered'] ?? turn.status}</b> {facts.filter(Boolean).join(' · ')}
      </p>
      {turn.error && <p class="warning verbatim">{turn.error.message}</p>}
      {turn.stop_details?.explanation && <p class="warning verbatim">{turn.stop_details.explanation}</p>}
    </>
  );
}

/** The step that the turn has yet to reach, which is where pending steers will be read. */
export function AheadStop({ turn, transcript }: { turn: Turn; transcript: Transcript }) {
  const uses = transcript.messages.at(-1)?.content.filter((block) => block.type === 'tool_use') ?? [];
  const phases = uses.map(({ id }) => transcript.calls.get(id)?.phase);
  if (turn.status === 'paused')
    return <p class="blocked">Paused. What is in flight will finish, and nothing new will start.</p>;
  if (turn.kind === 'compaction') return <p>Summarising the history</p>;
  if (phases.includes('approval')) return <p class="blocked">Waiting for an approval</p>;
  if (phases.includes('result')) return <p class="blocked">Waiting for a client's result</p>;
  if (uses.length) return <p>Next step. A steer sent now is read here.</p>;
  const hasJob = [...transcript.calls.values()].some(({ phase }) => phase === 'background');
  if (hasJob && !transcript.draft && transcript.messages.at(-1)?.role === 'assistant')
    return <p>Waiting for a call in the background. A steer is read at once.</p>;
  return <p>{transcript.draft ? 'Writing' : 'Waiting for the model'}</p>;
}

export function QueuedStop({ turn, feed, onReuse }: LineProps & { turn: Turn }) {
  const { client, can } = useAccess();
  const action = useAction();
  const steers = [...feed.transcript.steers.values()].filter((steer) => steer.promoted_turn_id === turn.id);
  const text = feed.prompts.get(turn.id) ?? steers.map((steer) => steer.text ?? '').join('\n');
  const cancel = async () => {
    await client.cancelTurn(turn.session_id, turn.id);
    onReuse(text);
  };
  return (
    <>
      <p class="aside">
        Queued{' '}
        {can('turns') && (
          <button type="button" class="link" onClick={() => action.run(cancel)}>
            Cancel
          </button>
        )}
      </p>
      {text ? <p class="words verbatim">{text}</p> : <p class="unkept">Its prompt will show when it starts.</p>}
      <Alert text={action.error} />
    </>
  );
}
