import { useState } from 'preact/hooks';
import type { Session } from '../../src/client/client.ts';
import { Dialog } from '../parts/dialog.tsx';
import { escapeInvisible } from '../parts/format.ts';
import { Alert, Links } from '../parts/forms.tsx';
import { useReading } from '../parts/reading.ts';
import { useAccess } from '../shell/access.ts';
import { FileList } from './list.tsx';
import { hasPreviews, Previews } from './previews.tsx';

const PAGE = 500;

interface FolderProps {
  sessionId: string;
  path: string;
  cursor?: string;
  onOpenFolder(path: string): void;
}

/** One page of a folder, which can go on to the next. */
function Folder({ cursor, ...props }: FolderProps) {
  const { client } = useAccess();
  const { sessionId, path, onOpenFolder } = props;
  const [showsMore, setShowsMore] = useState(false);
  const { value: page, error } = useReading((signal) =>
    client.listFiles(sessionId, { path: path || undefined, limit: PAGE, cursor, signal }),
  );
  if (!page) return error ? <Alert text={error} /> : <p class="muted">Reading…</p>;
  if (!page.data.length) return <p class="muted">This folder is empty.</p>;
  const next = page.next_cursor;
  return (
    <>
      <FileList entries={page.data} sessionId={sessionId} onOpenFolder={onOpenFolder} />
      {next && showsMore && <Folder {...props} cursor={next} />}
      <Links actions={{ 'Show more': next !== null && !showsMore && (() => setShowsMore(true)) }} />
    </>
  );
}

export function FileBrowser({ session, onClose }: { session: Session; onClose(): void }) {
  const [path, setPath] = useState('');
  const names = path.split('/').filter(Boolean);
  return (
    <Dialog title="Files" isWide onClose={onClose}>
      <nav class="crumbs" aria-label="Folder">
        {['Workspace', ...names].map((name, depth) => (
          <button key={depth} type="button" class="link" onClick={() => setPath(names.slice(0, depth).join('/'))}>
            {escapeInvisible(name)}
          </button>
        ))}
      </nav>
      <div>
        <Folder key={path} sessionId={session.id} path={path} onOpenFolder={setPath} />
      </div>
      {hasPreviews(session) && <Previews sessionId={session.id} />}
    </Dialog>
  );
}
