import { useMemo, useState } from 'preact/hooks';
import { type Midturn, MidturnError } from '../../src/client/client.ts';
import { type Change, type FilePatch, splitPatch, withMoves } from '../../src/client/patch.ts';
import { Dialog } from '../parts/dialog.tsx';
import { plural } from '../parts/format.ts';
import { Alert, Links } from '../parts/forms.tsx';
import { useReading } from '../parts/reading.ts';
import type { SessionFeed } from '../session/feed.ts';
import { useAccess } from '../shell/access.ts';
import { Hunks } from './diff.tsx';
import { NotCoveredPaths, pathText } from './paths.tsx';
import { LastRewind } from './rewound.tsx';
import type { Point } from './undo.tsx';

const FILES_AT_ONCE = 1000;

/** Files are open from the start until their changed lines come to this many. */
const OPEN_LINES = 400;

/** A patch that is too large as a whole is left out, and each file then reads its own. */
async function readChanges(client: Midturn, sessionId: string, query: Partial<Point> & { signal: AbortSignal }) {
  const readPatch = client.getDiff(sessionId, query).catch((error) => {
    if (error instanceof MidturnError && error.code === 'too_large') return '';
    throw error;
  });
  const [first, patch] = await Promise.all([client.listChanges(sessionId, query), readPatch]);
  const changes = [...first.data];
  for (let cursor = first.next_cursor; cursor; ) {
    const page = await client.listChanges(sessionId, { ...query, cursor });
    changes.push(...page.data);
    cursor = page.next_cursor;
  }
  const patches = splitPatch(patch);
  const notCovered = first.not_covered.filter(({ reason }) => reason !== 'ignored');
  return { changes: withMoves(changes, patches), patches, notCovered };
}

interface FileProps {
  sessionId: string;
  point: Point | undefined;
  change: Change;
  patch: FilePatch | undefined;
}

function FileDiff({ sessionId, point, change: { path }, patch: known }: FileProps) {
  const { client } = useAccess();
  const { value: patch = known, error } = useReading(
    async (signal) => known ?? splitPatch(await client.getDiff(sessionId, { ...point, path, signal })).get(path),
    known,
  );
  return (
    <>
      <Alert text={error} />
      {patch?.note && <p class="muted">{patch.note}</p>}
      {patch?.hunks && <Hunks text={patch.hunks} />}
    </>
  );
}

function ChangedFile({ startsOpen, ...props }: FileProps & { startsOpen: boolean }) {
  const { path, change, additions, deletions, uncertain, movedFrom } = props.change;
  const [isOpen, setOpen] = useState(startsOpen);
  const kind = movedFrom ? 'moved' : change;
  return (
    <details data-change={kind} open={isOpen} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <b>{kind}</b>
        <code>{movedFrom ? `${pathText(movedFrom)} → ${pathText(path)}` : pathText(path)}</code>
        <span>
          {uncertain && "may be someone else's "}
          {!movedFrom && additions !== null && `+${additions} −${deletions}`}
        </span>
      </summary>
      {isOpen && <FileDiff {...props} />}
    </details>
  );
}

type Reading = Awaited<ReturnType<typeof readChanges>>;

function ChangedFiles({
  changes,
  patches,
  ...where
}: Omit<Reading, 'notCovered'> & Pick<FileProps, 'sessionId' | 'point'>) {
  const [shown, setShown] = useState(FILES_AT_ONCE);
  const files = useMemo(() => {
    let lines = 0;
    return changes.slice(0, shown).map((change) => {
      if (!change.movedFrom) lines += 1 + (change.additions ?? 0) + (change.deletions ?? 0);
      const startsOpen = !change.movedFrom && (lines <= OPEN_LINES || changes.length === 1);
      return <ChangedFile key={change.path} {...where} {...{ change, startsOpen }} patch={patches.get(change.path)} />;
    });
  }, [changes, shown]);
  if (!changes.length) return <p class="muted">No changes, or all of them have been undone.</p>;
  return (
    <section class="changes" aria-label="Changed files">
      <h3>{plural(changes.length, 'file')}</h3>
      <div>{files}</div>
      <Links actions={{ 'Show more': changes.length > shown && (() => setShown(shown + FILES_AT_ONCE)) }} />
    </section>
  );
}

interface Props {
  feed: SessionFeed;
  /** Without one, it is the whole session. */
  point?: Point;
  onUndo?(): void;
  onClose(): void;
}

/** What the agent changed in the workdir. It is read again after a rewind, but does not shift while a turn works on. */
export function Changes({ feed, point, onUndo, onClose }: Props) {
  const { client } = useAccess();
  const { value, error } = useReading((signal) => readChanges(client, feed.id, { ...point, signal }), feed.rewinds);
  const subject = point?.step ? `step ${point.step}` : `this ${point ? 'turn' : 'session'}`;
  return (
    <Dialog title={`What ${subject} changed`} isWide onClose={onClose}>
      {!point && <LastRewind feed={feed} />}
      {onUndo && (
        <button type="button" class="undo" onClick={onUndo}>
          Undo from here
        </button>
      )}
      <Alert text={error} />
      {!value && !error && <p class="muted">Reading…</p>}
      {value && <ChangedFiles sessionId={feed.id} point={point} changes={value.changes} patches={value.patches} />}
      {value && <NotCoveredPaths list={value.notCovered} />}
    </Dialog>
  );
}
