import { diffArrays } from 'diff';
import { useMemo, useState } from 'preact/hooks';
import { wholeCharacters } from '../../src/protocol/text.ts';
import { escapeInvisible } from '../parts/format.ts';
import { Links } from '../parts/forms.tsx';

/** The work grows with the square of the lines that differ. Past this many, one text simply replaces the other. */
const MAX_CHANGED_LINES = 1000;

const LINES_AT_ONCE = 2000;
const LINE_CHARACTERS = 2000;

type Line = { Tag: 'del' | 'ins' | 'span' | 'small'; text: string };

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

const drawn = (lines: Line[]) => (
  <pre class="diff">
    {lines.map(({ Tag, text }, n) => (
      <Tag key={n}>{escapeInvisible(text)}</Tag>
    ))}
  </pre>
);

/** An edit, whole, since a person may be asked to approve it. */
export const Diff = ({ before, after }: Edit) => useMemo(() => drawn(diffLines({ before, after })), [before, after]);

/** The heading of a hunk that begins its file. */
const FROM_THE_TOP = /^@@ \S+ \+[01],.*\n/;

const TAGS: Record<string, Line['Tag']> = { '+': 'ins', '-': 'del', ' ': 'span' };

function lineOf(line: string): Line {
  const Tag = TAGS[line[0] ?? ''];
  if (!Tag) return { Tag: 'small', text: line.replace(/^@@ \S+ \+(\d+).*/, 'Line $1').replace(/^\\ /, '') };
  const rest = line.length - LINE_CHARACTERS;
  const text = line.slice(1, wholeCharacters(line, LINE_CHARACTERS)).replace(/\r$/, '');
  return { Tag, text: rest > 0 ? `${text} [${rest.toLocaleString('en')} more characters]` : text };
}

/** A file's part of a patch. */
export function Hunks({ text }: { text: string }) {
  const [shown, setShown] = useState(LINES_AT_ONCE);
  const lines = useMemo(() => text.replace(FROM_THE_TOP, '').split('\n', shown + 1), [text, shown]);
  return (
    <>
      {drawn(lines.slice(0, shown).map(lineOf))}
      <Links actions={{ 'Show more lines': lines.length > shown && (() => setShown(shown + LINES_AT_ONCE)) }} />
    </>
  );
}
