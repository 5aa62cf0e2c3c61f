import { useState } from 'preact/hooks';
import type { InputBlock, Midturn } from '../../src/client/client.ts';
import { newIdempotencyKey } from '../../src/client/http.ts';
import { isBlank, messageOf, textBlock } from '../../src/protocol/text.ts';
import { useAction } from '../parts/action.ts';
import { useAccess } from '../shell/access.ts';
import { imageBlockOf, isImage } from './images.ts';

/** An image goes into the message. Any other file goes into the workdir, and the message says where. */
export interface Attachment {
  name: string;
  block: InputBlock;
}

export const contentOf = (text: string, attachments: Attachment[]): InputBlock[] => [
  ...(isBlank(text) ? [] : [textBlock(text)]),
  ...attachments.map(({ block }) => block),
];

export async function attach(client: Midturn, sessionId: string, file: File): Promise<Attachment> {
  const { name } = file;
  if (isImage(file)) return { name, block: await imageBlockOf(file) };
  // Each upload has a folder of its own, so that it never replaces a file of the same name.
  const path = `uploads/${newIdempotencyKey().slice(0, 6)}/${name}`;
  await client.putFile(sessionId, path, file);
  return { name, block: textBlock(`Attached file, in the working directory: ${path}`) };
}

/** Attaches files one by one, those that come meanwhile too. A failure shows until `subject` changes. */
export function useAttaching(sessionId: string, onAttached: (attachment: Attachment) => void, subject: unknown) {
  const { client, can } = useAccess();
  const [queue] = useState<File[]>([]);
  const { run, ...action } = useAction(subject);
  const attachQueued = async () => {
    const failures: string[] = [];
    for (let file = queue.shift(); file; file = queue.shift()) {
      try {
        if (!isImage(file) && !can('files')) throw new Error('This token can attach only images.');
        onAttached(await attach(client, sessionId, file));
      } catch (error) {
        failures.push(`${file.name} was not attached. ${messageOf(error)}`);
      }
    }
    if (failures.length) throw new Error(failures.join(' '));
  };
  const add = (files: File[]) => {
    queue.push(...files);
    run(attachQueued);
  };
  return { ...action, add };
}
