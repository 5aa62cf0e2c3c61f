import { yieldToEventLoop } from '../event-loop.ts';
import { textOf, wholeCharacters } from '../protocol/text.ts';
import { sharedRun } from '../shared-run.ts';
import { passagesOf, termsOf } from './passages.ts';
import {
  type ChangeCursor,
  MAX_CANDIDATES,
  type NewPassage,
  type NewTerm,
  type Passage,
  PROGRESS_MARK,
  type Progress,
  SESSIONS_PER_PAGE,
  type Search,
  scopeOf,
  TermBatch,
} from './recall-index.ts';
import type { MessageRow } from './schema.ts';
import type { Store } from './store.ts';

const MAX_MESSAGE_LENGTH = 20_000;
const MESSAGES_PER_READ = 32;
const TYPICAL_TERMS = 40;
const PASSAGES_PER_SLICE = 20;

/** A session's `updated_at` comes from any node's clock, and is set before its commit, so passes overlap in time. */
const OVERLAP_MS = 60_000;
/** A pass over the whole of a large scope finds what the overlap was too short for, such as a slow fork. */
const FULL_PASS_MS = 3_600_000;

const QUERY_END_LENGTH = 1000;
const QUERY_END_TERMS = 48;
const RANKING_TERMS = 16;

/** Full-text search over what was said in sessions that have a memory scope. It trails the history, and catches up. */
export class Recall {
  readonly #store: Store;
  readonly #runs = new Map<string, Promise<void>>();
  /** When the last pass and the last full pass began, for each scope that fills a page. Others are cheap to read whole. */
  readonly #passes = new Map<string, { last: number; lastFull: number }>();

  constructor(store: Store) {
    this.#store = store;
  }

  /** Indexes what is new in one scope, or in all. Runs that overlap write the same rows, and one set stays. */
  catchUp(scope?: string): Promise<void> {
    return sharedRun(this.#runs, scope ?? '', () => this.#pass(scope));
  }

  /** Returns the passages of a scope's other sessions that best match a text, best first. */
  async search(text: string, search: Search): Promise<Passage[]> {
    const counted = await this.#store.read.termCounts(queryTerms(text, search.scope));
    const rarest = counted.filter(({ count }) => count > 0).sort((a, b) => a.count - b.count);
    if (rarest.length === 0) return [];
    // Rare terms say the most and match the fewest passages, so they choose the candidates.
    let matches = 0;
    const candidateTerms = rarest.flatMap(({ term, count }) => {
      matches += count;
      return matches <= MAX_CANDIDATES ? [term] : [];
    });
    const weights = rarest
      .slice(0, Math.max(candidateTerms.length, RANKING_TERMS))
      .map(({ term, count }) => [term, Math.log(1 + MAX_CANDIDATES / count)]);
    return this.#store.read.bestPassages(candidateTerms, Object.fromEntries(weights), search);
  }

  async #pass(scope: string | undefined): Promise<void> {
    const { read } = this.#store;
    const now = Date.now();
    const passes = scope === undefined ? undefined : this.#passes.get(scope);
    if (scope !== undefined && passes && now - passes.lastFull < FULL_PASS_MS) {
      const start = { updated_at: new Date(passes.last - OVERLAP_MS).toISOString(), seq: 0 };
      await this.#indexPages<ChangeCursor>((after) => read.indexProgressAfter(scope, after ?? start));
      passes.last = now;
    } else {
      const pages = await this.#indexPages<{ seq: number }>((after) => read.indexProgress(scope, after?.seq));
      if (scope !== undefined && pages > 1) this.#passes.set(scope, { last: now, lastFull: now });
    }
  }

  /** Returns how many pages it read. */
  async #indexPages<Cursor>(readPage: (after?: Cursor) => Promise<(Progress & Cursor)[]>): Promise<number> {
    let after: Cursor | undefined;
    for (let pages = 1; ; pages++) {
      const page = await readPage(after);
      for (const { id, indexed, length } of page) if (indexed < length) await this.#index(id, indexed + 1, length);
      if (page.length < SESSIONS_PER_PAGE) return pages;
      after = page.at(-1);
      await yieldToEventLoop();
    }
  }

  async #index(id: string, first: number, last: number): Promise<void> {
    const { read } = this.#store;
    const scope = scopeOf((await read.session(id))?.settings.metadata ?? {});
    if (scope === undefined) return;
    const add = (rows: { passages: NewPassage[] } | { terms: NewTerm[] }) =>
      this.#store.commitSlice([{ type: 'add_to_index', id, scope, ...rows }]);
    const [passages, batch] = [[] as NewPassage[], new TermBatch<NewTerm>()];
    for (let from = first; from <= last; from += MESSAGES_PER_READ) {
      await yieldToEventLoop();
      for (const message of await read.messagesBetween(id, from, Math.min(from + MESSAGES_PER_READ - 1, last))) {
        const { position, role, created_at } = message;
        for (const [part, text] of passagesIn(message).entries()) {
          const weights = weigh(termsOf(text, scope));
          passages.push({ position, part, role, created_at, text, terms: weights.map(([term]) => term).join(' ') });
          for (const [term, weight] of weights) batch.add([term, position, part, weight]);
        }
        const endsBatch = batch.isFull || position === last;
        if (endsBatch || passages.length >= PASSAGES_PER_SLICE) await add({ passages: passages.splice(0) });
        if (!endsBatch) continue;
        for (const terms of batch.takeSlices()) await add({ terms });
        await add({ passages: [{ position, part: PROGRESS_MARK, role, created_at, text: '', terms: '' }] });
      }
    }
  }
}

/** The two ends of a text. In a long prompt, the question comes before or after what was pasted. */
function queryTerms(text: string, scope: string): string[] {
  const head = termsOf(text.slice(0, QUERY_END_LENGTH), scope).slice(0, QUERY_END_TERMS);
  const tail = termsOf(text.slice(-QUERY_END_LENGTH), scope).slice(-QUERY_END_TERMS);
  return [...new Set([...head, ...tail])];
}

function passagesIn({ role, content }: MessageRow): string[] {
  const said = textOf(content, role === 'user' ? '\n' : '');
  return passagesOf(said.slice(0, wholeCharacters(said, MAX_MESSAGE_LENGTH)));
}

/** The half of BM25 that a passage decides by itself: how much each of its terms counts. */
function weigh(terms: string[]): [term: string, weight: number][] {
  const counts = new Map<string, number>();
  for (const term of terms) counts.set(term, (counts.get(term) ?? 0) + 1);
  const damping = 0.3 + (0.9 * terms.length) / TYPICAL_TERMS;
  return [...counts].map(([term, count]) => [term, count / (count + damping)]);
}
