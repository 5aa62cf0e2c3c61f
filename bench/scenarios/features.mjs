// Each feature through each interface that has it, on ten times a usual input beside the usual one. FEATURE=PDF runs one.
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { FEATURES } from '../features/features.mjs';
import { script } from '../features/inputs.mjs';
import { INTERFACES } from '../features/interfaces.mjs';
import { OUTSIDE, Peer } from '../features/outside.mjs';
import { compare } from '../measure.mjs';
import { send } from '../neighbour/client.mjs';

async function* rowsOf(features, server, peer) {
  const scratch = fs.mkdtempSync(path.join(os.tmpdir(), 'midturn-bench-'));
  await server.start();
  // A server's first request to the model is about the model itself, and would use up a scripted reply.
  script(server.model);
  await server.turn(await server.session());
  const ways = await Promise.all(Object.entries(INTERFACES).map(async ([way, open]) => [way, await open(server)]));
  try {
    for (const { name, size, needs = 'say', measure } of features) {
      for (const [way, { open }] of ways) {
        if (!(needs in (await open({})))) continue;
        const at = (size) => async () => {
          // Only a workdir that the server made is copied for a fork.
          const own = needs === 'fork' ? {} : { workdir: fs.mkdtempSync(`${scratch}/`) };
          const session = await open({ ...own, questions: true, approval: [] });
          const { workdir } = await server.call(`/sessions/${session.id}`);
          const ms = await measure({ session, server, model: server.model, peer, workdir, size });
          await send('DELETE', `${server.url}/sessions/${session.id}`, server.headers);
          return ms;
        };
        const [value, base] = await compare(12, at(10 * size), at(size));
        yield { name: `${name.replace('#', 10 * size)}, by ${way}`, unit: 'ms', value, base, of: size, most: 12 };
      }
    }
  } finally {
    for (const [, { close }] of ways) close?.();
    await server.remove();
    fs.rmSync(scratch, { recursive: true });
  }
}

export default async function* ({ make }) {
  const isChosen = ({ name }) => name.includes(process.env.FEATURE ?? '');
  const peer = await new Peer().start();
  try {
    yield* rowsOf(FEATURES.filter(isChosen), make('midturn'));
    for (const feature of OUTSIDE.filter(isChosen))
      yield* rowsOf([feature], make('midturn', feature.settings(peer)), peer);
  } finally {
    peer.close();
  }
}
