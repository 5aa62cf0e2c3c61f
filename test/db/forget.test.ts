// Whether rebalancing leaves a copy of a row in a page depends on its neighbours, so this takes thousands of steers.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { start } from '../support/harness.ts';
import { seeded } from '../support/random.ts';
import { StoreSpy } from '../support/store.ts';

const [STEERS, AT_ONCE] = [6000, 50];

test("the words of forgotten steers are in none of SQLite's files, and those of the others are whole", async () => {
  const store = new StoreSpy();
  const app = await start({ wrapStore: store.wrap, synchronous: 'normal' });
  await (await app.session()).steer('a row to copy', { persist: true });
  const [model] = store.rows('steer');
  const random = seeded(1);
  const rows = Array.from({ length: STEERS }, (_, n) => {
    const text = `secret-${n}. `.repeat(1 + random(random(10) === 0 ? 1500 : 60));
    return { ...model, id: `steer_${n}`, position: n + 2, content: [{ type: 'text', text }] };
  });
  const inBatches = async (changes) => {
    while (changes.length > 0) await store.real.commit(changes.splice(0, AT_ONCE));
  };
  const shuffled = () =>
    rows
      .map((row) => [random(STEERS), row])
      .sort(([a], [b]) => a - b)
      .map(([, row]) => row);
  // A row grows as its steer settles, and shrinks when it is forgotten. Either moves its neighbours.
  await inBatches(rows.map((row) => ({ type: 'steer', row })));
  await inBatches(shuffled().map((row) => ({ type: 'steer', row: { ...row, client_id: 'x'.repeat(random(256)) } })));
  const forgotten = new Set(shuffled().slice(0, STEERS * 0.8));
  await inBatches([...forgotten].map(({ id }) => ({ type: 'forget_steer', id })));
  await store.real.scrub();

  const files = fs.readdirSync(app.dataDir).filter((name) => name.startsWith('midturn.db'));
  const bytes = files.map((name) => fs.readFileSync(`${app.dataDir}/${name}`, 'latin1')).join();
  const found = new Set(bytes.match(/secret-\d+\./g));
  const kept = rows.filter((row) => !forgotten.has(row));
  const expected = new Set(kept.map(({ id }) => `secret-${id.slice('steer_'.length)}.`));
  expect([...found].filter((word) => !expected.has(word))).toEqual([]);
  for (const { session_id, id, content } of kept)
    expect((await store.real.read.steer(session_id, id)).content).toEqual(content);
});
