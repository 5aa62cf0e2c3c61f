// How one node calls another: POST /nodes/ID/NAME with a JSON array of arguments. Nodes of two releases run side by
// side during a deploy, so a method may be added to, and never changed.
import { createHmac } from 'node:crypto';
import { type ErrorCode, Refusal } from '../protocol/errors.ts';
import type { Feed } from '../protocol/frame.ts';
import { Elsewhere, type HandOver } from '../sessions/membership.ts';
import type { SessionNode } from '../sessions/node.ts';

export interface RpcMethods extends SessionNode {
  /** The node's own part of the server-wide feed. */
  events(): Promise<Feed>;
  takeOver(handOver: HandOver): Promise<void>;
  /** Makes the node look at once at the nodes and the tokens in the database, and not at its next renewal. */
  refresh(): Promise<void>;
  /** Does nothing, so that its answer shows only that the link works. */
  ping(): Promise<void>;
  /** Asks whether the node sees a file in the workspaces' folder, and reaches the caller. */
  check(caller: string, file: string): Promise<{ seesFile: boolean; reachesCaller: boolean }>;
}

export const PREFIX = '/nodes/';

/** Every answer has this header, with the node's id. */
export const NODE_HEADER = 'midturn-node';

/** An RPC that gives a connection is an upgrade, which has no body, so this header has its arguments. */
export const ARGUMENTS_HEADER = 'midturn-arguments';

/** A little under the longest string that can be made. */
export const MAX_BYTES = 500 * 2 ** 20;

/** The last line of a feed that has finished for good. Without this line, the feed is to be opened again. */
export const FINISHED = '"finished"';

/** Only someone with both the token and the database can know a node's secret. */
export const secretOf = (token: string, salt: string): string =>
  createHmac('sha256', token).update(salt).digest('base64url');

export interface Answer {
  value?: unknown;
  elsewhere?: { node: string | undefined };
  refusal?: { code: ErrorCode; message: string; extras: Refusal['extras'] };
}

export function answerFor(error: Refusal): Answer {
  if (error instanceof Elsewhere) return { elsewhere: { node: error.node } };
  return { refusal: { code: error.code, message: error.message, extras: error.extras } };
}

export function valueIn({ value, elsewhere, refusal }: Answer): unknown {
  if (elsewhere) throw new Elsewhere(elsewhere.node);
  if (refusal) throw new Refusal(refusal.code, refusal.message, refusal.extras);
  return value;
}

/** The text of an RPC or of its answer. */
export async function readText(body: AsyncIterable<Buffer>): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of body) {
    bytes += chunk.length;
    if (bytes > MAX_BYTES) throw new Refusal('too_large', `Nodes pass each other at most ${MAX_BYTES} bytes at once.`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}
