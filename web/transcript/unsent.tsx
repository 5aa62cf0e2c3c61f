import { useEffect } from 'preact/hooks';
import type { Transcript, Turn } from '../../src/client/client.ts';
import { Links } from '../parts/forms.tsx';
import { INTENTS } from '../session/intents.ts';
import { type Entry, markAccepted, removeFromOutbox, stopTrying, useOutbox } from '../session/outbox.tsx';
import { isPromptMissing, type RowProps } from './rows.ts';
import { Words } from './words.tsx';

/** Events can tell of an entry before its request's answer does, and are all there is if that answer is lost. */
const turnOf = ({ key }: Entry, { turns }: Transcript) => [...turns.values()].find((turn) => turn.client_id === key);

function isInTranscript(entry: Entry, transcript: Transcript): boolean {
  if (entry.steer) return [...transcript.steers.values()].some((steer) => steer.client_id === entry.key);
  const turn = turnOf(entry, transcript);
  return turn !== undefined && !isPromptMissing(transcript, turn);
}

function whyUndelivered({ status, reason, ended_at }: Turn): string | undefined {
  if (!ended_at) return undefined;
  if (reason === 'blocked') return 'Not delivered: it was blocked';
  return `Not delivered: ${status === 'cancelled' ? 'it was cancelled' : 'its turn ended first'}`;
}

interface UnsentProps extends Pick<RowProps, 'onReuse'> {
  entry: Entry;
  /** The turn that the server made of it. */
  turn: Turn | undefined;
  isLostOnReload: boolean;
}

function UnsentRow({ entry, turn, onReuse, isLostOnReload }: UnsentProps) {
  const { key, content, steer } = entry;
  const failure = turn ? whyUndelivered(turn) : entry.failure;
  const delay = turn ? undefined : entry.delay;
  const discard = () => removeFromOutbox(key);
  const reuse = () => {
    onReuse(content);
    discard();
  };
  return (
    <li class="row unsent" data-status={failure ? 'failed' : 'waiting'}>
      <div class="sign">
        <header>
          <b>{steer?.intent ? INTENTS[steer.intent].name : steer ? 'Steer' : 'Prompt'}</b>
          {failure ? (
            <span role="alert">{failure}</span>
          ) : (
            <span role="status">{turn ? 'Sent' : `Waiting to send. ${delay ?? ''}`}</span>
          )}
          <Links
            actions={
              failure ? { Reuse: reuse, Discard: discard } : { 'Stop trying': !!delay && (() => stopTrying(key)) }
            }
          />
        </header>
        <Words content={content} />
        {isLostOnReload && delay && <footer>This browser has no room to store it, so keep the page open.</footer>}
      </div>
    </li>
  );
}

/** What the outbox holds for this session. `onNews` is called when there is something new to see in it. */
export function Unsent({ feed: { id, transcript }, onReuse, onNews }: RowProps & { onNews(): void }) {
  const { entries, survivesReload } = useOutbox(id);
  useEffect(() => {
    for (const entry of entries) {
      if (isInTranscript(entry, transcript)) removeFromOutbox(entry.key);
      else if (!entry.isAccepted && turnOf(entry, transcript)) markAccepted(entry.key);
    }
  });
  const shown = entries
    .filter((entry) => !isInTranscript(entry, transcript))
    .map((entry) => ({ entry, turn: turnOf(entry, transcript) }))
    // A queued turn has its own row. An accepted entry with no turn here is older than the messages that are loaded.
    .filter(({ entry, turn }) => (turn ? turn.status !== 'queued' : !entry.isAccepted));
  useEffect(() => {
    if (shown.some(({ turn }) => !turn)) onNews();
  }, [shown.map(({ entry }) => entry.key + entry.failure).join()]);
  if (!shown.length) return null;
  return (
    <ol class="line" aria-label="Not delivered yet">
      {shown.map((props) => (
        <UnsentRow key={props.entry.key} {...props} onReuse={onReuse} isLostOnReload={!survivesReload} />
      ))}
    </ol>
  );
}
