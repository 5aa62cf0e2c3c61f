import type { Block } from '../protocol/content.ts';
import { textOf } from '../protocol/text.ts';
import type { Additions } from './additions.ts';
import { defang } from './markers/defang.ts';

/** A shared run of this many characters is a quotation. So is all of a shorter addition, unless it is a mere word. */
const RUN = 16;
const SHORTEST = 6;
/** The search blocks every session, and no window takes more characters than this. */
const MAX_SEARCHED = 4_000_000;
/** JSON's other spellings of a character. Each gateway on the way may have doubled the backslashes. */
const ESCAPE = /\\{1,8}(?:u([\da-f]{4})|\/)/gi;
const SPELLING = new RegExp(`${ESCAPE.source}|.`, 'gis');

const unescaped = (text: string): string =>
  text.replace(ESCAPE, (_, hex?: string) => (hex ? String.fromCharCode(Number.parseInt(hex, 16)) : '/'));

/**
 * A provider's error is stored, and some gateways quote the request in it. Quotations are found by runs, since they
 * come cut short and with their quotes and line breaks escaped. Each run costs one look-up, however often it repeats.
 */
export function withoutAdditions(
  message: string,
  key: string,
  { system, notes, context, steers, replies }: Additions,
): string {
  const thoughts = [...replies.values()].flat().flatMap(thoughtsIn);
  const unpersisted = steers.filter(({ persist }) => !persist).map(({ content }) => textOf(content, '\n'));
  const all = [...unpersisted, system ?? '', notes?.text ?? '', ...context.map(({ text }) => text), ...thoughts]
    .join('\n')
    .slice(0, MAX_SEARCHED);
  const spellings = message.match(SPELLING) ?? [];
  const plain = spellings.map(unescaped).join('');
  const [unfound, hidden] = [new Set(runsOf(plain)), new Uint8Array(plain.length)];
  for (const piece of new Set(unescaped(all).split(/["'\\\n\r\t]/))) {
    for (const run of runsOf(piece)) {
      if (run.length < SHORTEST || (run.length === RUN && !unfound.delete(run))) continue;
      for (let at = plain.indexOf(run); at >= 0; at = plain.indexOf(run, at + 1)) hidden.fill(1, at, at + run.length);
    }
  }
  const shown = spellings.map((spelling, i) => (hidden[i] ? (hidden[i - 1] ? '' : '[…]') : spelling));
  return defang([shown.join('').toWellFormed()], key).join('');
}

/** Redacted thinking may be JSON, whose short keys and labels are words that an error needs. */
function thoughtsIn(block: Block): string[] {
  if (block.type === 'redacted_thinking') return block.data.split('"').filter((piece) => piece.length > 20);
  return block.type === 'thinking' ? [block.thinking] : [];
}

function* runsOf(text: string): Generator<string> {
  for (let at = 0; at === 0 || at + RUN <= text.length; at++) yield text.slice(at, at + RUN);
}
