// Synchronous access to a workdir that commands are changing. As in `workspace/folder.ts`, each name is looked up in a
// folder that is held open, and no link is followed.
import { hash } from 'node:crypto';
import fs from 'node:fs';
import { attempt } from '../../workspace/best-effort.ts';
import { HAS_PROC } from '../../workspace/folder.ts';
import { type State, stateOf, uncovered } from './state.ts';

const { O_RDONLY, O_DIRECTORY, O_NOFOLLOW, O_NONBLOCK, O_NOCTTY } = fs.constants;

export const join = (folder: string, name: string): string => (folder ? `${folder}/${name}` : name);

export function split(path: string): [folder: string, name: string] {
  const slash = path.lastIndexOf('/');
  return [path.slice(0, Math.max(slash, 0)), path.slice(slash + 1)];
}

/** The outermost is first. */
export const foldersAbove = (path: string): string[] =>
  [...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index));

export const isGone = (error: unknown): boolean => (error as NodeJS.ErrnoException).code === 'ENOENT';

export class OpenFolder {
  /** From the workdir, whose own is empty. */
  readonly path: string;
  /** What to give `fs` for this folder, until it is closed. */
  readonly address: string;
  readonly stats: fs.Stats;
  readonly #descriptor: number;

  private constructor(address: string, path: string) {
    this.#descriptor = fs.openSync(address, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    this.address = HAS_PROC ? `/proc/self/fd/${this.#descriptor}` : address;
    this.stats = fs.fstatSync(this.#descriptor);
    this.path = path;
  }

  static root(workdir: string): OpenFolder {
    const root = attempt(() => new OpenFolder(workdir, ''));
    if (root && fs.realpathSync.native(root.address) === workdir) return root;
    root?.close();
    throw new Error('the workdir has been removed or closed, or replaced by a link');
  }

  at(name: string): string {
    return `${this.address}/${name}`;
  }

  enter(name: string): OpenFolder {
    return new OpenFolder(this.at(name), join(this.path, name));
  }

  /** Opens a folder at any depth inside this one. It throws if anything else is on the way, or nothing, unless it `makes` that. */
  descend(path: string, makes = false): OpenFolder {
    let folder = new OpenFolder(this.at('.'), this.path);
    for (const name of path ? path.split('/') : []) {
      const above = folder;
      try {
        if (makes) attempt(() => fs.mkdirSync(above.at(name)));
        folder = above.enter(name);
      } finally {
        above.close();
      }
    }
    return folder;
  }

  /** Acts on the entry at a path, in its open folder. */
  withEntry<Result>(path: string, act: (folder: OpenFolder, name: string) => Result, makes = false): Result {
    const [above, name] = split(path);
    const folder = this.descend(above, makes);
    try {
      return act(folder, name);
    } finally {
      folder.close();
    }
  }

  close(): void {
    fs.closeSync(this.#descriptor);
  }
}

/** Tells one file that is not covered from the next. */
export const idOf = ({ ino, size, mtimeMs }: fs.Stats): string => `${ino}:${size}:${mtimeMs}`;

export interface Inspected {
  state: State;
  /** A file's bytes, or a link's target. */
  content?: Buffer;
}

/** Reads the entry that had these `stats` a moment ago. */
export function inspect(address: string, stats: fs.Stats, maxBytes: number): Inspected {
  const withContent = (type: 'file' | 'link', mode: number, content: Buffer) => ({
    state: stateOf(type, mode, hash('sha256', content, 'base64url')),
    content,
  });
  try {
    if (stats.isDirectory()) return { state: stateOf('folder', stats.mode) };
    if (stats.isSymbolicLink()) return withContent('link', 0o777, fs.readlinkSync(address, 'buffer'));
    // Merely opening a device can set it going.
    if (!stats.isFile()) return { state: uncovered('special_file', String(stats.ino)) };
    if (stats.size > maxBytes) return { state: uncovered('too_large', idOf(stats)) };
    return withContent('file', stats.mode, readFile(address, maxBytes));
  } catch (error) {
    return { state: isGone(error) ? null : uncovered('unreadable', idOf(stats)) };
  }
}

/** Reads at most `maxBytes` of a plain file. It throws for anything else, and waits for no FIFO. */
export function readFile(address: string, maxBytes: number): Buffer {
  const descriptor = fs.openSync(address, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
  try {
    const stats = fs.fstatSync(descriptor);
    if (!stats.isFile()) throw new Error('not a file');
    const content = Buffer.allocUnsafe(Math.min(stats.size, maxBytes));
    let length = 0;
    for (let read = 1; read > 0 && length < content.length; length += read)
      read = fs.readSync(descriptor, content, length, content.length - length, length);
    return content.subarray(0, length);
  } finally {
    fs.closeSync(descriptor);
  }
}
