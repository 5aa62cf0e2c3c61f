/** One item of a regular expression without flags: an escape, a class, a count in braces, or any other character. */
const ITEM = /\\(?:c[a-z]|x[\da-f]{2}|u[\da-f]{4}|k<[^>\\|()[]+>|\d+|.)|\[(?:\\.|[^\]])*\]|\{\d+,?\d*\}|./gis;

/** A character that stands for itself. Half of a pair has no bytes, and U+FFFD may stand for any that are not UTF-8. */
const PLAIN = /^(?:[^\\^$.*+?()[{|\ud800-\udfff\ufffd]|\\[^\w\x7f-\uffff])$/;

const OPTIONAL = /^[*?{]/;

/** Texts of which every match of a valid pattern holds at least one. They are far cheaper to look for, and may be empty. */
export function requiredTexts(pattern: string): string[] {
  const items = pattern.match(ITEM) ?? [];
  const texts: string[] = [];
  let [longest, run, depth] = ['', '', 0];
  for (const [index, item] of [...items, '|'].entries()) {
    if (item === '(' || item === ')') depth += item === '(' ? 1 : -1;
    const isRequired = depth === 0 && PLAIN.test(item) && !OPTIONAL.test(items[index + 1] ?? '');
    run = isRequired ? run + item.slice(-1) : '';
    if (run.length > longest.length) longest = run;
    if (item !== '|' || depth > 0) continue;
    texts.push(longest);
    longest = '';
  }
  return texts;
}
