import type { Block } from '../../protocol/content.ts';
import { textsIn } from '../../protocol/text.ts';
import { defang } from './defang.ts';

export const hasForgery = (texts: readonly string[], key: string): boolean => defang(texts, key) !== texts;

function withTexts<Kind extends Block>(content: readonly Kind[], texts: Iterator<string, undefined>): Kind[] {
  return content.map((block) => {
    if (block.type === 'tool_result') return { ...block, content: withTexts(block.content, texts) };
    return block.type === 'text' ? { ...block, text: texts.next().value } : block;
  });
}

/** Content never changes and belongs to one session, so each is scanned once however often it is rendered. */
const scanned = new WeakMap<readonly Block[], readonly Block[]>();

/** Content with no look-alike marker in it. Its texts are read as one, so a label cannot hide between blocks. */
export function defanged<Kind extends Block>(content: readonly Kind[], key: string): readonly Kind[] {
  const known = scanned.get(content);
  if (known) return known as readonly Kind[];
  const texts = textsIn(content);
  const safe = defang(texts, key);
  const result = safe === texts ? content : withTexts(content, safe.values());
  scanned.set(content, result);
  return result;
}
