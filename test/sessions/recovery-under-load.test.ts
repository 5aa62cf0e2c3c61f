// `npm run test:long` kills more often, and `npm run test:kill` 1,000 times. KILL_SEED=7 kills at other moments.
import { expect, test } from 'vitest';
import { storedText, withDatabase } from '../db/connect.ts';
import { gate } from '../support/gate.ts';
import { prepare } from '../support/harness.ts';
import { query } from '../support/postgres.ts';
import { seeded } from '../support/random.ts';
import { Receiver } from '../support/receiver.ts';
import { canary } from '../support/tools.ts';
import { audit, auditRewinds, createClients, writePlugin } from './load.ts';

const ROUNDS = Number(process.env.KILL_ROUNDS ?? 2);
const SEED = Number(process.env.KILL_SEED ?? 2026);

/** The audit reads all that has happened, so a long run is split over many data folders. */
const ROUNDS_PER_FOLDER = 20;

async function killRepeatedly(rounds: number, random) {
  const [app, receiver, context] = [await prepare(), await Receiver.start(), canary('plugin')];
  await app.spawn({
    MIDTURN_PLUGINS: writePlugin(app.dir, context),
    MIDTURN_WEBHOOK_URL: receiver.url,
    MIDTURN_WEBHOOK_SECRET: `whsec_${btoa('a secret for the receiver')}`,
  });
  const clients = await createClients(app);
  for (const client of clients) client.rewinds = [];

  for (let round = 0; round < rounds; round++) {
    const moment = gate();
    let ticks = (round === 0 ? 60 : 1) + random(200);
    const streams = await Promise.all(clients.map(({ session, lastId }) => session.events(`?after=${lastId}`)));
    const working = clients.map((client, i) =>
      client.work(streams[i], seeded(1 + random(1e6)), () => --ticks === 0 && moment.open()),
    );
    await Promise.race([moment, ...working]);
    await Promise.all([app.kill(), ...working]);
    expect(await app.exited, 'the exit code of a server that only the signal ended').toBe(null);
    await app.restart();
  }

  const audits = await Promise.all(clients.map((client) => audit(client)));
  const restored = await Promise.all(clients.map(auditRewinds));
  if (rounds >= 10) expect(restored.flat()).not.toEqual([]);

  // An attempt that a kill cut off would otherwise wait for its back-off.
  if (app.databaseUrl) await query(app.databaseUrl, 'update midturn.webhooks set due_at = created_at');
  else withDatabase(app, (sqlite) => sqlite.exec('update webhooks set due_at = created_at'));
  for (const { id } of audits.flatMap(({ turns }) => turns))
    await receiver.post(({ body }) => body.startsWith('{"type":"turn.ended"') && JSON.parse(body).data.turn.id === id);

  const disk = storedText(app) + app.log + receiver.posts.map(({ body }) => body).join();
  expect([context, ...audits.flatMap(({ secrets }) => secrets)].filter((words) => disk.includes(words))).toEqual([]);
  expect(app.log).not.toMatch(/"level":[56]0/);
  expect(audits.flatMap(({ cutOff }) => cutOff).length).toBeGreaterThanOrEqual(rounds);
  expect(audits.flatMap(({ ran }) => ran)).not.toEqual([]);
  expect(audits.flatMap(({ children }) => children)).not.toEqual([]);
  await app.stop();
}

const folders = Array.from({ length: Math.ceil(ROUNDS / ROUNDS_PER_FOLDER) }, (_, i) => i);

test.for(folders)(
  'kill -9 under load loses nothing that was acknowledged, and runs no command twice (%i)',
  { timeout: 30_000 * ROUNDS_PER_FOLDER },
  (i) => killRepeatedly(Math.min(ROUNDS - i * ROUNDS_PER_FOLDER, ROUNDS_PER_FOLDER), seeded(SEED + i)),
);
