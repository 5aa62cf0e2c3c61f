// A network is two Linux namespaces. They last while a descriptor refers to them, so they need no process.
import fs from 'node:fs';
import { systemProgram } from '../programs.ts';
import type { Namespaces } from './messages.ts';

/** The start of a command line that runs a program of Midturn's own, unconfined, in a new network with only loopback. */
export const inNewNetwork = (bwrap: string): string[] => [
  ...[bwrap, '--unshare-user', '--unshare-net'],
  ...['--dev-bind', '/', '/', '--'],
];

/** The start of a command line that runs a program in a network that exists. */
export const inNetwork = ({ user, net }: Namespaces): string[] => [
  ...[systemProgram('nsenter'), '--preserve-credentials'],
  ...[`--user=${user}`, `--net=${net}`, '--'],
];

/** Close it only when no program is on its way in: the numbers in its paths may then come to mean another network. */
export type HeldNamespaces = Namespaces & { close(): void };

export function holdNamespaces(from: Namespaces): HeldNamespaces {
  const descriptors: number[] = [];
  const close = () => {
    for (const descriptor of descriptors.splice(0)) fs.closeSync(descriptor);
  };
  const hold = (path: string) => {
    descriptors.push(fs.openSync(path, 'r'));
    return `/proc/${process.pid}/fd/${descriptors.at(-1)}`;
  };
  try {
    return { user: hold(from.user), net: hold(from.net), close };
  } catch (error) {
    close();
    throw error;
  }
}
