// What a long life leaves behind, in the heap and on disk.
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { repeat } from '../measure.mjs';

/** Every other turn goes to one session, which compacts again and again. The rest go to sessions of five turns. */
async function heap(server) {
  await server.start();
  const lasting = await server.session();
  const heapAfter = async (turns) => {
    await repeat(turns / 10, async () => {
      const passing = await server.session();
      await repeat(10, (i) => server.turn(i % 2 ? lasting : passing));
    });
    // Idle sessions beyond the cap leave memory at the next sweep.
    await sleep(1500);
    return (await server.probe({ collect: true })).heapMb;
  };
  const base = await heapAfter(5000);
  return {
    name: 'Heap after 20,000 turns',
    unit: 'MB',
    value: await heapAfter(15_000),
    base,
    of: 'after 5,000',
    most: 1.1,
  };
}

async function disk(server) {
  await server.start();
  const [prompt, text, deltas] = ['What should I do next?', '0123456789abcde ', 128];
  server.model.plan = { deltas, text };
  await repeat(
    200,
    async () => {
      const session = await server.session();
      await repeat(10, () => server.turn(session, { text: prompt }));
    },
    4,
  );
  await server.stop();
  const files = fs.readdirSync(server.dataDir).filter((name) => name.startsWith('midturn.db'));
  const bytes = files.reduce((sum, name) => sum + fs.statSync(path.join(server.dataDir, name)).size, 0);
  const said = 2000 * (prompt.length + deltas * text.length);
  return {
    name: 'Disk for 2,000 replies of 2 KB',
    unit: 'MB',
    value: bytes / 2 ** 20,
    base: said / 2 ** 20,
    of: 'text',
    most: 3,
  };
}

export default async function* ({ make }) {
  yield await heap(make('midturn', { MIDTURN_CONTEXT_TOKENS: '5000' }));
  yield await disk(make('midturn'));
}
