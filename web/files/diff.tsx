import { diffArrays } from 'diff';
import { useMemo } from 'preact/hooks';
import { escapeInvisible } from '../parts/format.ts';

/** The work grows with the square of the lines that differ. Past this many, one text simply replaces the other. */
const MAX_CHANGED_LINES = 1000;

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

function diffLines({ before, after }: Edit): Line[] {
  const [old, next] = [before ? before.split('\n') : [], after ? after.split('\n') : []];
  const tagged = (Tag: Line['Tag'], lines: string[]) => lines.map((text) => ({ Tag, text }));
  const parts = diffArrays(old, next, { maxEditLength: MAX_CHANGED_LINES });
  if (!parts) return [...tagged('del', old), ...tagged('ins', next)];
  return parts.flatMap(({ added, removed, value }) => tagged(added ? 'ins' : removed ? 'del' : 'span', value));
}

export function Diff({ before, after }: Edit) {
  return useMemo(
    () => (
      <pre class="diff">
        {diffLines({ before, after }).map(({ Tag, text }, n) => (
          <Tag key={n}>{escapeInvisible(text)}</Tag>
        ))}
      </pre>
    ),
    [before, after],
  );
}
