// How cost grows with the number of stored sessions.
import { setTimeout as sleep } from 'node:timers/promises';
import { compare, median, repeat, timed } from '../measure.mjs';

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
    await repeat(count, server.session, 100);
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
}
