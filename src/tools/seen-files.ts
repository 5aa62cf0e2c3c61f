// Which content of which files each session's model has seen, so that `write` replaces no other. It is kept in memory
// only: an entry that is lost costs the model one more read.
import { digest } from '../ids.ts';
import type { ToolResultBlock } from '../protocol/content.ts';
import { textOf } from '../protocol/text.ts';

const MAX_FILES = 50_000;
const MAX_SPANS = 16;
const MAX_PENDING_READS = 500;

/** A part of the text of a file, as offsets in characters. */
type Span = [start: number, end: number];

/** One version of a file. Its content is compared, because a change need not show in a file's time or size. */
export interface Version {
  /** A real path. */
  path: string;
  hash: string;
}

interface Read extends Version {
  /** What the result has to hold. */
  text: string;
  /** Its end is Infinity if the read reached the end of the file. */
  span: Span;
}

export class SeenFiles {
  readonly #files = new Map<string, { hash: string; spans: Span[] }>();
  readonly #pending = new Map<string, Read & { key: string }>();

  howMuch(sessionId: string, { path, hash }: Version): 'none' | 'outdated' | 'part' | 'all' {
    const seen = this.#files.get(keyOf(sessionId, path));
    if (!seen) return 'none';
    if (seen.hash !== hash) return 'outdated';
    return seen.spans.some(isWhole) ? 'all' : 'part';
  }

  /** Records a version whose content the model knows in full, because it is the model's own. */
  noteWritten(sessionId: string, { path, hash }: Version): void {
    const key = keyOf(sessionId, path);
    for (const [id, read] of this.#pending) if (read.key === key) this.#pending.delete(id);
    setNewest(this.#files, key, { hash, spans: [[0, Infinity]] }, MAX_FILES);
  }

  /** Carries what was read of `old` over to the model's edit of it. An edit moves the text, so only a whole read counts. */
  noteEdited(sessionId: string, old: Version, hash: string): void {
    const key = keyOf(sessionId, old.path);
    const seen = this.#files.get(key);
    if (seen?.hash === old.hash) setNewest(this.#files, key, { hash, spans: seen.spans.filter(isWhole) }, MAX_FILES);
    for (const read of this.#pending.values()) {
      if (read.key !== key || read.hash !== old.hash) continue;
      read.hash = hash;
      if (!isWhole(read.span)) read.span = [0, 0];
    }
  }

  /** A read counts only after `noteDelivered`. Until then its result may be cut, masked or dropped. */
  noteRead(sessionId: string, callId: string, read: Read): void {
    const key = keyOf(sessionId, read.path);
    setNewest(this.#pending, `${sessionId} ${callId}`, { ...read, key }, MAX_PENDING_READS);
  }

  /** Takes the results of a reply as the model will get them. */
  noteDelivered(sessionId: string, results: ToolResultBlock[]): void {
    for (const { tool_use_id, content, is_error } of results) {
      const read = this.#pending.get(`${sessionId} ${tool_use_id}`);
      this.#pending.delete(`${sessionId} ${tool_use_id}`);
      if (!read || is_error || !textOf(content).includes(read.text.trim())) continue;
      const { key, hash, span } = read;
      const seen = this.#files.get(key);
      setNewest(this.#files, key, { hash, spans: withSpan(seen?.hash === hash ? seen.spans : [], span) }, MAX_FILES);
    }
  }
}

const isWhole = ([start, end]: Span): boolean => start === 0 && end === Infinity;

const keyOf = (sessionId: string, path: string): string => digest(`${sessionId} ${path}`);

/** Adds a span, and joins it to those that it touches. */
function withSpan(spans: Span[], added: Span): Span[] {
  const touching = [added, ...spans.filter(([start, end]) => start <= added[1] && end >= added[0])];
  const joined: Span = [Math.min(...touching.flat()), Math.max(...touching.flat())];
  return [joined, ...spans.filter((span) => !touching.includes(span))].slice(0, MAX_SPANS);
}

/** Sets an entry, and drops the oldest one of a map that has grown over its limit. */
function setNewest<T>(map: Map<string, T>, key: string, value: T, limit: number): void {
  map.delete(key);
  map.set(key, value);
  const [oldest = key] = map.keys();
  if (map.size > limit) map.delete(oldest);
}
