// How sessions are found and listed. Neither database can fold Unicode or look inside this JSON, so that is done here.
import { and, eq, exists, inArray, isNull, notLike, or, type SQL, type SQLWrapper, sql } from 'drizzle-orm';
import { digest } from '../ids.ts';
import type { ListQuery, Page } from '../protocol/queries.ts';
import { foldCase, mayBeInId } from '../protocol/search.ts';
import type { SessionStatus } from '../protocol/sessions.ts';
import type { Dialect } from './dialect.ts';
import { isChildOf } from './family.ts';
import { bytesIn, columnsOf, type Order, readPage } from './paging.ts';
import type { ListingRow, SessionRows, SettingsRow } from './schema.ts';

const MAX_ENTRIES = 1000;

/** Up to this many matches are fetched and sorted. With more, a walk in order tends to fill a page sooner. */
const FEW = 2000;

export interface SessionFilter {
  status?: SessionStatus | undefined;
  owner?: string | undefined;
  parent?: string | undefined;
  q?: string | undefined;
  metadata: [key: string, value: string][];
  byUpdate: boolean;
}

const termOf = (key: string, value: unknown): string => digest(JSON.stringify([key, String(value)])).slice(0, 14);

export function metadataTerms(metadata: SettingsRow['metadata']): string {
  const entries = Object.entries(metadata).filter(([, value]) => typeof value !== 'object');
  const terms = entries.slice(0, MAX_ENTRIES).map(([key, value]) => termOf(key, value));
  return terms.join(' ');
}

export function listingOf({ id, owner, title, metadata }: SettingsRow): ListingRow {
  return { session_id: id, owner, title: foldCase(title ?? ''), metadata: metadataTerms(metadata) };
}

const contains = (column: SQLWrapper, text: string): SQL =>
  sql`${column} like ${`%${text.replace(/[!%_]/g, '!$&')}%`} escape '!'`;

async function matching({ db, tables: { listings, counters } }: Dialect, { owner, q, metadata }: SessionFilter) {
  const inId = q && mayBeInId(q) ? contains(listings.session_id, q.toLowerCase()) : undefined;
  const matches = and(
    owner === undefined ? undefined : eq(listings.owner, owner),
    q ? or(contains(listings.title, foldCase(q)), inId) : undefined,
    ...metadata.map(([key, value]) => contains(listings.metadata, termOf(key, value))),
  );
  if (!matches) return undefined;
  const select = () => db.select({ id: listings.session_id }).from(listings);
  const found = await select()
    .where(matches)
    .limit(FEW + 1);
  if (found.length > FEW) return exists(select().where(and(eq(listings.session_id, counters.session_id), matches)));
  return inArray(
    counters.session_id,
    found.map(({ id }) => id),
  );
}

export const selectSessions = ({ db, tables: { sessions, counters } }: Dialect) =>
  db.select({ settings: sessions, counters }).from(counters).innerJoin(sessions, eq(sessions.id, counters.session_id));

export async function listSessions(
  dialect: Dialect,
  list: ListQuery,
  filter: SessionFilter,
): Promise<Page<SessionRows>> {
  const { counters, sessions } = dialect.tables;
  const { status, parent, byUpdate } = filter;
  const isListed = parent === undefined ? notLike(counters.session_id, '%.%') : isChildOf(counters.session_id, parent);
  const latest: Order = {
    keys: [counters.updated_at, counters.seq],
    valuesOf: (cursor) => cursor.split('-').map((part, i) => (i ? Number(part) : new Date(Number(part)).toISOString())),
  };
  // Most sessions are idle. The index of statuses would have all of them fetched and sorted.
  const hasStatus = status === 'idle' ? isNull(counters.active_turn_id) : status && eq(counters.status, status);
  const sizes = dialect.db.select({ bytes: bytesIn(...columnsOf(sessions)) }).from(counters);
  return readPage(list, {
    rows: selectSessions(dialect).$dynamic(),
    sizes: sizes.innerJoin(sessions, eq(sessions.id, counters.session_id)).$dynamic(),
    by: byUpdate ? latest : counters.seq,
    filter: and(hasStatus, isListed, await matching(dialect, filter)),
    cursorOf: ({ counters: { seq, updated_at } }) => (byUpdate ? `${Date.parse(updated_at)}-${seq}` : seq),
  });
}
