import type { ListQuery, Page } from './queries.ts';

/** The last items of a list, newest first. A page may end before its `limit`, so this can take several. */
export async function newest<Item>(count: number, read: (query: ListQuery) => Promise<Page<Item>>): Promise<Item[]> {
  const items: Item[] = [];
  let cursor: string | null | undefined;
  while (cursor !== null && items.length < count) {
    const page = await read({ order: 'desc', limit: count - items.length, cursor });
    items.push(...page.data);
    cursor = page.next_cursor;
  }
  return items;
}

/** The items of a list that were made from a time on, oldest first. The last page that is read adds some older ones. */
export async function newestSince<Item extends { created_at: string }>(
  time: string,
  read: (query: ListQuery) => Promise<Page<Item>>,
): Promise<Item[]> {
  const items: Item[] = [];
  let cursor: string | null | undefined;
  while (cursor !== null && (items.at(-1)?.created_at ?? time) >= time) {
    const page = await read({ order: 'desc', limit: 200, cursor });
    items.push(...page.data);
    cursor = page.next_cursor;
  }
  return items.reverse();
}
