// What the server and its checkpoint workers tell each other.
import type { Settings } from '../config.ts';
import type { ChangePage, Rewind } from '../protocol/changes.ts';
import type { ErrorCode } from '../protocol/errors.ts';

export type WorkerSettings = Pick<
  Settings,
  'maxCheckpointFileBytes' | 'maxCheckpointFiles' | 'maxCheckpointBytes' | 'minFreeBytes'
> & {
  /** The folder of all stores. */
  root: string;
  /** Other nodes use the same stores. */
  isShared: boolean;
};

/** A session and its workdir. */
export interface Target {
  session: string;
  workdir: string;
  /** The server made the workdir, so no other session has it. */
  isManaged: boolean;
}

/** `position` is that of the step's reply in the history. It orders steps across turns. */
export interface Step {
  turn: string;
  step: number;
  position: number;
}

/** Some of a session's steps. */
export interface Scope {
  /** The position that they all lie after. */
  after: number;
  /** The first turn, and its first step. */
  turn?: string | undefined;
  step?: number | undefined;
  /** Where they end. By default they go on to the newest. */
  only?: 'turn' | 'step' | undefined;
}

/** Changes to take back, or an earlier rewind to take back. */
export type RewindRequest = { scope: Scope; paths?: string[] | undefined } | { undo: string };

export type RewindResult = Omit<Rewind, 'id'>;

export const NOTHING_REWOUND: RewindResult = { restored: [], conflicts: [], not_covered: [] };

/** Requests that look at a workdir. Those of one workdir are carried out in order. */
interface Captures {
  /** Makes the first capture of a turn, which fixes the ignore rules. */
  prepare(target: Target, turn: string): void;
  /** A call that can write is about to start. What changed until now is not its doing. */
  begin(target: Target, call: string, step: Step, isDetached: boolean): void;
  /** A call that was never begun leaves a note that its step is not covered. */
  end(target: Target, call: string, step: Step): void;
  /** Records what running calls have changed so far. On the session's own node, it ends those of a dead server. */
  update(target: Target, isOwnNode: boolean): void;
  /** Until `endUpload`, a change to the path is the user's. */
  beginUpload(target: Target, path: string): void;
  endUpload(target: Target, path: string): void;
  /** With no id, nothing is changed. With one that has been begun, the rewind goes on. */
  rewind(target: Target, request: RewindRequest, id: string | null): RewindResult;
  /** Takes changes back in a copy of the workdir. */
  rewindCopy(target: Target, scope: Scope, copy: string): void;
  result(target: Target, rewind: string): RewindResult | undefined;
  forget(target: Pick<Target, 'session'>): void;
}

/** Requests that only read a store. */
interface Reads {
  changes(target: Target, scope: Scope, page: { after: string; limit: number }): ChangePage;
  diff(target: Target, scope: Scope, path: string | undefined): Uint8Array;
}

export type Requests = Captures & Reads;

export interface Request {
  id: number;
  name: keyof Requests;
  args: unknown[];
}

export interface Answer {
  id: number;
  value?: unknown;
  error?: { code?: ErrorCode | undefined; message: string };
}

/** Part of a value that is bytes, whose answer follows the last piece. A large message would stall the server. */
export interface Piece {
  id: number;
  bytes: Uint8Array;
  at: number;
  total: number;
}
