import { crc32 } from 'node:zlib';
import { stemmer } from 'stemmer';
import { wholeCharacters } from '../protocol/text.ts';

const PASSAGE_LENGTH = 800;

/** Where to end a passage, best first. */
const BREAKS = ['\n\n', '\n', '. ', '。', ' '];

/** Scripts that put no space between words or, like Korean, none before an ending. */
const UNSPACED = ['Han', 'Hiragana', 'Katakana', 'Hangul', 'Thai', 'Lao', 'Khmer', 'Myanmar']
  .map((script) => `\\p{sc=${script}}`)
  .join('');
const RUNS = new RegExp(`([${UNSPACED}ー]+)|(?:(?![${UNSPACED}])[\\p{L}\\p{N}\\p{M}])+`, 'gu');

/** Words that two texts share without being about the same thing. */
const COMMON = new Set([
  ...`a about after again all also am an and any are as at be been before but by can could d did do does for from get had
  has have he hello her here hi him his how i if in into is it its just ll m me my no not now of ok on or our out please
  re s she should so some t than thanks that the their them then there these they this those to up us ve was we were
  what when where which who why will with would yes you your`.split(/\s+/),
  ...'的 了 是 在 我 你 他 她 它 们 这 那 有 和 也 就 都 不 吗 呢 吧 啊 一 个 什 么 怎 哪 请 好'.split(' '),
]);

/** Splits a text into pieces that are short enough to quote. */
export function passagesOf(text: string): string[] {
  const passages: string[] = [];
  let rest = text.trim();
  while (rest.length > PASSAGE_LENGTH) {
    const head = rest.slice(0, wholeCharacters(rest, PASSAGE_LENGTH));
    const end = BREAKS.map((mark) => head.lastIndexOf(mark) + 1).find((at) => at > PASSAGE_LENGTH / 2) ?? head.length;
    passages.push(rest.slice(0, end).trimEnd());
    rest = rest.slice(end).trimStart();
  }
  return rest ? [...passages, rest] : passages;
}

/**
 * What the index contains for a text: a checksum of the scope with each word. So a search reads only its own scope's
 * entries, and a stale copy of an entry in a database's page spells nothing.
 */
export function termsOf(text: string, scope: string): string[] {
  const seed = crc32(scope);
  return wordsOf(text).map((word) => crc32(word, seed).toString(36));
}

function wordsOf(text: string): string[] {
  const folded = text
    .normalize('NFKD')
    .replace(/[\u0300-\u036f\ufe00-\ufe0f]/gu, '')
    .normalize('NFC')
    .toLowerCase();
  return [...folded.matchAll(RUNS)].flatMap(([run, unspaced]) => {
    if (unspaced) return piecesOf([...run]);
    return COMMON.has(run) ? [] : stemmer(run.slice(0, 64));
  });
}

/** Every pair of neighbours, which needs no dictionary, and each Chinese character, since one can be a word. */
function piecesOf(characters: string[]): string[] {
  return characters.flatMap((character, i) => {
    const next = characters[i + 1];
    const alone = !COMMON.has(character) && (characters.length === 1 || /\p{sc=Han}/u.test(character));
    const paired = next !== undefined && !(COMMON.has(character) && COMMON.has(next));
    return [...(alone ? [character] : []), ...(paired ? [character + next] : [])];
  });
}
