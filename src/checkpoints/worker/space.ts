// Keeps a store within its size, and takes a session out of it.
import { freeSpace } from '../../workspace/disk-space.ts';
import type { Step, WorkerSettings } from '../messages.ts';
import type { Store, Work } from './store.ts';

/** The sizes are looked up again after this many bytes, or sooner near a limit. */
const RECHECK_BYTES = 2 ** 20;

/** About what a file's rows take beside its content. */
const ROW_BYTES = 256;

/** The rest of a store is kept for what calls change, or a workdir that fills it could have no step taken back. */
const WORKDIR_SHARE = 0.75;

export class Space {
  readonly #store: Store;
  readonly #settings: WorkerSettings;
  readonly #maxBytes: number;
  #granted = 0;

  constructor(store: Store, settings: WorkerSettings, isForCall: boolean) {
    this.#store = store;
    this.#settings = settings;
    this.#maxBytes = settings.maxCheckpointBytes * (isForCall ? 1 : WORKDIR_SHARE);
  }

  /** Whether a file of the workdir's would fit with nothing giving way. */
  hasSpare(bytes: number): boolean {
    const inStore = this.#settings.maxCheckpointBytes * WORKDIR_SHARE - this.#store.bytes;
    return bytes + ROW_BYTES <= inStore && bytes + ROW_BYTES <= this.#freeOnDisk;
  }

  /** Whether so many more bytes may be stored, once the oldest checkpoints have given way. */
  take(contentBytes: number): boolean {
    const bytes = contentBytes + ROW_BYTES;
    if (bytes > this.#granted) {
      const onDisk = this.#freeOnDisk;
      if (bytes > Math.min(onDisk, this.#maxBytes)) return false;
      while (this.#store.bytes + bytes > this.#maxBytes) if (!dropOldest(this.#store)) return false;
      this.#granted = Math.min(bytes + RECHECK_BYTES, onDisk, this.#maxBytes - this.#store.bytes);
    }
    this.#granted -= bytes;
    return true;
  }

  get #freeOnDisk(): number {
    return freeSpace(this.#store.folder).freeBytes - this.#settings.minFreeBytes;
  }
}

/** Drops part of the oldest step or rewind. The step that a session is at stays, while one of its calls runs. */
function dropOldest(store: Store): boolean {
  const change = store.get<Step & { seq: number; session: string }>(`
    select seq, session, turn, step, position from changes where (session, position) not in (
      select session, position from calls join sessions on sessions.id = session) order by seq limit 1`);
  const sql = `select id from rewinds where status = 'ended' and after_seq < ? order by rowid limit 1`;
  const rewind = store.value<string>(sql, change?.seq ?? Number.MAX_SAFE_INTEGER);
  if (rewind) for (const _ of dropRewind(store, rewind));
  if (rewind || !change) return !!rewind;
  const { session, turn, step, position } = change;
  const expire = 'update sessions set expired_turn = ?, expired_step = ?, expired_position = ? where id = ?';
  store.run(expire, turn, step, position, session);
  return store.deleteSome('changes', 'session = ? and position = ?', session, position);
}

export function* dropRewind(store: Store, id: string): Work {
  while (store.deleteSome('rewind_paths', 'rewind = ?', id)) yield;
  store.run('delete from rewinds where id = ?', id);
}

export function* dropSession(store: Store, session: string): Work {
  store.run('delete from calls where session = ?', session);
  while (store.deleteSome('changes', 'session = ?', session)) yield;
  for (const { id } of store.all<{ id: string }>('select id from rewinds where session = ?', session))
    yield* dropRewind(store, id);
  store.run('delete from sessions where id = ?', session);
}
