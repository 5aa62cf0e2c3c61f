import { useState } from 'preact/hooks';
import type { Preview, Session } from '../../src/client/client.ts';
import { useAction } from '../parts/action.ts';
import { moment } from '../parts/format.ts';
import { Alert, Links, submitting, TextField } from '../parts/forms.tsx';
import { useReading } from '../parts/reading.ts';
import { useStored } from '../parts/storage.ts';
import { useAccess } from '../shell/access.ts';

export const hasPreviews = (session: Session | undefined): boolean =>
  !!session?.sandboxed && session.network !== 'host' && !session.parent;

/** The port that a dev server has announced in what it printed. */
export function portIn(output: string): number | undefined {
  const port = /https?:\/\/(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\]):(\d{2,5})/.exec(output)?.[1];
  return port ? Number(port) : undefined;
}

function usePreviews(sessionId: string) {
  const { client } = useAccess();
  // The count is shared, so that a link that is ended in one place goes from all.
  const [changes, setChanges] = useStored('sessionStorage', 'preview changes', 0);
  const action = useAction();
  const { value: page } = useReading((signal) => client.listPreviews(sessionId, { signal }), changes);
  const change = (request: () => Promise<unknown>) => action.run(() => request().then(() => setChanges((n) => n + 1)));
  return {
    action,
    previews: page?.data,
    make: (port: number) => change(() => client.createPreview(sessionId, { port })),
    end: ({ id }: Preview) => change(() => client.deletePreview(sessionId, id)),
  };
}

function PreviewLink({ preview: { url, port } }: { preview: Preview }) {
  return (
    <a href={url} target="_blank" rel="noopener noreferrer">
      Open the preview of port {port}
    </a>
  );
}

/** Anyone with a preview's link can use the dev server, so none is made until a person asks. */
export function PortPreview({ sessionId, port }: { sessionId: string; port: number }) {
  const { previews, make, action } = usePreviews(sessionId);
  const preview = previews?.find((one) => one.port === port);
  if (!previews) return null;
  return (
    <div class="reason" aria-busy={action.busy}>
      {preview ? <PreviewLink preview={preview} /> : <Links actions={{ [`Preview port ${port}`]: () => make(port) }} />}
      <Alert text={action.error} />
    </div>
  );
}

export function Previews({ sessionId }: { sessionId: string }) {
  const { previews, make, end, action } = usePreviews(sessionId);
  const [port, setPort] = useState('');
  return (
    <section aria-label="Previews">
      <h3>Previews</h3>
      <ul class="rows">
        {previews?.map((preview) => (
          <li key={preview.id}>
            <PreviewLink preview={preview} />
            <span class="muted">until {moment(preview.expires_at)}</span>
            <Links actions={{ End: () => end(preview) }} />
          </li>
        ))}
      </ul>
      <form class="new-preview" onSubmit={submitting(() => port && make(Number(port)))}>
        <TextField
          label="A dev server's port"
          inputMode="numeric"
          pattern="[0-9]{1,5}"
          title="A number, such as 5173"
          value={port}
          onInput={setPort}
        />
        <button type="submit" aria-busy={action.busy}>
          Make a link
        </button>
      </form>
      <Alert text={action.error} />
    </section>
  );
}
