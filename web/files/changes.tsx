import type { ToolCall, Turn } from '../../src/client/client.ts';
import { backwards } from '../parts/backwards.ts';
import { Dialog } from '../parts/dialog.tsx';
import { escapeInvisible } from '../parts/format.ts';
import { Alert } from '../parts/forms.tsx';
import { useReading } from '../parts/reading.ts';
import { useAccess } from '../shell/access.ts';
import { Diff, editOf } from './diff.tsx';
import { FileList } from './list.tsx';

const MOST_FILES = 500;

/** Files have no history, so these are the ones whose last change lies within the turn. */
function ChangedFiles({ turn: { session_id, created_at, started_at, ended_at } }: { turn: Turn }) {
  const { client } = useAccess();
  const { value: page, error } = useReading((signal) =>
    client.listFiles(session_id, { recursive: true, since: started_at ?? created_at, limit: MOST_FILES, signal }),
  );
  const isWithin = (time: string) => !ended_at || time <= ended_at;
  const files = page?.data.filter(({ type, modified_at }) => type !== 'directory' && isWithin(modified_at));
  return (
    <section>
      <h3>Files last changed in this turn</h3>
      <Alert text={error} />
      {files && <FileList entries={files} sessionId={session_id} />}
      {files?.length === 0 && (
        <p class="muted">None. A file that was deleted, or changed again later, is not listed.</p>
      )}
      {page?.next_cursor && <p class="muted">There may be more: only {MOST_FILES} were looked at.</p>}
    </section>
  );
}

function changeOf(call: ToolCall) {
  const { content, replace_all } = call.input;
  if (call.name === 'write') return { how: 'written whole', before: '', after: String(content).replace(/\n$/, '') };
  const edit = editOf(call);
  return edit && { how: replace_all ? 'edited at every match' : 'edited', ...edit };
}

function Edits({ turn }: { turn: Turn }) {
  const { client } = useAccess();
  const { value: calls, error } = useReading((signal) =>
    backwards((cursor) => client.listToolCalls(turn.session_id, { turn_id: turn.id, order: 'desc', cursor, signal }))(),
  );
  const edits = calls?.flatMap((call) => {
    const change = call.outcome === 'ok' && changeOf(call);
    return change ? [{ id: call.call_id, path: String(call.input.file_path), ...change }] : [];
  });
  return (
    <section>
      <h3>Edits</h3>
      <Alert text={error} />
      {edits?.map(({ id, path, how, before, after }) => (
        <figure key={id} class="code">
          <figcaption>
            <b>{escapeInvisible(path)}</b> {how}
          </figcaption>
          <Diff before={before} after={after} />
        </figure>
      ))}
      {edits?.length === 0 && <p class="muted">None. What a command or a sub-agent changes is not shown here.</p>}
    </section>
  );
}

export function Changes({ turn, onClose }: { turn: Turn; onClose(): void }) {
  const { can } = useAccess();
  return (
    <Dialog title="What this turn changed" isWide onClose={onClose}>
      {can('files') && <ChangedFiles turn={turn} />}
      <Edits turn={turn} />
    </Dialog>
  );
}
