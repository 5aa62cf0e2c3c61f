import { measureJson } from '../../protocol/json.ts';
import { isObject } from '../../protocol/text.ts';

/** Deeper input would overflow the stack of whatever copies or stores it. */
const MAX_INPUT_DEPTH = 200;

export function parseObject(json: string): Record<string, unknown> | undefined {
  if (measureJson(json).depth > MAX_INPUT_DEPTH) return undefined;
  try {
    const value: unknown = JSON.parse(json);
    return isObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

/**
 * A call's input as JSON, from its fragments. Gateways repeat fragments, start again, and send all that came so far.
 * That is undone only if the fragments do not parse as they are, and never by dropping anything that was said once.
 */
export function joinFragments(fragments: string[]): string {
  const json = fragments.join('');
  if (fragments.length < 2 || parseObject(json)) return json;
  return [afterRestarts(fragments), withoutRepeats(fragments)].find((mended) => mended && parseObject(mended)) ?? json;
}

/** The last of several runs of fragments, if every other is a beginning of it or the placeholder `{}`. */
function afterRestarts(fragments: string[]): string | undefined {
  const [first = ''] = fragments.filter((fragment) => fragment !== '{}');
  const opensAgain = (fragment: string) =>
    fragment.length < first.length ? fragment.length > 2 && first.startsWith(fragment) : fragment.startsWith(first);
  const runs = [''];
  for (const fragment of fragments) {
    if (runs.at(-1) === '{}' || opensAgain(fragment)) runs.push('');
    runs[runs.length - 1] += fragment;
  }
  const longest = runs.reduce((best, run) => (run.length < best.length ? best : run));
  return runs.every((run) => run === '{}' || longest.startsWith(run)) ? longest : undefined;
}

/** A model repeats itself too, so only a repeat of every fragment, or of a single one, is taken for a gateway's. */
function withoutRepeats(fragments: string[]): string | undefined {
  if (fragments.every((fragment, i) => fragment === fragments[i ^ 1]))
    return fragments.filter((_, i) => i % 2 === 0).join('');
  const rest = fragments.filter((fragment, i) => fragment !== fragments[i - 1]);
  return rest.length === fragments.length - 1 ? rest.join('') : undefined;
}
