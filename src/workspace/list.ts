// A folder's entries come in no order, and there may be millions. So a page is found in one pass that keeps only the
// best entries so far, and skips each folder that lies wholly before the cursor or beyond a full page.
import type { BigIntStats, Dirent } from 'node:fs';
import fs from 'node:fs/promises';
import type { FileEntry, FilesQuery } from '../protocol/files.ts';
import type { Page } from '../protocol/queries.ts';
import { explain, ignoring } from './faults.ts';
import { Folder, type Workdir, walk } from './folder.ts';
import { MAX_PATH_BYTES, namesIn, UPLOADS } from './paths.ts';
import { cleanUpUploads } from './staging.ts';

/** How many entries are handled in one iteration of the event loop. */
const BATCH = 512;

/** What is removed, swapped or closed to the server while a list is made is left out of it. */
const skip = ignoring('ENOENT', 'ESTALE', 'ENOTDIR', 'ELOOP', 'EACCES', 'ENAMETOOLONG');

/** A command can give a file any time, and RFC 3339 has only four digits for the year. */
const LAST_TIME = Date.UTC(9999, 11, 31);

export function entryOf(path: string, stats: BigIntStats): FileEntry {
  const type = stats.isDirectory() ? 'directory' : stats.isSymbolicLink() ? 'link' : 'file';
  const modified_at = new Date(Math.max(0, Math.min(Number(stats.mtimeMs), LAST_TIME))).toISOString();
  return { path, type, size: type === 'file' ? Number(stats.size) : 0, modified_at };
}

export async function listFiles(workdir: Workdir, query: FilesQuery, signal: AbortSignal): Promise<Page<FileEntry>> {
  const path = (query.path ?? '').replace(/^\.$|(?<=[^/])\/$/, '');
  const folder = path ? (await walk(workdir, namesIn(path))).folder : await Folder.open(workdir);
  const search = new Search(query, signal);
  try {
    if (folder) await search.scan(folder, path && `${path}/`);
    return search.page();
  } catch (error) {
    throw explain(error, path || '.');
  } finally {
    await folder?.close();
  }
}

class Search {
  readonly #query: FilesQuery;
  readonly #signal: AbortSignal;
  readonly #cursor: string | undefined;
  /** In order. One more than a page is kept, to know whether there is another page. */
  #best: FileEntry[] = [];

  constructor(query: FilesQuery, signal: AbortSignal) {
    this.#query = query;
    this.#signal = signal;
    this.#cursor = query.cursor ? Buffer.from(query.cursor, 'base64url').toString() : undefined;
  }

  page(): Page<FileEntry> {
    const data = this.#best.slice(0, this.#query.limit);
    const last = this.#best.length > data.length && data.at(-1);
    return { data, next_cursor: last ? Buffer.from(last.path).toString('base64url') : null };
  }

  /** `prefix` is the folder's path with a slash at its end, or empty for the workdir. */
  async scan(folder: Folder, prefix: string): Promise<void> {
    let hasUploads = false;
    for await (const batch of batchesOf(folder)) {
      if (this.#signal.aborted) return;
      hasUploads ||= batch.some(({ name }) => name === UPLOADS);
      const shown = batch.filter(({ name }) => name !== UPLOADS && Buffer.byteLength(prefix + name) <= MAX_PATH_BYTES);
      const wanted = shown.filter(({ name }) => this.#wants(prefix + name));
      this.#keep(await Promise.all(wanted.map(({ name }) => this.#examine(folder, prefix, name))));
      if (!this.#query.recursive) continue;
      // In order, so that the page fills early and the rest can be skipped.
      const names = shown.flatMap((entry) => (entry.isDirectory() ? entry.name : [])).sort(this.#compare);
      for (const name of names) await this.#descend(folder, name, `${prefix}${name}/`);
    }
    if (hasUploads) await cleanUpUploads(folder);
  }

  async #descend(parent: Folder, name: string, prefix: string): Promise<void> {
    const holdsBound = [this.#cursor, this.#last].some((bound) => bound?.startsWith(prefix));
    if (this.#signal.aborted || !(holdsBound || this.#wants(prefix))) return;
    const folder = await parent.enter(name).catch(skip);
    if (folder)
      await this.scan(folder, prefix)
        .catch(skip)
        .finally(() => folder.close());
  }

  async #examine(folder: Folder, prefix: string, name: string): Promise<FileEntry | undefined> {
    // A name that is not UTF-8 is not found again once it has been decoded, and so is left out too.
    const stats = await folder.stat(name).catch(skip);
    if (!stats) return undefined;
    const { since } = this.#query;
    // `mv`, `cp -p` and `tar` keep a file's old mtime. Only its ctime shows that it is new here.
    const hasChanged = !since || Math.max(Number(stats.mtimeMs), Number(stats.ctimeMs)) >= Date.parse(since);
    const isListed = stats.isDirectory() ? !since : (stats.isFile() || stats.isSymbolicLink()) && hasChanged;
    return isListed ? entryOf(prefix + name, stats) : undefined;
  }

  #keep(found: (FileEntry | undefined)[]): void {
    const entries = found.filter((entry) => entry !== undefined);
    if (entries.length === 0) return;
    const sorted = [...this.#best, ...entries].sort((a, b) => this.#compare(a.path, b.path));
    // A name that is removed and made again can be read twice.
    const distinct = sorted.filter(({ path }, index) => path !== sorted[index - 1]?.path);
    this.#best = distinct.slice(0, this.#query.limit + 1);
  }

  /** Once enough has been found, nothing beyond this path is needed. */
  get #last(): string | undefined {
    return this.#best[this.#query.limit]?.path;
  }

  #wants(path: string): boolean {
    const [cursor, last] = [this.#cursor, this.#last];
    return (!cursor || this.#compare(cursor, path) < 0) && (!last || this.#compare(path, last) < 0);
  }

  readonly #compare = (a: string, b: string): number =>
    (a < b ? -1 : Number(a > b)) * (this.#query.order === 'desc' ? -1 : 1);
}

async function* batchesOf(folder: Folder): AsyncGenerator<Dirent[]> {
  const batch: Dirent[] = [];
  for await (const entry of await fs.opendir(folder.address, { bufferSize: BATCH })) {
    if (batch.push(entry) === BATCH) yield batch.splice(0);
  }
  yield batch;
}
