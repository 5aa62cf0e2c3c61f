import { realpath } from 'node:fs/promises';
import path from 'node:path';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { isBlank, isObject } from '../../protocol/text.ts';
import { openFile } from '../../workspace/file.ts';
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

/** The model can write to the workdir and this plugin runs outside the sandbox, so a link may not lead out of it. */
async function readHead(workdir: string): Promise<Buffer> {
  const root = await realpath(workdir);
  const target = await realpath(path.join(root, FILE));
  if (!target.startsWith(path.join(root, path.sep))) throw new Error(`${FILE} links to a file outside the workdir`);
  const { handle } = await openFile({ path: root, isManaged: false }, path.relative(root, target));
  const { buffer, bytesRead } = await handle
    .read(Buffer.alloc(MAX_BYTES), 0, MAX_BYTES, 0)
    .finally(() => handle.close());
  return buffer.subarray(0, bytesRead);
}

function emptyIfMissing(error: unknown): Buffer {
  if (isObject(error) && error.code === 'ENOENT') return Buffer.alloc(0);
  throw error;
}
