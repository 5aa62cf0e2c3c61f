import { callsIn } from '../../src/client/calls.ts';
import type { Transcript, Turn } from '../../src/client/client.ts';
import { lossOf } from '../../src/client/notices.ts';
import { isLost } from '../../src/client/steers.ts';
import { useAction } from '../parts/action.ts';
import { Alert, Links } from '../parts/forms.tsx';
import { removeFromOutbox } from '../session/outbox.ts';
import { useAccess } from '../shell/access.ts';
import { isPromptMissing, type RowProps, waitingInChildren } from './rows.ts';
import { Words } from './words.tsx';

/** Goes by the receipts and not by `turn.recovered`, which a page that was opened later has not seen. */
function whyPaused(turn: Turn, { steers }: Transcript): string {
  if (!turn.paused_by_restart) return 'Paused. What is in flight will finish, and nothing new will start.';
  return `Paused. ${lossOf([...steers.values()].filter((steer) => steer.turn_id === turn.id && isLost(steer)).length)}`;
}

/** The step that the turn has yet to reach, which is where pending steers will be read. */
export function NextStep({ turn, transcript }: { turn: Turn; transcript: Transcript }) {
  const uses = transcript.messages.at(-1)?.content.filter((block) => block.type === 'tool_use') ?? [];
  const calls = [...uses.map(({ id }) => transcript.calls.get(id)), ...waitingInChildren(transcript, turn)];
  const phases = calls.map((call) => call?.phase);
  if (turn.status === 'paused') return <p class="blocked">{whyPaused(turn, transcript)}</p>;
  if (turn.kind === 'compaction') return <p>Summarising the history</p>;
  if (isPromptMissing(transcript, turn)) return <p>Starting</p>;
  if (phases.includes('approval')) return <p class="blocked">Waiting for an approval</p>;
  if (phases.includes('answer')) return <p class="blocked">Waiting for your answer</p>;
  if (phases.includes('result')) return <p class="blocked">Waiting for a client's result</p>;
  if (uses.length) return <p>Next step. A steer sent now is read here.</p>;
  const hasMovedCall = callsIn(transcript, 'background').some(({ job }) => job && !job.detached);
  if (hasMovedCall && !transcript.draft && transcript.messages.at(-1)?.role === 'assistant')
    return <p>Waiting for a call in the background. A steer is read at once.</p>;
  return <p>{transcript.draft ? 'Writing' : 'Waiting for the model'}</p>;
}

export function QueuedTurn({ turn, onReuse }: RowProps & { turn: Turn }) {
  const { client, can } = useAccess();
  const action = useAction();
  const content = turn.input ?? [];
  const cancel = async () => {
    await client.cancelTurn(turn.session_id, turn.id);
    onReuse(content);
    if (turn.client_id) removeFromOutbox({ sessionId: turn.session_id, key: turn.client_id });
  };
  return (
    <>
      <p class="muted">
        Queued <Links actions={{ Cancel: can('turns') && (() => action.run(cancel)) }} />
      </p>
      <Words content={content} />
      <Alert text={action.error} />
    </>
  );
}
