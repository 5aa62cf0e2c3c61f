import { textOf } from '../../protocol/text.ts';
import { defang } from '../steer/defang.ts';
import type { Additions } from './render.ts';

/** A shared run of this many characters is a quotation. So is all of a shorter addition, unless it is a mere word. */
const RUN = 16;
const SHORTEST = 6;
/** The search holds up every session, and no window takes more characters than this. */
const MOST_SEARCHED = 4_000_000;
/** JSON's other spellings of a character. Each gateway on the way may have doubled the backslashes. */
const ESCAPE = /\\{1,8}(?:u([\da-f]{4})|\/)/gi;
const SPELLING = new RegExp(`${ESCAPE.source}|.`, 'gis');

const unescaped = (text: string): string =>
  text.replace(ESCAPE, (_, hex?: string) => (hex ? String.fromCharCode(Number.parseInt(hex, 16)) : '/'));

/**
 * A provider's error is stored, and some gateways quote the request in it. All from the first quotation of an addition
 * to the last is cut out. They are found by runs, since they come cut short and with their quotes escaped.
 */
export function withoutAdditions(message: string, key: string, { system, context, steers }: Additions): string {
  const unpersisted = steers.filter(({ persist }) => !persist).map(({ content }) => textOf(content, '\n'));
  const all = [system ?? '', ...context.map(({ text }) => text), ...unpersisted].join('\n').slice(0, MOST_SEARCHED);
  const spellings: string[] = message.match(SPELLING) ?? [];
  const plain = spellings.map(unescaped).join('');
  const unfound = new Set(runsOf(plain));
  let [start, end] = [plain.length, 0];
  for (const piece of unescaped(all).split(/["'\\\n\r\t]/)) {
    for (const run of runsOf(piece)) {
      const isQuoted = run.length === RUN ? unfound.delete(run) : run.length >= SHORTEST && plain.includes(run);
      if (isQuoted)
        [start, end] = [Math.min(start, plain.indexOf(run)), Math.max(end, plain.lastIndexOf(run) + run.length)];
    }
  }
  if (start < end) spellings.splice(start, end - start, '[…]');
  return defang([spellings.join('').toWellFormed()], key).join('');
}

function* runsOf(text: string): Generator<string> {
  for (let at = 0; at === 0 || at + RUN <= text.length; at++) yield text.slice(at, at + RUN);
}
