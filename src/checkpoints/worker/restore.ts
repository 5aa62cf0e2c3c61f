// Puts paths of a workdir into given states.
import fs from 'node:fs';
import { attempt } from '../../workspace/best-effort.ts';
import type { Transition } from './net-changes.ts';
import { RESTORING } from './scan.ts';
import { idIn, isFolder, isLink, modeIn, type State } from './state.ts';
import type { Store, Work } from './store.ts';
import { idOf, inspect, type OpenFolder } from './tree.ts';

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

  /** Whether anything that is not among `moving` keeps a path from its new state: a file on its way, or files inside it. */
  isBlocked({ path, before, after }: Move, moving: Set<string>): boolean {
    if (isFolder(before) && !isFolder(after)) {
      const names = attempt(() => this.#root.withEntry(`${path}/.`, (folder) => fs.readdirSync(folder.address)));
      if (names?.some((name) => !moving.has(`${path}/${name}`))) return true;
    }
    for (let slash = path.indexOf('/'); after && slash > 0; slash = path.indexOf('/', slash + 1)) {
      const above = path.slice(0, slash);
      const stats = attempt(() => this.#root.withEntry(above, (folder, name) => fs.lstatSync(folder.at(name))));
      if (!stats?.isDirectory()) return !!stats && !moving.has(above);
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
    onEnd: (move: One, isMade: boolean) => void,
  ): Work {
    const folders = moves.filter(({ after }) => isFolder(after));
    // A folder that is read-only has to be opened before anything in it can change.
    const isOurs = new Set<One>();
    for (const move of moves) {
      yield;
      if (!isFolder(move.before) || !(mayReplace(move) || this.holds(move.path, opened(move.before)))) continue;
      isOurs.add(move);
      this.#chmod(move.path, opened(move.before));
    }
    // A file is replaced in one step. Anything else has to go first, and what is inside it before that.
    for (const move of moves.toReversed()) {
      yield;
      const { path, before, after } = move;
      const mustGo = after === null || isFolder(before) !== isFolder(after);
      if (mustGo && (isOurs.has(move) || mayReplace(move))) attempt(() => this.#root.withEntry(path, remove));
      if (mustGo && isOurs.has(move)) this.#chmod(path, before);
    }
    for (const move of moves) {
      yield;
      const { path, before, after } = move;
      const wasRemoved = isFolder(before) !== isFolder(after) && this.holds(path, null);
      if (after && (wasRemoved || mayReplace(move)) && attempt(() => this.#write(path, after))) isOurs.add(move);
      if (!isFolder(after)) onEnd(move, this.holds(path, after));
    }
    for (const move of folders.toReversed()) {
      yield;
      if (isOurs.has(move) || this.holds(move.path, opened(move.after))) this.#chmod(move.path, move.after);
      onEnd(move, this.holds(move.path, move.after));
    }
  }

  #write(path: string, state: string): true {
    const write = (folder: OpenFolder, name: string) => {
      if (isFolder(state)) return void fs.mkdirSync(folder.at(name), modeIn(state) | 0o700);
      const [staged, content] = [folder.at(RESTORING), this.#store.contentOf(state)];
      const { uid, gid } = fs.lstatSync(folder.at(name), { throwIfNoEntry: false }) ?? folder.stats;
      fs.rmSync(staged, { force: true });
      try {
        if (isLink(state)) fs.symlinkSync(content, staged);
        else writeNewFile(staged, content, modeIn(state));
        attempt(() => fs.lchownSync(staged, uid, gid));
        fs.renameSync(staged, folder.at(name));
      } catch (error) {
        fs.rmSync(staged, { force: true });
        throw error;
      }
    };
    this.#root.withEntry(path, write, true);
    return true;
  }

  #chmod(path: string, state: State): void {
    const chmod = ({ address, stats }: OpenFolder) =>
      fs.chmodSync(address, (stats.mode & 0o7000) | modeIn(state ?? ''));
    attempt(() => this.#root.withEntry(`${path}/.`, chmod));
  }
}

/** A folder's state once its owner may change what is in it. */
const opened = (state: State): State => state && `407${state.slice(3)}`;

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
