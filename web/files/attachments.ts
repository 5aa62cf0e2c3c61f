import { useRef, useState } from 'preact/hooks';
import type { InputBlock } from '../../src/client/client.ts';
import { newIdempotencyKey } from '../../src/client/http.ts';
import { isBlank, messageOf, textBlock } from '../../src/protocol/text.ts';
import { useAction } from '../parts/action.ts';
import { useDurable, writeDurable, writeDurableFile } from '../parts/durable.ts';
import { useAccess } from '../shell/access.ts';
import { imageBlockOf } from './images.ts';
import type { Upload } from './uploads.ts';

/** An image goes into the message. Any other file goes into the workdir when the message is sent, which says where. */
export interface Attachment {
  name: string;
  block: InputBlock;
  upload?: Upload;
}

const NONE: Attachment[] = [];

export const contentOf = (text: string, attachments: Attachment[]): InputBlock[] => [
  ...(isBlank(text) ? [] : [textBlock(text)]),
  ...attachments.map(({ block }) => block),
];

export const imagesIn = (content: InputBlock[]): Attachment[] =>
  content.filter(({ type }) => type === 'image').map((block) => ({ name: 'Image', block }));

/** Each upload has a folder of its own, so that it never replaces a file of the same name. */
export function uploadOf(name: string, fileKey: string): Attachment {
  const path = `uploads/${newIdempotencyKey().slice(0, 6)}/${name}`;
  return { name, block: textBlock(`Attached file, in the working directory: ${path}`), upload: { path, fileKey } };
}

export const uploadsIn = (attachments: Attachment[]): Upload[] => attachments.flatMap(({ upload }) => upload ?? []);

/** Erases the browser's copies of the files. */
export function releaseFiles(attachments: Attachment[]): void {
  for (const { fileKey } of uploadsIn(attachments)) writeDurable(fileKey, undefined);
}

async function attachmentOf(boxId: string, file: File, canUpload: boolean): Promise<Attachment> {
  const block = await imageBlockOf(file, canUpload);
  if (block) return { name: file.name, block };
  if (!canUpload) throw new Error('It is not a readable image, and this token can attach only images.');
  return uploadOf(file.name, await writeDurableFile(`${boxId} ${newIdempotencyKey()}`, file));
}

/** What is attached to one box. It is stored apart from the box's words, which are written at every key. */
export function useAttachments(boxId: string) {
  const [attachments, update] = useDurable(`attachments ${boxId}`, NONE);
  const takeAttachments = () => {
    let taken = NONE;
    update((now) => {
      taken = now;
      return NONE;
    });
    return taken;
  };
  return { attachments, updateAttachments: update, takeAttachments };
}

/** Attaches files one by one, those that come meanwhile too. A failure shows until `subject` changes. */
export function useAttaching(boxId: string, subject: unknown) {
  const { updateAttachments } = useAttachments(boxId);
  const { can } = useAccess();
  const [queue] = useState<File[]>([]);
  const working = useRef<Promise<void>>(undefined);
  const { run, ...action } = useAction(subject);
  const attachQueued = async () => {
    const failures: string[] = [];
    for (let file = queue.shift(); file; file = queue.shift()) {
      try {
        const attachment = await attachmentOf(boxId, file, can('files'));
        updateAttachments((now) => [...now, attachment]);
      } catch (error) {
        failures.push(`${file.name} was not attached. ${messageOf(error)}`);
      }
    }
    if (failures.length) throw new Error(failures.join(' '));
  };
  const add = (files: File[]) => {
    queue.push(...files);
    run(() => {
      working.current = attachQueued().finally(() => (working.current = undefined));
      return working.current;
    });
  };
  /** Resolves once every file that was added is attached, and rejects if one that it waited for cannot be. */
  const finished = async () => working.current;
  return { ...action, add, finished };
}
