import fs from 'node:fs';
import { attempt, listFolder } from '../../src/workspace/best-effort.ts';

/** The ids of a process's descendants, each with its command line. */
export function descendantsOf(pid: number): [number, string][] {
  const read = (file: string) => attempt(() => fs.readFileSync(file, 'utf8')) ?? '';
  const children = listFolder(`/proc/${pid}/task`).flatMap((task) => read(`${task}/children`).match(/\d+/g) ?? []);
  return children.flatMap((id) => [[Number(id), read(`/proc/${id}/cmdline`)], ...descendantsOf(Number(id))]);
}

/** One of the programs that a server has started, such as `launcher.js`. */
export const pidOf = (app, program: string) =>
  descendantsOf(app.child.pid).find(([, line]) => line.includes(program))[0];
