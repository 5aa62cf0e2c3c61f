import { constants } from 'node:fs';
import { type FileHandle, open, readlink, realpath } from 'node:fs/promises';
import path from 'node:path';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { isBlank, isObject } from '../../protocol/text.ts';
import { definePlugin } from '../plugin.ts';

const FILE = 'AGENTS.md';

/** More than a plugin's share of context in any encoding, so a longer file is cut, and reported as cut, by the turn. */
const MAX_BYTES = 64 * 1024;

/** Shows the model the workdir's AGENTS.md as it is at the start of each turn. */
export const projectNotes = definePlugin({
  name: 'project-notes',
  history: false,
  hooks: {
    async pre_llm_call({ workdir }) {
      const notes = legacyHookDecode(await readHead(workdir).catch(emptyIfMissing)).replaceAll('\r\n', '\n');
      return isBlank(notes) ? undefined : `${FILE} in the working directory says:\n\n${notes}`;
    },
  },
});

/** The model can write to the workdir, and this runs outside its sandbox, so the file is not taken on trust. */
async function readHead(workdir: string): Promise<Buffer> {
  const root = await realpath(workdir);
  const target = inside(root, await realpath(path.join(root, FILE)));
  // Without O_NONBLOCK, opening a FIFO waits for a writer.
  const file = await open(target, constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOFOLLOW);
  try {
    inside(root, await pathOf(file, target));
    if (!(await file.stat()).isFile()) throw new Error(`${FILE} is not a regular file`);
    const { buffer, bytesRead } = await file.read(Buffer.alloc(MAX_BYTES), 0, MAX_BYTES, 0);
    return buffer.subarray(0, bytesRead);
  } finally {
    await file.close();
  }
}

function inside(root: string, file: string): string {
  if (!file.startsWith(path.join(root, path.sep))) throw new Error(`${FILE} links to a file outside the workdir`);
  return file;
}

/** A folder on the way may have become a link since it was checked. Linux can say what was really opened. */
const pathOf = (file: FileHandle, asked: string): Promise<string> =>
  readlink(`/proc/self/fd/${file.fd}`).catch(() => realpath(asked));

function emptyIfMissing(error: unknown): Buffer {
  if (isObject(error) && error.code === 'ENOENT') return Buffer.alloc(0);
  throw error;
}
