import { useLayoutEffect, useMemo, useRef } from 'preact/hooks';
import { useAction } from '../parts/action.ts';
import { useFollowEnd } from '../parts/follow-end.ts';
import { moment } from '../parts/format.ts';
import { Alert } from '../parts/forms.tsx';
import { Icon } from '../parts/icon.tsx';
import { Markdown } from '../parts/markdown.tsx';
import { CallCard } from './call.tsx';
import { EndStop } from './end.tsx';
import type { LineProps } from './props.ts';
import { type Row, rowsOf } from './rows.ts';
import { SteerStop } from './steer.tsx';
import { AheadStop, QueuedStop } from './turn.tsx';
import { Unsent } from './unsent.tsx';
import { Words } from './words.tsx';

function Stop({ row, ...line }: LineProps & { row: Row }) {
  switch (row.kind) {
    case 'prompt':
      return (
        <>
          <p class="aside">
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
    case 'call':
      return <CallCard use={row.use} stored={row.result} feed={line.feed} />;
    case 'steer':
      return <SteerStop row={row} {...line} />;
    case 'notice':
      return <p class={row.notice.warning ? 'warning' : undefined}>{row.notice.text}</p>;
    case 'ahead':
      return <AheadStop turn={row.turn} transcript={line.feed.transcript} />;
    case 'end':
      return <EndStop turn={row.turn} />;
    case 'queued':
      return <QueuedStop turn={row.turn} {...line} />;
  }
}

function Stops(props: LineProps) {
  const rows = rowsOf(props.feed.transcript);
  if (!rows.length) return <p class="aside empty">Nothing has been said in this session yet.</p>;
  return (
    <ol class="line">
      {rows.map((row) => (
        <li
          key={row.key}
          class={`stop ${row.kind}${row.steered ? ' steered' : ''}`}
          data-status={row.kind === 'steer' ? row.steer.status : undefined}
        >
          <Stop row={row} {...props} />
        </li>
      ))}
    </ol>
  );
}

/** The transcript, drawn as a line on a transit map: steps are its stops, and a steer is a branch that joins it. */
export function Line(props: LineProps) {
  const { feed } = props;
  const { box, away, toEnd } = useFollowEnd<HTMLElement>();
  // The same element is not drawn again, so typing costs nothing however long the transcript is.
  const stops = useMemo(() => <Stops {...props} />, [feed.transcript]);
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
          {stops}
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
