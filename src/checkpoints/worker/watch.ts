// Linux tells which names in a folder have changed, so a capture need not look at the others.
import fs from 'node:fs';
import { setImmediate } from 'node:timers/promises';
import { readHead } from '../../workspace/best-effort.ts';
import type { OpenFolder } from './tree.ts';

/** ext4, XFS, btrfs, tmpfs, overlayfs, ZFS and F2FS. On others, such as NFS, a change may raise no event. */
const LOCAL = new Set([0xef53, 0x58465342, 0x9123683e, 0x01021994, 0x794c7630, 0x2fc12fc1, 0xf2f52010]);

const kernelLimit = (name: string) => Number(readHead(`/proc/sys/fs/inotify/${name}`));

/** The OS user's editors and dev servers need watches too. */
const MAX_WATCHES = kernelLimit('max_user_watches') / 2;

/** Node does not say when the kernel's queue has overflowed, so a burst that comes anywhere near that is taken to have. */
const MAX_BURST = kernelLimit('max_queued_events') / 4;

const MAX_CHANGED_NAMES = 10_000;

const counts = { watches: 0, burst: 0, overflows: 0 };

function countEvent(): void {
  if (counts.burst++ === 0) void setImmediate().then(() => Object.assign(counts, { burst: 0 }));
  if (counts.burst >= MAX_BURST) counts.overflows++;
}

/** Watches the folders of one workdir. */
export class Watch {
  readonly #watchers = new Map<string, fs.FSWatcher>();
  /** The names that have changed, by folder. Undefined if events have been lost, or cannot be had. */
  #changed: Map<string, Set<string>> | undefined;
  #changedNames = 0;
  #overflows = 0;
  /** The workdir as it was when it was first watched. Undefined while it is not. */
  #root: fs.Stats | undefined;

  /** Call this before a walk, which has to `add` each folder before it reads it. */
  restart(root: OpenFolder): void {
    this.#reset();
    this.#root = root.stats;
    if (!LOCAL.has(fs.statfsSync(root.address).type)) this.close();
  }

  /** A folder may have been replaced by one with the same inode number, so it is always watched anew. */
  add({ path, address, stats }: OpenFolder): void {
    if (!this.#root) return;
    if (stats.dev !== this.#root.dev || !(counts.watches < MAX_WATCHES)) return this.close();
    try {
      const watcher = fs.watch(address, (_, name) => this.#note(path, name)).on('error', () => this.close());
      counts.watches++;
      this.remove(path);
      this.#watchers.set(path, watcher);
    } catch {
      this.close();
    }
  }

  remove(path: string): void {
    const watcher = this.#watchers.get(path);
    if (!watcher) return;
    watcher.close();
    this.#watchers.delete(path);
    counts.watches--;
  }

  /** Returns what has changed since the last call or `restart`, or undefined if only a walk can tell. */
  async take({ stats }: OpenFolder): Promise<Map<string, Set<string>> | undefined> {
    // The kernel has queued an event by the time that its change is made, and each iteration of the loop reads them all.
    await setImmediate();
    await setImmediate();
    const isSameRoot = stats.ino === this.#root?.ino && stats.birthtimeMs === this.#root.birthtimeMs;
    const changed = isSameRoot && this.#overflows === counts.overflows ? this.#changed : undefined;
    if (changed) this.#reset();
    return changed;
  }

  /** Makes the next capture a walk. */
  lose(): void {
    this.#changed = undefined;
  }

  close(): void {
    for (const path of this.#watchers.keys()) {
      this.remove(path);
      // The end of a watch takes a place in the kernel's queue too.
      countEvent();
    }
    this.#root = this.#changed = undefined;
  }

  #reset(): void {
    [this.#changed, this.#changedNames, this.#overflows] = [new Map(), 0, counts.overflows];
  }

  #note(folder: string, name: string | null): void {
    countEvent();
    const names = this.#changed?.get(folder) ?? new Set();
    if (name && names.has(name)) return;
    if (!name || ++this.#changedNames > MAX_CHANGED_NAMES) return this.lose();
    this.#changed?.set(folder, names.add(name));
  }
}
