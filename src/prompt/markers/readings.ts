import { createRequire } from 'node:module';

/** What a reader passes over between letters: spaces, dashes, punctuation, symbols, accents and invisible characters. */
const GAPS = /[^\p{L}\p{N}]|\p{Lm}|\p{Default_Ignorable_Code_Point}/gu;

/** Small capitals and other forms that neither normalisation nor Unicode's table of confusables takes to a letter. */
const MORE_FORMS = {
  a: 'ᴀɐΛ∆',
  b: 'ʙɃßЪ',
  d: 'ᴅᴆð',
  e: 'ᴇɛƐєɘə€',
  f: 'ꜰғ',
  g: 'ɢʛ',
  m: 'ᴍ',
  n: 'ɴИП',
  r: 'ʀЯ',
  t: 'ᴛ',
  u: 'Цμ',
};
const MORE_LETTERS = new Map(
  Object.entries(MORE_FORMS).flatMap(([letter, forms]) => [...forms].map((form) => [form, letter] as const)),
);

/** Where each alphabet of symbols has its A: white on a black circle, on a black square, flag letters, and tags. */
const SYMBOL_ALPHABETS = [0x1f150, 0x1f170, 0x1f1e6, 0xe0041, 0xe0061];
const TAG_ZERO = 0xe0030;

/** For each code point met so far, its place in `distinct`. Few lists differ, so all of Unicode fits in 2 MB. */
let places: Uint16Array | undefined;
const distinct: (readonly string[])[] = [[]];
const placeOf = new Map<string, number>();
let confusables: Record<string, string> | undefined;

/** One spelling for the ASCII characters that pass for each other. */
export const plain = (text: string): string => text.toLowerCase().replaceAll('0', 'o').replace(/[1i]/g, 'l');

/**
 * Every run of plain letters and digits that a character can be taken for. There may be none (字), several (Greek ν is
 * a "v", and an "n" in capitals) or a long one (ﬀ). The empty reading means that it can be passed over.
 */
export function readingsOf(codePoint: number): readonly string[] {
  places ??= new Uint16Array(0x110000);
  places[codePoint] ||= remember(read(codePoint));
  return distinct[places[codePoint]] ?? [];
}

function remember(readings: string[]): number {
  const id = JSON.stringify(readings);
  const place = placeOf.get(id) ?? distinct.push(readings) - 1;
  placeOf.set(id, place);
  return place;
}

function read(codePoint: number): string[] {
  const character = String.fromCodePoint(codePoint);
  const bare = character.normalize('NFKD').replace(/\p{M}/gu, '');
  const spellings = new Set([symbolOf(codePoint) ?? character]);
  for (const form of new Set([character, bare, bare.toUpperCase(), bare.toLowerCase()])) {
    const prototype = prototypeOf(form);
    spellings.add(form).add(prototype);
    spellings.add(MORE_LETTERS.get(form) ?? form).add(MORE_LETTERS.get(prototype) ?? form);
  }
  const readings = [...spellings].map((spelling) => spelling.replace(GAPS, ''));
  return [...new Set(readings.filter((reading) => /^[a-z\d]*$/i.test(reading)).map(plain))];
}

/** What Unicode says that a text is mistaken for. Its table spells "m" as "rn". */
function prototypeOf(text: string): string {
  // Read at the first character beyond ASCII, and not at start-up.
  confusables ??= createRequire(import.meta.url)('unhomoglyph/data.json') as Record<string, string>;
  let prototype = '';
  for (const character of text) prototype += confusables[character] ?? character;
  return prototype.replaceAll('rn', 'm');
}

function symbolOf(codePoint: number): string | undefined {
  if (codePoint >= TAG_ZERO && codePoint < TAG_ZERO + 10) return String(codePoint - TAG_ZERO);
  const a = SYMBOL_ALPHABETS.find((first) => codePoint >= first && codePoint < first + 26);
  return a === undefined ? undefined : String.fromCharCode(0x61 + codePoint - a);
}
