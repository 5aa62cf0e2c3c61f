import { useMemo } from 'preact/hooks';
import { revealed } from '../parts/format.ts';

/** The table of common lines has a cell for each pair. Past this many, one text simply replaces the other. */
const MOST_CELLS = 1_000_000;

type Line = { Tag: 'del' | 'ins' | 'span'; text: string };

interface Edit {
  before: string;
  after: string;
}

/** What a call of the `edit` tool changes. */
export function editOf({ name, input }: { name: string; input: Record<string, unknown> }): Edit | undefined {
  const { old_string: before, new_string: after } = input;
  return name === 'edit' && typeof before === 'string' && typeof after === 'string' ? { before, after } : undefined;
}

/** For any two places, how many lines the rests of the two lists have in common. */
function commonLengths(old: string[], next: string[]): (i: number, j: number) => number {
  const width = next.length + 1;
  if (old.length * width > MOST_CELLS) return () => 0;
  const table = new Uint32Array((old.length + 1) * width);
  const at = (i: number, j: number) => table[i * width + j] ?? 0;
  for (let i = old.length - 1; i >= 0; i--) {
    for (let j = next.length - 1; j >= 0; j--) {
      table[i * width + j] = old[i] === next[j] ? at(i + 1, j + 1) + 1 : Math.max(at(i + 1, j), at(i, j + 1));
    }
  }
  return at;
}

function diffLines({ before, after }: Edit): Line[] {
  const [old, next] = [before ? before.split('\n') : [], after ? after.split('\n') : []];
  const common = commonLengths(old, next);
  const lines: Line[] = [];
  let [i, j] = [0, 0];
  while (i < old.length || j < next.length) {
    const isRemoved = j === next.length || (i < old.length && common(i + 1, j) >= common(i, j + 1));
    const Tag = old[i] === next[j] ? 'span' : isRemoved ? 'del' : 'ins';
    lines.push({ Tag, text: (Tag === 'ins' ? next[j] : old[i]) ?? '' });
    if (Tag !== 'ins') i++;
    if (Tag !== 'del') j++;
  }
  return lines;
}

export function Diff({ before, after }: Edit) {
  return useMemo(
    () => (
      <pre class="diff">
        {diffLines({ before, after }).map(({ Tag, text }, n) => (
          <Tag key={n}>{revealed(text)}</Tag>
        ))}
      </pre>
    ),
    [before, after],
  );
}
