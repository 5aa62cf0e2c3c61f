import { wholeCharacters } from '../protocol/text.ts';

const PLUGIN_BUDGET = 10_000;
const TURN_BUDGET = 50_000;

export interface Context {
  source: string;
  text: string;
}

/** `characters` counts what was kept of the source's own text. */
type Kept = Context & { characters: number; truncated: boolean };

export const uncut = ({ source, text }: Context): Kept => ({ source, text, characters: text.length, truncated: false });

/** Cuts the plugins' context to its budget, and tells the model where it did. Earlier plugins are served first. */
export function cutContext(plugins: Context[]): Kept[] {
  let left = TURN_BUDGET;
  return plugins.map(({ source, text }) => {
    const budget = Math.min(left, PLUGIN_BUDGET);
    const characters = text.length > budget ? wholeCharacters(text, budget) : text.length;
    left -= characters;
    if (characters === text.length) return uncut({ source, text });
    const note = `[… cut: only the first ${characters} of ${text.length} characters are shown …]`;
    return { source, text: `${text.slice(0, characters)}\n${note}`, characters, truncated: true };
  });
}
