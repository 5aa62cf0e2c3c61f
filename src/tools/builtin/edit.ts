// Replaces text whatever its line ends. A model types \n, also where the file has \r\n.
import type { BetaRunnableTool } from '@anthropic-ai/sdk/lib/tools/BetaRunnableTool';

interface Edit {
  file_path: string;
  old_string: string;
  new_string: string;
  replace_all?: boolean;
}

export const MAX_EDIT_BYTES = 256 * 1024;

const BOM = '\ufeff';

const withLf = (text: string): string => text.replaceAll('\r\n', '\n');

/** The SDK's `edit` matches byte for byte. It still reads and writes, and so makes the checks on paths and encodings. */
export function keepingLineEnds(edit: BetaRunnableTool, read: BetaRunnableTool): BetaRunnableTool {
  return {
    ...edit,
    async run(input: Edit, context) {
      const { file_path } = input;
      const text = await Promise.resolve(read.run({ file_path }, context)).catch(() => undefined);
      // If the file is no text, or there is nothing to look for, the SDK says why.
      if (typeof text !== 'string' || !input.old_string || isLiteral(input)) return edit.run(input, context);
      const { edited, count } = applyEdit(text, input);
      await edit.run({ file_path, old_string: text, new_string: edited }, context);
      return `edited ${file_path} (${count} replacement(s))`;
    },
  };
}

/** An edit that changes nothing but line ends or the BOM, or that cuts a \r\n in two, is meant byte for byte. */
const isLiteral = ({ old_string, new_string }: Edit): boolean =>
  old_string.endsWith('\r') || withLf(old_string).replace(BOM, '') === withLf(new_string).replace(BOM, '');

/** Every line keeps its own end, and a new line gets that of the line whose place it takes. */
function applyEdit(text: string, edit: Edit): { edited: string; count: number } {
  const [first = '', ...rest] = withLf(text).split(withLf(edit.old_string));
  checkMatches(rest.length, text, edit);
  const ends = text.match(/\r?\n/g) ?? edit.new_string.match(/\r?\n/g) ?? [];
  const [oldLines, newLines] = [withLf(edit.old_string).split('\n'), withLf(edit.new_string).split('\n')];
  const origins = newLines.map((line, at) => originOf(line, at, oldLines));

  let line = 0;
  const kept = (piece: string) => piece.replaceAll('\n', () => ends[line++] ?? '');
  let edited = kept(first);
  for (const piece of rest) {
    const endOf = (at: number) => ends[line + (origins[at] ?? 0)] ?? ends.at(-1);
    edited += newLines.map((content, at) => (at === 0 ? '' : endOf(at - 1)) + content).join('');
    line += oldLines.length - 1;
    edited += kept(piece);
  }
  return { edited: text.startsWith(BOM) && !edited.startsWith(BOM) ? BOM + edited : edited, count: rest.length };
}

/** The old line that a new one comes from: one with the same text, or else the one in its place. */
function originOf(line: string, at: number, oldLines: string[]): number {
  const same = oldLines[at] === line ? at : oldLines.indexOf(line);
  return same >= 0 ? same : Math.min(at, oldLines.length - (oldLines.at(-1) === '' ? 2 : 1));
}

function checkMatches(count: number, text: string, { file_path, old_string, new_string, replace_all }: Edit): void {
  if (count === 0) throw new Error(`edit: old_string not found in ${file_path}`);
  if (count === 1) return;
  if (!replace_all) throw new Error(`edit: old_string appears ${count} times in ${file_path} (must be unique)`);
  const size = Buffer.byteLength(text) + count * (Buffer.byteLength(new_string) - Buffer.byteLength(old_string));
  if (size > MAX_EDIT_BYTES) {
    throw new Error(`edit: ${count} replacements would take ${file_path} over the limit of ${MAX_EDIT_BYTES} bytes`);
  }
}
