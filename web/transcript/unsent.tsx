import { useEffect } from 'preact/hooks';
import { Links } from '../parts/forms.tsx';
import { INTENTS } from '../session/intents.ts';
import { type Entry, removeFromOutbox, stopTrying, useOutbox } from '../session/outbox.tsx';
import type { LineProps } from './props.ts';
import { Words } from './words.tsx';

function UnsentStop({ entry, onReuse, isFragile }: Pick<LineProps, 'onReuse'> & { entry: Entry; isFragile: boolean }) {
  const { key, content, steer, delay, failure } = entry;
  const discard = () => removeFromOutbox(key);
  const reuse = () => {
    onReuse(content);
    discard();
  };
  return (
    <li class="stop unsent" data-status={failure ? 'failed' : 'waiting'}>
      <div class="sign">
        <header>
          <b>{steer ? INTENTS[steer.intent ?? 'note'].name : 'Prompt'}</b>
          {failure ? <span role="alert">{failure}</span> : <span role="status">Waiting to send. {delay}</span>}
          <Links
            actions={
              failure ? { Reuse: reuse, Discard: discard } : { 'Stop trying': !!delay && (() => stopTrying(key)) }
            }
          />
        </header>
        <Words content={content} />
        {isFragile && delay && <footer>This browser has no room to store it, so keep the page open.</footer>}
      </div>
    </li>
  );
}

/** What the outbox holds for this session. `onNews` is called when there is something new to see in it. */
export function Unsent({ feed, onReuse, onNews }: LineProps & { onNews(): void }) {
  const { entries, survivesReload } = useOutbox(feed.id);
  const { steers, turns } = feed.transcript;
  // When only the answer was lost, the stream is the first to tell.
  const hasArrived = ({ key }: Entry) => [...steers.values(), ...turns.values()].some((item) => item.client_id === key);
  const unsent = entries.filter((entry) => !hasArrived(entry));
  useEffect(() => {
    for (const { key } of entries.filter(hasArrived)) removeFromOutbox(key);
  });
  useEffect(() => {
    if (unsent.length) onNews();
  }, [unsent.map(({ key, failure }) => key + failure).join()]);
  if (!unsent.length) return null;
  return (
    <ol class="line" aria-label="Not sent yet">
      {unsent.map((entry) => (
        <UnsentStop key={entry.key} entry={entry} onReuse={onReuse} isFragile={!survivesReload} />
      ))}
    </ol>
  );
}
