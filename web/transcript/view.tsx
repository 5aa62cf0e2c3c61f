import type { VNode } from 'preact';
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import type { Notice } from '../../src/client/notices.ts';
import { isLost } from '../../src/client/steers.ts';
import type { Transcript } from '../../src/client/transcript.ts';
import { StepActions } from '../files/review.tsx';
import { Rewound } from '../files/rewound.tsx';
import { useAction } from '../parts/action.ts';
import { useFollowEnd } from '../parts/follow-end.ts';
import { moment } from '../parts/format.ts';
import { Alert } from '../parts/forms.tsx';
import { Icon } from '../parts/icon.tsx';
import { Markdown } from '../parts/markdown.tsx';
import { MESSAGES_PER_PAGE } from '../session/past.ts';
import { useAccess } from '../shell/access.ts';
import { CallCard } from './call.tsx';
import { TurnEnd } from './end.tsx';
import { mayHaveWritten, type Row, type RowProps, rowsOf } from './rows.ts';
import { SteerRow } from './steer.tsx';
import { NextStep, QueuedTurn } from './turn.tsx';
import { Unsent } from './unsent.tsx';
import { Words } from './words.tsx';

const CUT_OFF = new Map<unknown, string>([
  ['cut', 'Cut off here'],
  ['max_tokens', 'Cut off here, at its length limit'],
  ['model_context_window_exceeded', "Cut off here, at the end of the model's context"],
]);

function NoticeRow({ notice: { text, level, rewindId }, feed }: Pick<RowProps, 'feed'> & { notice: Notice }) {
  const { can } = useAccess();
  if (rewindId && can('files')) return <Rewound feed={feed} rewindId={rewindId} />;
  return <p class={level === 'warning' ? 'warning' : undefined}>{text}</p>;
}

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
      return (
        <>
          <Markdown text={row.text} />
          {CUT_OFF.has(row.stopReason) && <p class="cut">{CUT_OFF.get(row.stopReason)}</p>}
        </>
      );
    case 'thinking':
      return (
        <details>
          <summary>Thinking</summary>
          <p class="verbatim">{row.text}</p>
        </details>
      );
    case 'call': {
      const call = props.feed.transcript.calls.get(row.callId);
      return (
        <>
          {call && <CallCard call={call} feed={props.feed} />}
          {row.step && mayHaveWritten(row.step, props.feed.transcript) && <StepActions point={row.step.point} />}
        </>
      );
    }
    case 'steer':
      return <SteerRow row={row} {...props} />;
    case 'notice':
      return <NoticeRow notice={row.notice} feed={props.feed} />;
    case 'upcoming':
      return <NextStep turn={row.turn} transcript={props.feed.transcript} />;
    case 'end':
      return <TurnEnd turn={row.turn} isChild={!!props.feed.session?.parent} />;
    case 'queued':
      return <QueuedTurn turn={row.turn} {...props} />;
  }
}

/** Whether text or output that is streaming can change a row. */
const isStreaming = (row: Row, { draft, liveOutput }: Transcript): boolean =>
  row.kind === 'call'
    ? liveOutput.has(row.callId)
    : row.kind === 'upcoming' || [draft?.id, 'thinking'].includes(row.key);

function Rows({ hidden, ...props }: RowProps & { hidden: number }) {
  const { transcript, connections } = props.feed;
  const { messages, turns, steers, calls, notices } = transcript;
  // The same element is not drawn again, so a delta draws only its own row.
  const drawn = useMemo(() => new Map<string, VNode>(), [messages, turns, steers, calls, notices, connections, hidden]);
  const draw = (row: Row) => {
    const element = (!isStreaming(row, transcript) && drawn.get(row.key)) || (
      <li
        key={row.key}
        class={`row ${row.kind}${row.steered ? ' steered' : ''}`}
        data-status={row.kind === 'steer' ? (isLost(row.steer) ? 'lost' : row.steer.status) : undefined}
      >
        <RowView row={row} {...props} />
      </li>
    );
    drawn.set(row.key, element);
    return element;
  };
  const rows = rowsOf({ ...transcript, messages: messages.slice(hidden) });
  if (!rows.length) return <p class="muted empty">Nothing has been said in this session yet.</p>;
  return <ol class="line">{rows.map(draw)}</ol>;
}

/** The transcript, drawn as a line on a transit map: each row is a station, and a steer is a branch that joins it. */
export function TranscriptView(props: RowProps) {
  const { feed } = props;
  const { box, away, toEnd } = useFollowEnd<HTMLElement>();
  const { messages } = feed.transcript;
  // While the reader stays at the end, old messages leave the page, so that an event costs the same however long they watch.
  const [hidden, setHidden] = useState(0);
  useEffect(() => {
    if (!away && messages.length - hidden > 2 * MESSAGES_PER_PAGE) setHidden(messages.length - MESSAGES_PER_PAGE);
  }, [messages.at(-1)]);
  // Typing draws the page again, and must not draw this.
  const rows = useMemo(() => <Rows {...props} hidden={hidden} />, [feed.transcript, feed.connections, hidden]);
  const older = useAction();
  const showEarlier = () =>
    hidden > 0 ? setHidden(Math.max(0, hidden - MESSAGES_PER_PAGE)) : older.run(() => feed.readOlder());

  // Earlier messages arrive above the reader, who must stay on the same words.
  const first = messages[hidden];
  const fromEnd = useRef(0);
  fromEnd.current = box.current ? box.current.scrollHeight - box.current.scrollTop : 0;
  useLayoutEffect(() => box.current?.scrollTo({ top: box.current.scrollHeight - fromEnd.current }), [first]);
  const trimmed = useRef(0);
  useLayoutEffect(() => {
    if (hidden > trimmed.current) toEnd();
    trimmed.current = hidden;
  }, [hidden]);

  return (
    <div class="transcript">
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a box that scrolls has to be reachable by keyboard */}
      <section ref={box} aria-label="Transcript" tabIndex={0}>
        <div>
          {(hidden > 0 || feed.olderCursor) && (
            <button type="button" class="older" aria-busy={older.busy} onClick={showEarlier}>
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
