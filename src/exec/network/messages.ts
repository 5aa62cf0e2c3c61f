// What the server and its network process say to each other. The server gives each network and command an id.
import type { Policy, Refusals } from './policy.ts';

/** The proxy's port on each network's loopback. It lies above the ports that the kernel hands out. */
export const PROXY_PORT = 61_080;

/** The paths at which a process has a network's two namespaces open. */
export interface Namespaces {
  user: string;
  net: string;
}

/** The server's own way out, as its environment names it. */
export interface Upstream {
  http: string | undefined;
  https: string | undefined;
  noProxy: string;
}

/** `enter` is the start of a command line that runs a program in the network, and makes that if it is new. */
export type Question = { network: number } & (
  | { type: 'open'; enter: string[]; policy: Policy; upstream: Upstream }
  | { type: 'command_ended'; command: number }
  | { type: 'connect'; port: number }
);

/** The socket of `connect` travels beside its answer. */
export interface Answers {
  open: Namespaces;
  command_ended: Refusals;
  connect: null;
}

export type Notice = { network: number } & (
  | { type: 'command_started'; command: number }
  | { type: 'policy'; policy: Policy }
  | { type: 'close' }
);

export interface Answer<Value = unknown> {
  id: number;
  value?: Value;
  error?: string | undefined;
}
