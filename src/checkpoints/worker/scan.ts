// One capture: it compares a workdir with the store's entries, and brings those up to date.
import fs from 'node:fs';
import { attempt } from '../../workspace/best-effort.ts';
import { UPLOADS } from '../../workspace/paths.ts';
import type { WorkerSettings } from '../messages.ts';
import type { Rules } from './rules.ts';
import type { Space } from './space.ts';
import { idIn, isFolder, isUncoveredFolder, type Reason, reasonIn, type State, stateOf, uncovered } from './state.ts';
import type { Store, Work } from './store.ts';
import { type Inspected, idOf, inspect, isGone, join, type OpenFolder, split } from './tree.ts';
import type { Watch } from './watch.ts';

/** A rewind writes a file under this name, and then renames it. */
export const RESTORING = '.midturn-restoring';

const isLeftOut = (name: string): boolean => name === UPLOADS || name === RESTORING;

/** Each level holds a descriptor. */
const MAX_DEPTH = 100;

/** Some file systems keep times to 2 s. A file that is newer could change again and keep its stamp, so it gets none. */
const SETTLED_MS = 2000;

const stampOf = ({ ino, size, mtimeMs, ctimeMs }: fs.Stats): string => `${ino}:${size}:${mtimeMs}:${ctimeMs}`;

interface Entry {
  name: string;
  state: string;
  stamp: string | null;
}

export interface Found {
  path: string;
  before: State;
  after: State;
  /** For a content that the store has not seen: a time by which its file was there, as it is. */
  existedAt?: number | undefined;
}

type Seen = Inspected & Pick<Found, 'existedAt'> & { stamp?: string | null };

interface Parts {
  store: Store;
  space: Space;
  watch: Watch;
  rules: Rules;
  /** Whether the rules are being read, as each folder is entered. */
  readsRules: boolean;
  settings: WorkerSettings;
  onChange(found: Found): void;
}

/** `isNews` is false in a folder that was not covered until now: what is found there may have been there all along. */
export class Scan {
  readonly #parts: Parts;
  /** How many entries the store has, once that has been needed. */
  #count: number | undefined;
  /** A file with several names has changed, and no event tells of the others. */
  foundHardLink = false;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  *walk(root: OpenFolder): Work {
    const known = this.#entryAt('');
    yield* this.#folder(root, known, !!known);
  }

  /** Looks only at these names, by folder. A folder that has gone is among the names of the one above it. */
  *visit(root: OpenFolder, changed: Map<string, Set<string>>): Work {
    for (const [path, names] of changed) {
      const known = this.#entryAt(path);
      const folder = known && isFolder(known.state) ? attempt(() => root.descend(path)) : undefined;
      if (!folder) continue;
      try {
        const entries = [...names].filter((name) => !isLeftOut(name));
        const added = entries.filter((name) => !this.#entryAt(join(path, name))).length;
        if (!this.#fits(added)) yield* this.#folder(folder, known, true);
        else for (const name of entries) yield* this.#entry(folder, name, this.#entryAt(join(path, name)), true);
      } finally {
        folder.close();
      }
    }
  }

  *#folder(folder: OpenFolder, known: Entry | undefined, isNews: boolean): Work {
    const { store, watch, rules, readsRules } = this.#parts;
    const { path } = folder;
    watch.add(folder);
    const all = attempt(() => fs.readdirSync(folder.address));
    if (!all) return yield* this.#leaveOut(path, known, 'unreadable', isNews);
    const entries = new Map(store.all<Entry>(ENTRIES_IN, path).map((entry) => [entry.name, entry]));
    const names = all.filter((name) => !isLeftOut(name));
    const added = newNames(folder, names, entries);
    const fits = this.#fits(names.length - entries.size);
    if (readsRules) rules.read(folder, all);
    const isNewsInside = isNews && !isUncoveredFolder(known?.state ?? null);
    const state = stateOf('folder', folder.stats.mode);
    if (fits && state !== known?.state) this.#set(path, { state }, isNewsInside);
    // If the folder has outgrown the limit, this is the last chance to keep what its files were.
    for (const [name, entry] of entries) yield* this.#entry(folder, name, entry, isNewsInside);
    if (!fits) return yield* this.#leaveOut(path, known, 'too_many_files', isNews);
    for (const name of added) yield* this.#entry(folder, name, undefined, isNewsInside);
  }

  *#entry(folder: OpenFolder, name: string, known: Entry | undefined, isNews: boolean): Work {
    yield;
    const [path, address] = [join(folder.path, name), folder.at(name)];
    let stats: fs.Stats | undefined;
    try {
      stats = fs.lstatSync(address, { throwIfNoEntry: false });
    } catch {
      return yield* this.#leaveOut(path, known, 'unreadable', isNews);
    }
    if (stats && name.toLowerCase() === '.git') return yield* this.#leaveOut(path, known, 'ignored', isNews);
    if (stats?.isDirectory()) return yield* this.#enter(folder, name, known, isNews);
    if (stats && known?.stamp === stampOf(stats)) return;
    if (known && isFolder(known.state)) yield* this.#removeInside(path, isNews);
    // A name that is not UTF-8 is read with a replacement character, under which nothing is found.
    if (!stats && name.includes('\uFFFD') && hasName(folder, name))
      return this.#set(path, { state: uncovered('unreadable', 'name') }, isNews);
    if (stats) this.#file(path, address, stats, known?.state ?? null, isNews);
    else if (known) this.#set(path, { state: null }, isNews);
  }

  #file(path: string, address: string, stats: fs.Stats, known: State, isNews: boolean): void {
    const { store, space, settings } = this.#parts;
    // A file that was not covered is tried again, since there may be space now. That is no change to the file.
    const isRetry = idIn(known) === idOf(stats);
    if (isRetry && reasonIn(known) === 'store_full' && !space.hasSpare(stats.size)) return;
    const isSettled = Math.max(stats.ctimeMs, stats.mtimeMs) < Date.now() - SETTLED_MS;
    let seen: Seen = inspect(address, stats, settings.maxCheckpointFileBytes);
    if (seen.content && isSettled) seen.stamp = stampOf(stats);
    if (seen.content && !store.hasContent(seen.state)) {
      if (stats.birthtimeMs > 0) seen.existedAt = Math.max(stats.birthtimeMs, stats.mtimeMs) + SETTLED_MS;
      if (!space.take(seen.content.length)) seen = { state: uncovered('store_full', idOf(stats)) };
    }
    this.foundHardLink ||= stats.nlink > 1;
    this.#set(path, seen, isNews && !isRetry);
  }

  *#enter(above: OpenFolder, name: string, known: Entry | undefined, isNews: boolean): Work {
    const path = join(above.path, name);
    if (this.#parts.rules.ignores(path)) {
      // That the rules have changed is no change to the folder.
      return yield* this.#leaveOut(path, known, 'ignored', isNews && !isFolder(known?.state ?? null));
    }
    let folder: OpenFolder;
    try {
      if (path.split('/').length > MAX_DEPTH) throw new Error('too deep');
      folder = above.enter(name);
    } catch (error) {
      // If the folder has just gone, the next capture finds that.
      return isGone(error) ? undefined : yield* this.#leaveOut(path, known, 'unreadable', isNews);
    }
    try {
      yield* this.#folder(folder, known, isNews);
    } finally {
      folder.close();
    }
  }

  /** A folder is covered whole or not at all, so that a file that was only passed over is never taken for a new one. */
  *#leaveOut(path: string, known: Entry | undefined, reason: Reason, isNews: boolean): Work {
    if (known?.state !== uncovered(reason)) this.#set(path, { state: uncovered(reason) }, isNews);
    yield* this.#removeInside(path, false);
  }

  *#removeInside(folder: string, isNews: boolean): Work {
    this.#parts.watch.remove(folder);
    for (const { name, state } of this.#parts.store.all<Entry>(ENTRIES_IN, folder)) {
      yield;
      if (isFolder(state)) yield* this.#removeInside(join(folder, name), isNews);
      this.#set(join(folder, name), { state: null }, isNews);
    }
  }

  /** The entry is read again, because another node may have captured it since this slice's list was made. */
  #set(path: string, { state, content, stamp = null, existedAt }: Seen, isNews: boolean): void {
    const { store, onChange } = this.#parts;
    const known = this.#entryAt(path);
    const before = known?.state ?? null;
    if (state === before && stamp === (known?.stamp ?? null)) return;
    if (state) store.run('insert or replace into entries values (?, ?, ?, ?)', ...split(path), state, stamp);
    else store.run('delete from entries where folder = ? and name = ?', ...split(path));
    if (state === before) return;
    if (this.#count !== undefined) this.#count += Number(!!state) - Number(!!before);
    store.retain(state, content);
    // The workdir's own mode is not kept.
    if (isNews && (path || reasonIn(state))) onChange({ path: path || '.', before, after: state, existedAt });
    store.release(before);
  }

  #entryAt(path: string): Entry | undefined {
    return this.#parts.store.get(
      'select name, state, stamp from entries where folder = ? and name = ?',
      ...split(path),
    );
  }

  #fits(added: number): boolean {
    if (added <= 0) return true;
    this.#count ??= Number(this.#parts.store.value('select count(*) from entries'));
    return this.#count + added <= this.#parts.settings.maxCheckpointFiles;
  }
}

/** The workdir's own entry has no name. */
const ENTRIES_IN = `select name, state, stamp from entries where folder = ? and name != ''`;

/**
 * On a file system that ignores case, a file that was renamed from `a` to `A` is still found as `a`, and is followed under
 * that name. A rewind would delete it if `A` were taken for a new file.
 */
function newNames(folder: OpenFolder, names: string[], known: Map<string, Entry>): string[] {
  const folded = (name: string) => name.normalize().toLowerCase();
  const listed = new Set(names);
  const isFound = (name: string) => attempt(() => fs.lstatSync(folder.at(name), { throwIfNoEntry: false }));
  const renamed = new Set([...known.keys()].filter((name) => !listed.has(name) && isFound(name)).map(folded));
  return names.filter((name) => !known.has(name) && !renamed.has(folded(name)));
}

const hasName = (folder: OpenFolder, name: string): boolean =>
  !!attempt(() => fs.readdirSync(folder.address).includes(name));
