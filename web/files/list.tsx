import type { FileEntry } from '../../src/client/client.ts';
import { useAction } from '../parts/action.ts';
import { bytes, escapeInvisible, moment } from '../parts/format.ts';
import { Alert } from '../parts/forms.tsx';
import { Icon } from '../parts/icon.tsx';
import { useAccess } from '../shell/access.ts';

/** The browser reads the address after the click has returned. */
const DOWNLOAD_START_MS = 60_000;

const nameOf = (path: string) => path.slice(path.lastIndexOf('/') + 1);

/** A plain link could not carry the token. The type keeps a page among the files from ever running in this origin. */
function saveAs(name: string, content: Blob): void {
  const href = URL.createObjectURL(new Blob([content], { type: 'application/octet-stream' }));
  Object.assign(document.createElement('a'), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_START_MS);
}

interface Props {
  sessionId: string;
  onOpenFolder(path: string): void;
}

function FileRow({ entry, sessionId, onOpenFolder }: Props & { entry: FileEntry }) {
  const { client } = useAccess();
  const action = useAction();
  const { path, type, size, modified_at } = entry;
  const isFolder = type === 'directory';
  const download = async () => saveAs(nameOf(path), await (await client.getFile(sessionId, path)).blob());
  return (
    <li>
      <button
        type="button"
        class="quiet"
        title={isFolder ? 'Open' : 'Download'}
        aria-busy={action.busy}
        onClick={() => (isFolder ? onOpenFolder(path) : action.run(download))}
      >
        <Icon name={isFolder ? 'folder' : 'file'} />
        <span>{escapeInvisible(nameOf(path))}</span>
      </button>
      {!isFolder && <span class="muted">{`${type === 'link' ? 'link' : bytes(size)} · ${moment(modified_at)}`}</span>}
      <Alert text={action.error} />
    </li>
  );
}

export function FileList({ entries, ...props }: Props & { entries: FileEntry[] }) {
  return (
    <ul class="rows files">
      {entries.map((entry) => (
        <FileRow key={entry.path} entry={entry} {...props} />
      ))}
    </ul>
  );
}
