import { useEffect, useMemo, useRef, useState } from 'preact/hooks';
import type { Midturn, Session } from '../../src/client/client.ts';
import { describeError } from '../../src/client/error.ts';
import { matchesSearch } from '../../src/protocol/search.ts';
import { untilAnswered } from '../parts/retry.ts';
import { useAccess } from './access.ts';
import { POLL_MS, useMayStream } from './tabs.ts';

const PAGE = 50;
const NEEDS_A_PERSON = ['waiting', 'paused'] as const;

const needsAPerson = ({ status }: Session) => NEEDS_A_PERSON.some((needy) => needy === status);

/** The sessions that match one search. The server-wide feed has no replay, so each opening reads them again. */
class SessionList {
  /** The sessions, in the order in which they are shown. */
  sessions: Session[] | undefined;
  hasMore = false;
  error: string | undefined;

  readonly #client: Midturn;
  readonly #search: string;
  readonly #onChange: () => void;
  #wanted = PAGE;
  /** Set while a reading is under way. */
  #reading: AbortController | undefined;
  /** What the feed has said since a reading began is newer than its pages. Null is a session that was deleted. */
  readonly #changes = new Map<string, Session | null>();
  /** Each session's `updated_at` when it was first seen. Sorted by the present one, busy rows would never hold still. */
  #places = new Map<string, string>();

  constructor(client: Midturn, search: string, onChange: () => void) {
    this.#client = client;
    this.#search = search;
    this.#onChange = onChange;
  }

  /** Keeps the list current, and returns the function that stops. */
  watch(mayStream: boolean): () => void {
    const leaving = new AbortController();
    const timer = mayStream ? undefined : setInterval(() => document.hidden || this.#refresh(), POLL_MS);
    if (mayStream) this.#follow(leaving.signal).catch((error) => this.#fail(error));
    else if (!this.sessions) this.#refresh();
    return () => {
      leaving.abort();
      this.#reading?.abort();
      clearInterval(timer);
    };
  }

  readMore(): void {
    this.#wanted += PAGE;
    this.#refresh();
  }

  async #follow(signal: AbortSignal): Promise<void> {
    const onState = (state: string) => {
      if (state === 'reconnecting') this.#fail('Reconnecting…');
      if (state === 'open') this.#refresh();
    };
    for await (const event of this.#client.feed({ signal, onState })) {
      if (!('session' in event)) continue;
      this.#changes.set(event.session_id, event.type === 'session.deleted' ? null : event.session);
      if (this.sessions) this.#show(this.sessions);
      if (!this.#reading) this.#changes.clear();
    }
  }

  #refresh(): void {
    this.#reading?.abort();
    this.#reading = new AbortController();
    const { signal } = this.#reading;
    const fail = (error: unknown) => signal.aborted || this.#fail(error);
    untilAnswered(() => this.#read(signal), signal, fail).catch(fail);
  }

  /** Reads as many sessions as were showing, and those that need a person however old they are. */
  async #read(signal: AbortSignal): Promise<void> {
    this.#changes.clear();
    const query = { q: this.#search || undefined, sort: 'updated_at', signal } as const;
    const newest: Session[] = [];
    let cursor: string | null | undefined;
    while (cursor !== null && newest.length < this.#wanted) {
      const page = await this.#client.listSessions({ ...query, limit: PAGE, cursor });
      newest.push(...page.data);
      cursor = page.next_cursor;
    }
    const needy = await Promise.all(NEEDS_A_PERSON.map((status) => this.#client.listSessions({ ...query, status })));
    signal.throwIfAborted();
    this.#reading = undefined;
    this.hasMore = cursor !== null;
    this.error = undefined;
    this.#show([...newest, ...needy.flatMap(({ data }) => data)]);
  }

  #show(known: Session[]): void {
    const all = new Map([...known.map((session) => [session.id, session] as const), ...this.#changes]);
    const matches = (session: Session) => matchesSearch(session, this.#search);
    const sessions = [...all.values()].filter((session) => session !== null).filter(matches);
    const placeOf = ({ id, updated_at }: Session) => this.#places.get(id) ?? updated_at;
    sessions.sort((a, b) => Number(needsAPerson(b)) - Number(needsAPerson(a)) || placeOf(b).localeCompare(placeOf(a)));
    // The feed tells of every session on the server, so new rows have to push old ones off the end.
    const pushedOff = sessions.splice(sessions.filter(needsAPerson).length + this.#wanted);
    this.#places = new Map(sessions.map((session) => [session.id, placeOf(session)]));
    this.hasMore ||= pushedOff.length > 0;
    this.sessions = sessions;
    this.#onChange();
  }

  #fail(error: unknown): void {
    this.error = describeError(error);
    this.#onChange();
  }
}

export function useSessions() {
  const { client } = useAccess();
  const mayStream = useMayStream('list');
  const [search, setSearch] = useState('');
  const [, redraw] = useState({});
  const list = useMemo(() => new SessionList(client, search.trim(), () => redraw({})), [client, search.trim()]);
  useEffect(() => list.watch(mayStream), [list, mayStream]);
  // The last matches stay until the next come, so that the list does not blink at every key.
  const shown = useRef<Session[]>(undefined);
  if (list.sessions) shown.current = list.sessions.length ? list.sessions : undefined;
  const { sessions = shown.current, error, hasMore } = list;
  return { sessions, error, search, setSearch, readMore: hasMore ? () => list.readMore() : undefined };
}
