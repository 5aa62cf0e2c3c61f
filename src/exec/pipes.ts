// Node gives a child sockets, on which `echo > /dev/stderr` fails, and cannot make a real pipe. FIFOs do as well once
// they are open. They are made in memory, since the disk may be full, and many at a time, since that takes a process.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { attempt } from '../workspace/best-effort.ts';
import { systemProgram } from './programs.ts';

const { O_RDONLY, O_WRONLY, O_NONBLOCK } = fs.constants;

const BATCH = 32;

/** Two descriptors. A pipe is never used twice: a command could have kept an end of it. */
export interface Pipe {
  read: number;
  write: number;
}

const spare: Pipe[] = [];

/** Returns undefined on a machine that has no /dev/shm to write in. */
export function takePipe(): Pipe | undefined {
  if (spare.length === 0) attempt(makePipes);
  return spare.pop();
}

function makePipes(): void {
  const folder = fs.mkdtempSync('/dev/shm/midturn-');
  try {
    const files = Array.from({ length: BATCH }, (_, i) => `${folder}/${i}`);
    execFileSync(systemProgram('mkfifo'), files);
    for (const file of files)
      spare.push({ read: fs.openSync(file, O_RDONLY | O_NONBLOCK), write: fs.openSync(file, O_WRONLY) });
  } finally {
    fs.rmSync(folder, { recursive: true });
  }
}
