import { textOf } from '../../protocol/text.ts';
import { defang } from '../steer/defang.ts';
import type { Additions } from './render.ts';

/** A shared run of this many characters is a quotation. So is all of a shorter addition, unless it is a mere word. */
const RUN = 16;
const SHORTEST = 6;
/** The search holds up every session, and no window takes more characters than this. */
const MOST_SEARCHED = 4_000_000;

/**
 * A provider's error is stored, and some gateways quote the request in it. Quotations are found by runs, since they
 * come cut short and with their quotes and line breaks escaped.
 */
export function withoutAdditions(message: string, key: string, { system, context, steers }: Additions): string {
  const unpersisted = steers.filter(({ persist }) => !persist).map(({ content }) => textOf(content, '\n'));
  const all = [system ?? '', ...context.map(({ text }) => text), ...unpersisted].join('\n').slice(0, MOST_SEARCHED);
  const pieces = all.split(/["'\\\n\t]/).filter(({ length }) => length >= SHORTEST);
  const hidden = new Uint8Array(message.length);
  for (const piece of pieces) {
    const length = Math.min(RUN, piece.length);
    for (let i = 0; i + length <= piece.length; i++) {
      const run = piece.slice(i, i + length);
      for (let at = message.indexOf(run); at >= 0; at = message.indexOf(run, at + 1)) hidden.fill(1, at, at + length);
    }
  }
  const shown = message.split('').map((character, i) => (hidden[i] ? (hidden[i - 1] ? '' : '[…]') : character));
  return defang([shown.join('').toWellFormed()], key).join('');
}
