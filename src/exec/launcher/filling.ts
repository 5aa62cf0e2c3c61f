// Finds out whether a command is filling the disk. It must be both writing and the disk losing room: a command that
// rewrites one file does only the first, and the second may be another's doing.
import fs from 'node:fs';
import { freeBytes, type Reserve, roomFor, shareOf } from '../../workspace/disk-space.ts';
import { namesIn, readHead } from '../programs.ts';

const TMPFS = 0x01021994;

/** No disk takes 4 MB in a millisecond for long, so the next look comes before the room is gone. */
const pauseFor = (room: number): number => Math.max(2, Math.min(room / 4e6, 250));

/** Calls `onFilling` if a process and its descendants take more than their share of the reserve. Gives `stop`. */
export function watchFilling(pid: number, reserve: Reserve, onFilling: () => void): () => void {
  let timer: NodeJS.Timeout | undefined;
  /** When the reserve was reached, or room was last freed in it. */
  let mark: { free: number; written: number } | undefined;
  const look = () => {
    const free = freeBytes(reserve.folder);
    const written = () => writtenBy(pid, counterFor(reserve));
    if (free >= reserve.bytes) mark = undefined;
    else if (!mark || free > mark.free + shareOf(free)) mark = { free, written: written() };
    else if (mark.free - free > shareOf(free) && written() - mark.written > shareOf(free)) return onFilling();
    timer = setTimeout(lookIfThere, pauseFor(roomFor(free, reserve)));
  };
  const lookIfThere = () => fs.existsSync(reserve.folder) && look();
  lookIfThere();
  return () => clearTimeout(timer);
}

/** Linux counts what goes to a real disk apart. For one in memory there is only the count of all writes. */
const counterFor = ({ folder }: Reserve): RegExp =>
  fs.statfsSync(folder).type === TMPFS ? /^wchar: (\d+)/m : /^write_bytes: (\d+)/m;

/** A process's count includes the children that it has waited for. Where there is no /proc, it is 0. */
function writtenBy(pid: number, counter: RegExp): number {
  const own = Number(counter.exec(readHead(`/proc/${pid}/io`))?.[1] ?? 0);
  const threads = namesIn(`/proc/${pid}/task`);
  const children = threads.flatMap(
    (thread) => readHead(`/proc/${pid}/task/${thread}/children`).match(/\d+(?= )/g) ?? [],
  );
  return children.reduce((sum, child) => sum + writtenBy(Number(child), counter), own);
}
