// Decoding each line and trying a pattern on it costs several times what reading it does. So a piece of the pattern
// that every match needs, and that repeats nothing, is first looked for in the bytes.

/** One item of a pattern without flags: an escape, a class, a count in braces, a group's start, or one character. */
const ITEM = /\\(?:c[a-z]|x[\da-f]{2}|u[\da-f]{4}|k<[^>\\|()[]+>|\d+|.)|\[(?:\\.|[^\]])*\]|\{\d+,?\d*\}|\(\?:?|./gis;

/** Half of a pair has no bytes, and U+FFFD may stand for any that are not UTF-8. */
const CHARACTER = /^(?:[^\\^$.*+?[{\ud800-\udfff\ufffd]|\\[^\w\x7f-\uffff])$/;
const ASCII_CLASS = /^(?:\\[dw]|\[[\w-]+\])$/;

/** The source of a regular expression. More weight means fewer false hits. */
interface Part {
  source: string;
  weight: number;
}

const NOTHING: Part = { source: '', weight: 0 };

/** Matches in the bytes, read as Latin-1, of each line that a valid pattern matches, and perhaps in others. */
export const sieveFor = (pattern: string): RegExp => new RegExp(readBranches(pattern.match(ITEM) ?? []).source, 'g');

/** Takes the items up to the end of a group. */
function readBranches(items: string[]): Part {
  const branches = [readBranch(items)];
  while (items.shift() === '|') branches.push(readBranch(items));
  const weight = branches.reduce((least, { weight }) => Math.min(least, weight), Number.POSITIVE_INFINITY);
  return { source: branches.map(({ source }) => source).join('|'), weight };
}

/** Gives the heaviest group, or run of single characters, that is not optional. */
function readBranch(items: string[]): Part {
  let [best, run] = [NOTHING, NOTHING];
  while (items[0] && items[0] !== '|' && items[0] !== ')') {
    const item = items.shift() ?? '';
    const group = item.startsWith('(') && readBranches(items);
    // "(?" starts a look-around, a name or flags.
    const isNeeded = item !== '(?' && !/^[*?{]/.test(items[0] ?? '');
    const single = isNeeded && !group && partOf(item);
    run = single ? { source: run.source + single.source, weight: run.weight + single.weight } : NOTHING;
    const part = (isNeeded && group) || run;
    if (part.weight > best.weight) best = part;
  }
  return best;
}

function partOf(item: string): Part | undefined {
  if (ASCII_CLASS.test(item)) return { source: item, weight: item === '\\w' ? 0.1 : 0.3 };
  if (!CHARACTER.test(item)) return undefined;
  return { source: Buffer.from(item.slice(-1)).toString('hex').replace(/../g, '\\x$&'), weight: 1 };
}
