import { useEffect } from 'preact/hooks';
import type { Steer, Transcript, Turn } from '../../src/client/client.ts';
import { textBlock } from '../../src/protocol/text.ts';
import { contentOf, releaseFiles, uploadOf, uploadsIn } from '../files/attachments.ts';
import { Links } from '../parts/forms.tsx';
import { INTENTS } from '../session/intents.ts';
import {
  authorOf,
  type Entry,
  markAccepted,
  progressOf,
  removeFromOutbox,
  survivesReload,
  useOutbox,
} from '../session/outbox.ts';
import { stopTrying } from '../session/outbox-sender.tsx';
import { eraseSteerIfDone } from '../session/sent-words.ts';
import { useAccess } from '../shell/access.ts';
import { isPromptMissing, type RowProps } from './rows.ts';
import { Words } from './words.tsx';

/** Events can tell of an entry before its request's answer does, and are all there is if that answer is lost. */
const madeOf = <Made extends Steer | Turn>({ key }: Entry, all: ReadonlyMap<string, Made>) =>
  [...all.values()].find(({ client_id }) => client_id === key);

/** A queued turn has its own row. An accepted entry with no turn here is older than the messages that are loaded. */
function needsRow(entry: Entry, transcript: Transcript): boolean {
  if (entry.steer) return !entry.acceptedAs && !madeOf(entry, transcript.steers);
  const turn = madeOf(entry, transcript.turns);
  return turn ? turn.status !== 'queued' && isPromptMissing(transcript, turn) : !entry.acceptedAs;
}

/** Brings an entry up to date with what the events have said of it. */
function settle(entry: Entry, transcript: Transcript): void {
  const steer = madeOf(entry, transcript.steers);
  const turn = madeOf(entry, transcript.turns);
  const made = entry.steer ? steer : turn;
  if (made && !entry.acceptedAs) markAccepted(entry, made);
  else if (steer) eraseSteerIfDone(entry, steer, !steer.turn_id || !!transcript.turns.get(steer.turn_id)?.ended_at);
  else if (turn && !entry.steer && !isPromptMissing(transcript, turn)) removeFromOutbox(entry);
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
}

function UnsentRow({ entry, turn, onReuse }: UnsentProps) {
  const { client } = useAccess();
  const { text, attachments, steer } = entry;
  const failure = turn ? whyUndelivered(turn) : entry.failure;
  const { delay, percent = 0, isUploaded } = progressOf(entry);
  const isUploading = !turn && !failure && !delay && !isUploaded && uploadsIn(attachments).length > 0;
  const waiting = isUploading ? 'Uploading' : `Waiting to send. ${delay ?? ''}`;
  const discard = () => {
    removeFromOutbox(entry);
    releaseFiles(attachments);
  };
  const reuse = () => {
    // A file gets a new path, since the old one may be in use, or about to be deleted.
    const again = attachments.map((one) => (one.upload ? uploadOf(one.name, one.upload.fileKey) : one));
    onReuse([textBlock(text)], { ...steer, attachments: again });
    removeFromOutbox(entry);
  };
  const stop = (isUploading || (!!delay && !turn && !failure)) && (() => stopTrying(client, entry));
  return (
    <li class="row unsent" data-status={failure ? 'failed' : 'waiting'}>
      <div class="sign">
        <header>
          <b>{steer?.intent ? INTENTS[steer.intent].name : steer ? 'Steer' : 'Prompt'}</b>
          {failure ? <span role="alert">{failure}</span> : <span role="status">{turn ? 'Sent' : waiting}</span>}
          <Links actions={failure ? { Reuse: reuse, Discard: discard } : { 'Stop trying': stop }} />
        </header>
        {isUploading && <progress aria-label="Upload" max={100} value={percent} />}
        <Words content={contentOf(text, attachments)} />
        {stop && !survivesReload(entry) && <footer>This browser cannot store it, so keep the page open.</footer>}
      </div>
    </li>
  );
}

/** What the outbox holds for this session. `onNews` is called when there is something new to see in it. */
export function Unsent({ feed: { id, transcript }, onReuse, onNews }: RowProps & { onNews(): void }) {
  const author = authorOf(useAccess().identity);
  const entries = useOutbox(id).filter((entry) => entry.author === author);
  useEffect(() => {
    for (const entry of entries) settle(entry, transcript);
  });
  const shown = entries
    .filter((entry) => needsRow(entry, transcript))
    .map((entry) => ({ entry, turn: madeOf(entry, transcript.turns) }));
  useEffect(() => {
    if (shown.some(({ turn }) => !turn)) onNews();
  }, [shown.map(({ entry }) => entry.key + entry.failure).join()]);
  if (!shown.length) return null;
  return (
    <ol class="line" aria-label="Not delivered yet">
      {shown.map((props) => (
        <UnsentRow key={props.entry.key} {...props} onReuse={onReuse} />
      ))}
    </ol>
  );
}
