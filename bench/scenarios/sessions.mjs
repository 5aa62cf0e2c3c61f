// How cost grows with the number of stored sessions.
import { setTimeout as sleep } from 'node:timers/promises';
import { compare, median, repeat, timed } from '../measure.mjs';

const settingsOf = (n) => ({ owner: `user-${n % 100}`, title: `Work on ticket ${n}`, metadata: { ticket: n } });

/** The searches match a single session, so they have to look at all. */
const QUERIES = {
  'By last change': 'sort=updated_at',
  "One owner's, by last change": 'owner=user-7&sort=updated_at',
  'A search in titles': 'q=ticket+77777&sort=updated_at',
  'A search in metadata': 'metadata.ticket=77777',
};

async function coldStart(server) {
  await server.stop();
  const ms = await server.start();
  await sleep(500);
  return { ms, ...(await server.probe()) };
}

export default async function* ({ make }) {
  const [empty, some, many] = [make('midturn'), make('midturn'), make('midturn')];
  for (const [server, count] of [
    [empty, 0],
    [some, 10_000],
    [many, 100_000],
  ]) {
    await server.start();
    await repeat(count, (n) => server.call('/sessions', settingsOf(n)), 100);
  }
  const starts = await repeat(7, async () => [await coldStart(many), await coldStart(empty)]);
  const figures = (key) => ({
    value: median(starts.map(([full]) => full[key])),
    base: median(starts.map(([, none]) => none[key])),
  });
  yield { name: 'Start-up with 100,000 sessions', unit: 'ms', ...figures('ms'), of: 'empty', most: 1.2 };
  yield { name: 'Idle memory with 100,000 sessions', unit: 'MB', ...figures('rssMb'), of: 'empty', most: 1.2 };

  await coldStart(some);
  const [value, base] = await compare(
    150,
    ...[many, some].map((server) => () => timed(() => server.call('/sessions'))),
  );
  yield { name: 'A page of 100,000 sessions', unit: 'ms', value, base, of: 'of 10,000', most: 1.5 };

  for (const [name, query] of Object.entries(QUERIES)) {
    const [value, base] = await compare(
      30,
      ...[query, ''].map((each) => () => timed(() => many.call(`/sessions?${each}`))),
    );
    yield { name: `${name}, of 100,000 sessions`, unit: 'ms', value, base, of: 'a plain page', most: 10 };
  }
}
