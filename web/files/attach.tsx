import { useEffect, useRef } from 'preact/hooks';
import { Icon } from '../parts/icon.tsx';
import { Images } from '../transcript/words.tsx';
import { type Attachment, releaseFiles } from './attachments.ts';

/** Takes files that are pasted or dropped anywhere: a drop that missed would replace the page with the file. */
function usePasteAndDrop(onFiles: (files: File[]) => void) {
  const latest = useRef(onFiles);
  latest.current = onFiles;
  useEffect(() => {
    const leaving = new AbortController();
    const take = (event: Event, data: DataTransfer | null) => {
      if (!data?.types.includes('Files')) return;
      event.preventDefault();
      if (event.type !== 'dragover') latest.current([...data.files]);
    };
    // Text copied from a document or a sheet comes with a picture of itself, which is not what was meant.
    const isRichText = ({ clipboardData: data }: ClipboardEvent) => data?.getData('text/html') && data.getData('text');
    const options = { signal: leaving.signal };
    addEventListener('paste', (event) => isRichText(event) || take(event, event.clipboardData), options);
    addEventListener('dragover', (event) => take(event, event.dataTransfer), options);
    addEventListener('drop', (event) => take(event, event.dataTransfer), options);
    return () => leaving.abort();
  }, []);
}

export function AttachButton({ isBusy, onFiles }: { isBusy?: boolean; onFiles(files: File[]): void }) {
  const picker = useRef<HTMLInputElement>(null);
  usePasteAndDrop(onFiles);
  const onPicked = ({ currentTarget }: { currentTarget: HTMLInputElement }) => {
    onFiles([...(currentTarget.files ?? [])]);
    // Without a reset, choosing the same file again would be no change.
    currentTarget.value = '';
  };
  return (
    <>
      <input ref={picker} type="file" multiple hidden onChange={onPicked} />
      <button
        type="button"
        class="quiet attach"
        aria-label="Attach"
        title="Attach images or files. You can also paste or drop them"
        aria-busy={isBusy}
        onClick={() => picker.current?.click()}
      >
        <Icon name="attach" />
      </button>
    </>
  );
}

export function AttachmentList(props: {
  items: Attachment[];
  update(change: (now: Attachment[]) => Attachment[]): void;
}) {
  const remove = (n: number) => {
    releaseFiles(props.items.slice(n, n + 1));
    props.update((now) => now.toSpliced(n, 1));
  };
  return (
    <ul class="attachments" aria-label="Attachments" hidden={!props.items.length}>
      {props.items.map(({ name, block }, n) => (
        <li key={n}>
          {block.type === 'image' ? <Images content={[block]} /> : <Icon name="file" />}
          <span>{name}</span>
          <button type="button" class="link" aria-label={`Remove ${name}`} onClick={() => remove(n)}>
            <Icon name="close" />
          </button>
        </li>
      ))}
    </ul>
  );
}
