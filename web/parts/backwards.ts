import type { Page } from '../../src/client/client.ts';

/** Reads a list backwards from its newest item, until a page has an item that is far enough. Returns oldest first. */
export function backwards<Item>(read: (cursor?: string) => Promise<Page<Item>>) {
  const items: Item[] = [];
  let cursor: string | null | undefined;
  return async (isFarEnough: (item: Item) => boolean = () => false): Promise<Item[]> => {
    while (cursor !== null && !items.some(isFarEnough)) {
      const page = await read(cursor);
      items.push(...page.data);
      cursor = page.next_cursor;
    }
    return items.toReversed();
  };
}
