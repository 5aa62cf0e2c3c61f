// What a node makes sure of before it takes work.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs/promises';
import os from 'node:os';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Settings, urlOf } from '../config.ts';
import { Refusal } from '../protocol/errors.ts';
import { workspacesIn } from '../workspace/layout.ts';
import type { Peer } from './peer.ts';

/** A node that does not answer is watched for at most this long, to see whether it still renews its lease. */
const MAX_SILENCE_MS = 6000;

/** A node that listens on all addresses advertises the first that is not loopback. */
export function ownUrl({ nodeUrl }: Settings, listening: string): string {
  const { hostname, port } = new URL(listening);
  if (nodeUrl || !['0.0.0.0', '[::]'].includes(hostname)) return nodeUrl ?? listening;
  const addresses = Object.values(os.networkInterfaces()).flatMap((list) => list ?? []);
  const outer = addresses.find(({ internal, family }) => !internal && family === 'IPv4');
  return urlOf(outer?.address ?? '127.0.0.1', Number(port || 80));
}

/** The file is opened, since a network file system may answer a mere look from its cache. */
export const seesFile = (settings: Settings, name: string): Promise<boolean> =>
  fs.readFile(path.join(workspacesIn(settings), path.basename(name))).then(
    () => true,
    () => false,
  );

/** Throws if another node has another token or another folder, or the two cannot call each other. A dead one is passed over. */
export async function checkWithPeers(self: { id: string; url: string }, peers: Peer[], settings: Settings) {
  const [folder, name] = [workspacesIn(settings), `.node-${randomUUID()}`];
  const ask = (peer: Peer) =>
    peer.rpc('check', [self.id, name], AbortSignal.timeout(settings.leaseMs)).catch((error) => {
      if (error instanceof Refusal && error.code === 'unauthorized')
        throw new Error(`The node at ${peer.row.url} has another MIDTURN_TOKEN. Give every node the same.`);
    });
  const check = async (peer: Peer) => {
    const { url, expires_at } = peer.row;
    let answer = await ask(peer);
    if (!answer) {
      await sleep(Math.min(settings.leaseMs * 0.6, MAX_SILENCE_MS));
      const isAlive = peer.row.takes_work && peer.row.expires_at > expires_at;
      answer = isAlive ? await ask(peer) : undefined;
      if (isAlive && !answer && peer.row.takes_work)
        throw new Error(`A node is running, and does not answer at ${url}. Set its MIDTURN_HOST or MIDTURN_NODE_URL.`);
    }
    if (answer?.seesFile === false)
      throw new Error(
        `The node at ${url} does not see ${folder}. Set MIDTURN_WORKSPACES_DIR to a folder that all nodes share.`,
      );
    if (answer?.reachesCaller === false)
      throw new Error(`The node at ${url} cannot reach this one at ${self.url}. Set MIDTURN_HOST or MIDTURN_NODE_URL.`);
  };
  await fs.writeFile(path.join(folder, name), '');
  try {
    await Promise.all(peers.map(check));
  } finally {
    await fs.rm(path.join(folder, name), { force: true });
  }
}
