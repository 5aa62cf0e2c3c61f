// `edit` replaces text whatever its line ends. A model types \n, also where the file has \r\n.
import {
  BOM,
  encode,
  type FileCall,
  MAX_FILE_BYTES,
  open,
  save,
  scan,
  scanForChange,
  type TextFacts,
} from './text-file.ts';

export interface EditInput {
  old_string: string;
  new_string: string;
  replace_all?: boolean;
}

export async function edit(input: EditInput, call: FileCall): Promise<string> {
  const { seen, session_id, name, path } = call;
  if (!input.old_string) throw new Error('old_string is required');
  const old = await open(call, 'write');
  try {
    const facts = await scanForChange(old, call);
    const replacer = new Replacer(input, facts, Number(old.stats.size));
    const { hash, note } = await save(call, old, async (append) => {
      await scan(old.handle, call.signal, (slice) => append(replacer.add(slice)));
      await append(replacer.add('', true));
      checkMatches(replacer.count, input, name);
    });
    seen.noteEdited(session_id, { path, hash: facts.hash }, hash);
    return `edited ${name} (${replacer.count} replacement(s))${note}`;
  } finally {
    await old.handle.close();
  }
}

function checkMatches(count: number, { replace_all }: EditInput, name: string): void {
  if (count === 0) throw new Error(`old_string not found in ${name}`);
  if (count > 1 && !replace_all) throw new Error(`old_string appears ${count} times in ${name} (must be unique)`);
}

const withLf = (text: string): string => text.replaceAll('\r\n', '\n');

/** An edit that changes nothing but line ends or the BOM, or that cuts a \r\n in two, is meant byte for byte. */
const isLiteral = ({ old_string, new_string }: EditInput): boolean =>
  old_string.endsWith('\r') || withLf(old_string).replace(BOM, '') === withLf(new_string).replace(BOM, '');

/** Edits the slices of a file. Every line keeps its own end, and a new line gets that of the line whose place it takes. */
class Replacer {
  count = 0;
  readonly #facts: TextFacts;
  readonly #replacesAll: boolean;
  readonly #isLiteral: boolean;
  readonly #sought: string;
  readonly #oldLineEnds: number;
  readonly #newLines: { content: string; origin: number }[];
  readonly #usualEnd: string;
  readonly #maxCount: number;
  #needsBom: boolean;
  /** The end of the text so far, held back because a match may begin there. */
  #held = '';

  constructor(input: EditInput, facts: TextFacts, size: number) {
    this.#facts = facts;
    this.#replacesAll = input.replace_all === true;
    this.#isLiteral = isLiteral(input);
    // UTF-16 cannot be read without its BOM.
    this.#needsBom = facts.hasBom && !(this.#isLiteral && facts.encoding === 'utf-8');
    this.#usualEnd = facts.lineEnd ?? /\r?\n/.exec(input.new_string)?.[0] ?? '\n';
    const linesOf = (text: string) => (this.#isLiteral ? [text] : text.split(/\r?\n/));
    const oldLines = linesOf(input.old_string.toWellFormed());
    this.#sought = oldLines.join(facts.lineEnd === '\r' ? '\r' : '\n');
    this.#oldLineEnds = oldLines.length - 1;
    this.#newLines = withOrigins(linesOf(input.new_string.toWellFormed()), oldLines);
    const growth = encode(input.new_string, facts.encoding).length - encode(input.old_string, facts.encoding).length;
    this.#maxCount = growth > 0 ? (MAX_FILE_BYTES - size) / growth : Infinity;
  }

  /** Returns the bytes of the edited text, as far as it is settled. */
  add(slice: string, isLast = false): Buffer {
    const text = this.#held + slice;
    const between = (this.#isLiteral ? text : withLf(text)).split(this.#sought);
    this.count += between.length - 1;
    const isAmbiguous = this.count > 1 && !this.#replacesAll;
    if (!isAmbiguous && this.count > this.#maxCount) {
      throw new Error(`the edit would take the file over the limit of ${MAX_FILE_BYTES} bytes`);
    }
    const rest = between.pop() ?? '';
    const settled = isLast ? rest.length : startOfCharacter(rest, Math.max(0, rest.length - this.#sought.length));
    this.#held = rest.slice(settled);
    // From here on the matches are only counted, for the error.
    if (isAmbiguous) return Buffer.alloc(0);

    const ends = text.match(this.#isLiteral ? /\n/g : /\r?\n/g) ?? [];
    let line = 0;
    const restoreEnds = (piece: string) => piece.replaceAll('\n', () => ends[line++] ?? '\n');
    let edited = '';
    for (const piece of between) {
      edited += restoreEnds(piece) + this.#replacement((origin) => ends[line + origin]);
      line += this.#oldLineEnds;
    }
    edited += restoreEnds(rest.slice(0, settled));
    this.#held = restoreEnds(this.#held);
    if (this.#needsBom && (edited || isLast)) {
      if (!edited.startsWith(BOM)) edited = BOM + edited;
      this.#needsBom = false;
    }
    return encode(edited, this.#facts.encoding);
  }

  #replacement(endOf: (oldLine: number) => string | undefined): string {
    const last = this.#newLines.length - 1;
    return this.#newLines
      .map(({ content, origin }, at) => (at === last ? content : content + (endOf(origin) ?? this.#usualEnd)))
      .join('');
  }
}

/** Steps back from the middle of a surrogate pair. */
const startOfCharacter = (text: string, at: number): number => (/[\udc00-\udfff]/.test(text[at] ?? '') ? at - 1 : at);

/** Gives each new line the old line that it comes from: one with the same text, or else the one in its place. */
function withOrigins(newLines: string[], oldLines: string[]): { content: string; origin: number }[] {
  const places = new Map(oldLines.map((line, at) => [line, at] as const).reverse());
  const lastPlace = oldLines.length - (oldLines.at(-1) === '' ? 2 : 1);
  return newLines.map((content, at) => {
    const origin = oldLines[at] === content ? at : places.get(content);
    return { content, origin: origin ?? Math.min(at, lastPlace) };
  });
}
