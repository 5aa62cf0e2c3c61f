import { useLayoutEffect, useMemo, useRef } from 'preact/hooks';
import { isLost } from '../../src/client/steers.ts';
import { useAction } from '../parts/action.ts';
import { useFollowEnd } from '../parts/follow-end.ts';
import { moment } from '../parts/format.ts';
import { Alert } from '../parts/forms.tsx';
import { Icon } from '../parts/icon.tsx';
import { Markdown } from '../parts/markdown.tsx';
import { CallCard } from './call.tsx';
import { TurnEnd } from './end.tsx';
import { type Row, type RowProps, rowsOf } from './rows.ts';
import { SteerRow } from './steer.tsx';
import { NextStep, QueuedTurn } from './turn.tsx';
import { Unsent } from './unsent.tsx';
import { Words } from './words.tsx';

function RowView({ row, ...props }: RowProps & { row: Row }) {
  switch (row.kind) {
    case 'prompt':
      return (
        <>
          <p class="muted">
            <time dateTime={row.at}>{moment(row.at)}</time>
            {row.promoted && ' · a steer that no turn could take, so it started this one'}
            {row.injected && ' · added without a turn'}
          </p>
          <Words content={row.content} />
        </>
      );
    case 'reply':
      return <Markdown text={row.text} />;
    case 'thinking':
      return (
        <details>
          <summary>Thinking</summary>
          <p class="verbatim">{row.text}</p>
        </details>
      );
    case 'call': {
      const call = props.feed.transcript.calls.get(row.callId);
      return call && <CallCard call={call} feed={props.feed} />;
    }
    case 'steer':
      return <SteerRow row={row} {...props} />;
    case 'notice':
      return <p class={row.notice.level === 'warning' ? 'warning' : undefined}>{row.notice.text}</p>;
    case 'upcoming':
      return <NextStep turn={row.turn} transcript={props.feed.transcript} />;
    case 'end':
      return <TurnEnd turn={row.turn} />;
    case 'queued':
      return <QueuedTurn turn={row.turn} {...props} />;
  }
}

function Rows(props: RowProps) {
  const rows = rowsOf(props.feed.transcript);
  if (!rows.length) return <p class="muted empty">Nothing has been said in this session yet.</p>;
  return (
    <ol class="line">
      {rows.map((row) => (
        <li
          key={row.key}
          class={`row ${row.kind}${row.steered ? ' steered' : ''}`}
          data-status={row.kind === 'steer' ? (isLost(row.steer) ? 'lost' : row.steer.status) : undefined}
        >
          <RowView row={row} {...props} />
        </li>
      ))}
    </ol>
  );
}

/** The transcript, drawn as a line on a transit map: each row is a station, and a steer is a branch that joins it. */
export function TranscriptView(props: RowProps) {
  const { feed } = props;
  const { box, away, toEnd } = useFollowEnd<HTMLElement>();
  // The same element is not drawn again, so typing costs nothing however long the transcript is.
  const rows = useMemo(() => <Rows {...props} />, [feed.transcript, feed.connections]);
  const older = useAction();

  // Earlier messages arrive above the reader, who must stay on the same words.
  const first = feed.transcript.messages[0];
  const fromEnd = useRef(0);
  fromEnd.current = box.current ? box.current.scrollHeight - box.current.scrollTop : 0;
  useLayoutEffect(() => box.current?.scrollTo({ top: box.current.scrollHeight - fromEnd.current }), [first]);

  return (
    <div class="transcript">
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a box that scrolls has to be reachable by keyboard */}
      <section ref={box} aria-label="Transcript" tabIndex={0}>
        <div>
          {feed.olderCursor && (
            <button
              type="button"
              class="older"
              aria-busy={older.busy}
              onClick={() => older.run(() => feed.readOlder())}
            >
              Show earlier messages
            </button>
          )}
          <Alert text={older.error} />
          {rows}
          <Unsent {...props} onNews={toEnd} />
        </div>
      </section>
      {away && (
        <button type="button" class="to-end" onClick={toEnd}>
          <Icon name="down" />
          Latest
        </button>
      )}
    </div>
  );
}
