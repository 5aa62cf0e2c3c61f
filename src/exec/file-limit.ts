// The last of a disk can go faster than the launcher notices, so the kernel then keeps each file that a command writes
// within the room that is left. It does not always, since it also refuses a large file that is sparse or already there.
import os from 'node:os';
import { freeBytes, type Reserve, roomFor } from '../workspace/disk-space.ts';
import type { ExitStatus } from './group.ts';

const LITTLE_ROOM = 2 ** 30;

/** What bash says of a program that the limit killed, and what one says that ignores the signal. */
const COMPLAINT = /File size limit exceeded|File too large/i;

interface FileLimit {
  /** Sets it, in bash. */
  command: string;
  wasReached(status: ExitStatus, output: string): boolean;
}

export function fileLimit(reserve: Reserve | undefined): FileLimit | undefined {
  if (!reserve) return undefined;
  const free = freeBytes(reserve.folder);
  const room = roomFor(free, reserve);
  if (room >= LITTLE_ROOM) return undefined;
  return {
    command: `ulimit -S -f ${Math.ceil(room / 1024)} 2>/dev/null; `,
    wasReached: ({ code, signal }, output) =>
      signal === 'SIGXFSZ' ||
      code === 128 + os.constants.signals.SIGXFSZ ||
      (COMPLAINT.test(output) && freeBytes(reserve.folder) < free - room / 2),
  };
}
