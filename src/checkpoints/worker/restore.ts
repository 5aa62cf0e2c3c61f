// Puts paths of a workdir into given states.
import fs from 'node:fs';
import { attempt } from '../../workspace/best-effort.ts';
import type { Transition } from './net-changes.ts';
import { RESTORING } from './scan.ts';
import { hashIn, idIn, isFolder, isLink, modeIn, type State } from './state.ts';
import type { Store, Work } from './store.ts';
import { foldersAbove, idOf, inspect, type OpenFolder } from './tree.ts';

/** A path that is to go from the state `before` to the state `after`. */
export type Move = Transition & { path: string };

const MISSING = ['ENOENT', 'ENOTDIR', 'ELOOP'];

export class Restorer {
  readonly #root: OpenFolder;
  readonly #store: Store;

  constructor(root: OpenFolder, store: Store) {
    this.#root = root;
    this.#store = store;
  }

  /** Whether a path is in this state now. Nothing is at a path that goes through a link. */
  holds(path: string, state: State): boolean {
    try {
      return this.#root.withEntry(path, (folder, name) => {
        const stats = fs.lstatSync(folder.at(name));
        if (idIn(state)) return idIn(state) === idOf(stats);
        return inspect(folder.at(name), stats, this.#store.sizeOf(state)).state === state;
      });
    } catch (error) {
      return state === null && MISSING.includes((error as NodeJS.ErrnoException).code ?? '');
    }
  }

  /** Whether anything keeps a path from its new state, once `moving` has moved: a file on its way, or files inside it. */
  isBlocked({ path, before, after }: Move, moving: Map<string, Move>): boolean {
    if (isFolder(before) && !isFolder(after)) {
      const names = attempt(() => this.#root.withEntry(`${path}/.`, (folder) => fs.readdirSync(folder.address)));
      if (names?.some((name) => !moving.has(`${path}/${name}`))) return true;
    }
    const way = after ? foldersAbove(path) : [];
    if (way.some((above) => hashIn(moving.get(above)?.after ?? null))) return true;
    for (const [i, above] of way.entries()) {
      const stats = attempt(() => this.#root.withEntry(above, (folder, name) => fs.lstatSync(folder.at(name))));
      // Folders that take a file's place have to be moves too, or an undo could not clear them away.
      if (!stats?.isDirectory()) return !!stats && !way.slice(i).every((folder) => moving.has(folder));
    }
    return false;
  }

  /**
   * Makes the moves, which are in the order of their paths, and tells `onEnd` whether each was made. `mayReplace` is asked
   * just before a path is changed. Moves that a crash has cut short can be made again.
   */
  *apply<One extends Move>(
    moves: One[],
    mayReplace: (move: One) => boolean,
    onEnd?: (move: One, isMade: boolean) => void,
  ): Work {
    // A file is replaced in one step. Anything else has to go first, and what is inside it before that.
    for (const move of moves.toReversed()) {
      yield;
      const mustGo = move.after === null || changesType(move);
      if (mustGo && mayReplace(move)) this.#change(move.path, remove);
    }
    for (const move of moves) {
      yield;
      const { path, after } = move;
      const mayWrite = after && ((changesType(move) && this.holds(path, null)) || mayReplace(move));
      if (mayWrite) this.#change(path, (folder, name) => this.#write(folder, name, after), true);
      onEnd?.(move, this.holds(path, after));
    }
  }

  /** Changes an entry if it can. A read-only folder is made writable for that moment. */
  #change(path: string, act: (folder: OpenFolder, name: string) => void, makesFolders = false): void {
    const change = (folder: OpenFolder, name: string) => {
      const { mode } = folder.stats;
      if (mode & 0o200) return act(folder, name);
      attempt(() => fs.chmodSync(folder.address, mode | 0o200));
      attempt(() => act(folder, name));
      fs.chmodSync(folder.address, mode);
    };
    attempt(() => this.#root.withEntry(path, change, makesFolders));
  }

  #write(folder: OpenFolder, name: string, state: string): void {
    const [address, staged] = [folder.at(name), folder.at(RESTORING)];
    const { uid, gid } = fs.lstatSync(address, { throwIfNoEntry: false }) ?? folder.stats;
    if (isFolder(state)) {
      attempt(() => fs.mkdirSync(address, modeIn(state) | 0o700));
      attempt(() => fs.lchownSync(address, uid, gid));
      return folder.withEntry(`${name}/.`, (own) =>
        fs.chmodSync(own.address, (own.stats.mode & 0o7000) | modeIn(state)),
      );
    }
    const content = this.#store.contentOf(state);
    fs.rmSync(staged, { force: true });
    try {
      if (isLink(state)) fs.symlinkSync(content, staged);
      else writeNewFile(staged, content, modeIn(state));
      attempt(() => fs.lchownSync(staged, uid, gid));
      fs.renameSync(staged, address);
    } catch (error) {
      fs.rmSync(staged, { force: true });
      throw error;
    }
  }
}

const changesType = ({ before, after }: Move): boolean => isFolder(before) !== isFolder(after);

function remove(folder: OpenFolder, name: string): void {
  if (fs.lstatSync(folder.at(name)).isDirectory()) fs.rmdirSync(folder.at(name));
  else fs.unlinkSync(folder.at(name));
}

function writeNewFile(address: string, content: Buffer, mode: number): void {
  const descriptor = fs.openSync(address, 'wx', 0o600);
  try {
    fs.writeFileSync(descriptor, content);
    fs.fchmodSync(descriptor, mode);
  } finally {
    fs.closeSync(descriptor);
  }
}
