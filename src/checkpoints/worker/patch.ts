// One file's change, in git's format.
import { isUtf8 } from 'node:buffer';
import { createHash } from 'node:crypto';
import { deflateSync } from 'node:zlib';
import { type StructuredPatchHunk, structuredPatch } from 'diff';

/** A file's content, and its mode as git has it. */
export interface Version {
  mode: '100644' | '100755' | '120000';
  content: Buffer;
}

/** A search that takes more edits than this is given up, and the file is shown as replaced whole. */
const MAX_EDITS = 2000;

const EMPTY = Buffer.alloc(0);

export const isText = (content: Buffer): boolean => !content.includes(0) && isUtf8(content);

/** Undefined unless both are text. */
export function hunksOf(before: Buffer = EMPTY, after: Buffer = EMPTY, context = 3): StructuredPatchHunk[] | undefined {
  if (!isText(before) || !isText(after)) return undefined;
  const [old, now] = [before.toString(), after.toString()];
  const options = { context, maxEditLength: MAX_EDITS, timeout: 1000 };
  const patch = old && now ? structuredPatch('', '', old, now, '', '', options) : undefined;
  return patch?.hunks ?? (old === now ? [] : [replacing(old, now)]);
}

function replacing(old: string, now: string): StructuredPatchHunk {
  // A pattern that matches a whole line can overflow the stack on a line of megabytes.
  const [removed = [], added = []] = [old, now].map((text) => (text ? text.split(/(?<=\n)/) : []));
  const marked = (sign: string, lines: string[]) =>
    lines.flatMap((line) =>
      line.endsWith('\n') ? sign + line.slice(0, -1) : [sign + line, '\\ No newline at end of file'],
    );
  const lines = [...marked('-', removed), ...marked('+', added)];
  return { oldStart: 1, oldLines: removed.length, newStart: 1, newLines: added.length, lines };
}

export function patchOf(path: string, before: Version | undefined, after: Version | undefined): string {
  // git cannot change a file into a link.
  if (before && after && (before.mode === '120000') !== (after.mode === '120000'))
    return patchOf(path, before, undefined) + patchOf(path, undefined, after);
  const isSameContent = (before?.content ?? EMPTY).equals(after?.content ?? EMPTY);
  if (isSameContent && before?.mode === after?.mode) return '';
  const [a, b] = [quoted(`a/${path}`), quoted(`b/${path}`)];
  const lines = [`diff --git ${a} ${b}`];
  if (!before) lines.push(`new file mode ${after?.mode}`);
  else if (!after) lines.push(`deleted file mode ${before.mode}`);
  else if (before.mode !== after.mode) lines.push(`old mode ${before.mode}`, `new mode ${after.mode}`);
  lines.push(`index ${objectId(before)}..${objectId(after)}${before?.mode === after?.mode ? ` ${after?.mode}` : ''}`);
  const hunks = isSameContent ? [] : hunksOf(before?.content, after?.content);
  const end = path.includes(' ') ? '\t' : '';
  if (!hunks) lines.push('GIT binary patch', literal(after?.content ?? EMPTY), literal(before?.content ?? EMPTY));
  else if (hunks.length > 0)
    lines.push(
      `--- ${before ? a + end : '/dev/null'}`,
      `+++ ${after ? b + end : '/dev/null'}`,
      hunks.map(formatHunk).join('\n'),
    );
  return `${lines.join('\n')}\n`;
}

function formatHunk({ oldStart, oldLines, newStart, newLines, lines }: StructuredPatchHunk): string {
  const range = (start: number, count: number) => `${count === 0 ? start - 1 : start},${count}`;
  return `@@ -${range(oldStart, oldLines)} +${range(newStart, newLines)} @@\n${lines.join('\n')}`;
}

/** No name can start a line of its own, or send a terminal a control code. */
function quoted(name: string): string {
  const octal = (character: string) =>
    [...Buffer.from(character)].map((byte) => `\\${byte.toString(8).padStart(3, '0')}`).join('');
  const escaped = name.replace(/[\p{Cc}"\\]/gu, octal);
  return escaped === name ? name : `"${escaped}"`;
}

const objectId = (version: Version | undefined): string =>
  version
    ? createHash('sha1').update(`blob ${version.content.length}\0`).update(version.content).digest('hex')
    : '0'.repeat(40);

const LETTERS = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz';
const BASE85 = Buffer.from(`0123456789${LETTERS}!#$%&()*+-;<=>?@^_\`{|}~`);

/** Deflated bytes in base 85. Each line opens with a letter that gives its length. */
function literal(content: Buffer): string {
  const deflated = deflateSync(content, { level: 1 });
  const padded = Buffer.concat([deflated, Buffer.alloc(3)]);
  const lines = [`literal ${content.length}`];
  for (let start = 0; start < deflated.length; start += LETTERS.length) {
    const length = Math.min(LETTERS.length, deflated.length - start);
    const digits = Buffer.allocUnsafe(Math.ceil(length / 4) * 5);
    for (let group = 0; group * 4 < length; group++) {
      let value = padded.readUInt32BE(start + group * 4);
      for (let place = 4; place >= 0; place--, value = Math.floor(value / 85))
        digits[group * 5 + place] = BASE85[value % 85] ?? 0;
    }
    lines.push(LETTERS[length - 1] + digits.toString());
  }
  return `${lines.join('\n')}\n`;
}
