// Reads the server's patches, which are in git's format with no renames.
import type { FileChange } from './client.ts';

const HEADER = 'diff --git ';
const EMPTY_FILE = 'e69de29bb2d1d6434b8b29ae775ad8c2e48c5391';

export interface FilePatch {
  /** From the first `@@` on. Empty if the file is binary or empty, or only its mode changed. */
  hunks: string;
  /** What changed besides its lines. */
  note: string | undefined;
  /** The ids of its content before and after. */
  blobs: string[];
}

/** The header names the path twice. In a quoted one, some bytes are written in octal. */
function pathIn(header: string): string {
  const name = header.slice(0, (header.length - 1) / 2);
  if (!name.startsWith('"')) return name.slice('a/'.length);
  const decode = (escapes: string) =>
    new TextDecoder().decode(Uint8Array.from(escapes.split('\\').slice(1), (digits) => Number.parseInt(digits, 8)));
  return name.slice('"a/'.length, -1).replace(/(\\[0-7]{3})+/g, decode);
}

function noteIn(head: string): string | undefined {
  if (head.includes('\nGIT binary patch')) return 'It is not text.';
  if (/\n(new file mode|index \S+) 120000/.test(head)) return 'It is a link, to this path.';
  const mode = /\nnew mode (\d+)/.exec(head)?.[1];
  return mode && `It is ${mode === '100755' ? 'now' : 'no longer'} executable.`;
}

/** Splits a patch by path. Hunks stay as text until they are shown. */
export function splitPatch(patch: string): Map<string, FilePatch> {
  const files = new Map<string, FilePatch>();
  for (const section of `\n${patch}`.replace(/\n$/, '').split(`\n${HEADER}`).slice(1)) {
    const start = section.indexOf('\n@@ ');
    const [head, hunks] = start < 0 ? [section, ''] : [section.slice(0, start), section.slice(start + 1)];
    const path = pathIn(head.slice(0, head.indexOf('\n')));
    // A file that became a link has two sections.
    const all = [files.get(path)?.hunks, hunks].filter(Boolean).join('\n');
    files.set(path, { hunks: all, note: noteIn(head), blobs: /\nindex (\w+)\.\.(\w+)/.exec(head)?.slice(1) ?? [] });
  }
  return files;
}

export type Change = FileChange & { movedFrom?: string };

/** Makes one move of each deletion and addition that have the same content. */
export function withMoves(changes: FileChange[], patches: ReadonlyMap<string, FilePatch>): Change[] {
  const deleted = new Map<string | undefined, string[]>();
  for (const { path, change } of changes) {
    const blob = patches.get(path)?.blobs[0];
    if (change !== 'deleted' || !blob || blob === EMPTY_FILE) continue;
    if (!deleted.get(blob)?.push(path)) deleted.set(blob, [path]);
  }
  const sourceOf = ({ path }: FileChange) => deleted.get(patches.get(path)?.blobs[1])?.shift();
  const all = changes.map((one): Change => (one.change === 'added' ? { ...one, movedFrom: sourceOf(one) } : one));
  const moved = new Set(all.map(({ movedFrom }) => movedFrom));
  return all.filter(({ path }) => !moved.has(path));
}
