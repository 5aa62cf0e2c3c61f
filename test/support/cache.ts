// A simulation of the API's prompt cache, which gives each fake reply its usage. Four characters are one token.
import { digest } from './prompt.ts';
import { imagesOf } from './rules.ts';

const MIN_TOKENS = 512;
const LOOK_BACK = 20;
const IMAGE_TOKENS = 1600;

/** An image costs the same however many bytes it has. */
export function tokensOf({ block, identity }): number {
  const images = imagesOf([block]);
  const base64 = images.reduce((sum, image) => sum + (image.source?.data?.length ?? 0), 0);
  return Math.ceil((identity.length - base64) / 4) + images.length * IMAGE_TOKENS;
}

function prefixesOf({ body, parts }) {
  let prefix = { key: body.model, tokens: 0, position: 0, marked: false };
  return parts.map((part, i) => {
    const { type, cache_control } = part.block;
    const continuesRun = (type === 'tool_use' || type === 'tool_result') && parts[i - 1]?.block.type === type;
    prefix = {
      key: digest(prefix.key + part.identity),
      tokens: prefix.tokens + tokensOf(part),
      position: prefix.position + (continuesRun ? 0 : 1),
      marked: Boolean(cache_control || (body.cache_control && i === parts.length - 1)),
    };
    return prefix;
  });
}

export class PromptCache {
  readonly #written = new Set<string>();

  /** Reads the longest prefix within reach of a breakpoint, and writes one entry at each breakpoint. */
  charge(request) {
    const prefixes = prefixesOf(request);
    const breakpoints = prefixes.filter(({ marked, tokens }) => marked && tokens >= MIN_TOKENS);
    const inReach = (prefix) =>
      breakpoints.some(({ tokens, position }) => prefix.tokens <= tokens && position - prefix.position < LOOK_BACK);
    const read = prefixes.findLast((prefix) => this.#written.has(prefix.key) && inReach(prefix))?.tokens ?? 0;
    const cached = breakpoints.at(-1)?.tokens ?? 0;
    for (const { key } of breakpoints) this.#written.add(key);
    return {
      input_tokens: prefixes.at(-1).tokens - cached,
      cache_creation_input_tokens: cached - read,
      cache_read_input_tokens: read,
    };
  }
}
