import { wholeCharacters } from '../../protocol/text.ts';

const SOURCE_BUDGET = 10_000;
const TURN_BUDGET = 50_000;

export interface Context {
  source: string;
  text: string;
}

/** All that a queued turn needs of its caller's context. It is copied, since a slice would keep the whole alive. */
export const usablePart = (context: string): string => structuredClone(context.slice(0, SOURCE_BUDGET + 1));

/** Cuts a turn's context to its budget. Earlier sources are served first. */
export function cutContext(sources: Context[]): (Context & { truncated: boolean })[] {
  let left = TURN_BUDGET;
  return sources.map(({ source, text: whole }) => {
    const budget = Math.min(left, SOURCE_BUDGET);
    const truncated = whole.length > budget;
    const text = (truncated ? whole.slice(0, wholeCharacters(whole, budget)) : whole).toWellFormed();
    left -= text.length;
    return { source, text, truncated };
  });
}
