// What a node makes sure of before it takes work.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs/promises';
import os from 'node:os';
import path from 'node:path';
import { type Settings, urlOf } from '../config.ts';
import type { Logger } from '../log.ts';
import { Refusal } from '../protocol/errors.ts';
import { workspacesIn } from '../tools/folders.ts';
import type { Peer } from './peer.ts';

/** A node that listens on all addresses gives the first that is not loopback. */
export function ownUrl({ nodeUrl }: Settings, listening: string): string {
  const { hostname, port } = new URL(listening);
  if (nodeUrl || !['0.0.0.0', '[::]'].includes(hostname)) return nodeUrl ?? listening;
  const addresses = Object.values(os.networkInterfaces()).flatMap((list) => list ?? []);
  const outer = addresses.find(({ internal, family }) => !internal && family === 'IPv4');
  return urlOf(outer?.address ?? '127.0.0.1', Number(port || 80));
}

/** It is opened, since a network file system may answer a mere look from its cache. */
export const seesFile = (settings: Settings, name: string): Promise<boolean> =>
  fs.readFile(path.join(workspacesIn(settings), path.basename(name))).then(
    () => true,
    () => false,
  );

/** Throws if another node has another token or another folder, or cannot call back. One that is silent may be dead. */
export async function checkWithPeers(
  self: { id: string; url: string },
  peers: Peer[],
  settings: Settings,
  log: Logger,
) {
  const [folder, name] = [workspacesIn(settings), `.node-${randomUUID()}`];
  const check = async (peer: Peer) => {
    const answer = await peer.call('check', [self.id, name], AbortSignal.timeout(settings.leaseMs)).catch((error) => {
      if (error instanceof Refusal && error.code === 'unauthorized')
        throw new Error(`The node at ${peer.url} has another MIDTURN_TOKEN. Give every node the same.`);
      log.warn({ node: peer.id, url: peer.url }, 'a node does not answer; if it lives, check its MIDTURN_NODE_URL');
    });
    if (answer?.seesFile === false)
      throw new Error(
        `The node at ${peer.url} does not see ${folder}. Set MIDTURN_WORKSPACES_DIR to a folder that all nodes share.`,
      );
    if (answer?.reachesCaller === false)
      throw new Error(
        `The node at ${peer.url} cannot reach this one at ${self.url}. Set MIDTURN_HOST or MIDTURN_NODE_URL.`,
      );
  };
  await fs.writeFile(path.join(folder, name), '');
  try {
    await Promise.all(peers.map(check));
  } finally {
    await fs.rm(path.join(folder, name), { force: true });
  }
}
