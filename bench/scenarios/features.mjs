// Each feature through each interface that has it, on ten times a usual input beside the usual one. FEATURE=PDF runs one.
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { FEATURES } from '../features/features.mjs';
import { INTERFACES } from '../features/interfaces.mjs';
import { compare } from '../measure.mjs';

export default async function* ({ make }) {
  const [server, scratch] = [make('midturn'), fs.mkdtempSync(path.join(os.tmpdir(), 'midturn-bench-'))];
  await server.start();
  await server.turn(await server.session());
  const ways = await Promise.all(Object.entries(INTERFACES).map(async ([way, open]) => [way, await open(server)]));
  try {
    for (const { name, size, needs = 'say', measure } of FEATURES) {
      if (!name.includes(process.env.FEATURE ?? '')) continue;
      for (const [way, { open }] of ways) {
        if (!(needs in (await open({})))) continue;
        const at = (size) => async () => {
          const workdir = fs.mkdtempSync(`${scratch}/`);
          const session = await open({ workdir, questions: true, approval: [] });
          return measure({ session, model: server.model, workdir, size });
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
