// Nodes of an earlier commit are replaced one at a time under load. UPGRADE_FROM names another commit.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { Event } from '../../src/protocol/events.ts';
import { resumed, story } from '../sessions/events/story.ts';
import { audit, createClients, writePlugin } from '../sessions/load.ts';
import { seeded } from '../support/random.ts';
import { canary } from '../support/tools.ts';
import { Cluster, eventually } from './cluster.ts';
import { balance, underLoad } from './traffic.ts';

const FROM = process.env.UPGRADE_FROM ?? 'b1fe3da';
const SEED = Number(process.env.KILL_SEED ?? 2026);
const ROOT = path.join(import.meta.dirname, '../..');

/** Bundles a commit's command with today's packages, and gives its path. Those that have since been dropped are installed. */
function build(commit: string, folder: string): string {
  const [dropped, source] = [`${folder}/dropped`, `${folder}/dropped/source`];
  fs.mkdirSync(source, { recursive: true });
  execFileSync('git', ['archive', '--output', `${source}/source.tar`, commit], { cwd: ROOT });
  execFileSync('tar', ['-xf', 'source.tar'], { cwd: source });
  fs.symlinkSync(`${ROOT}/node_modules`, `${folder}/node_modules`);
  const needed = Object.entries(JSON.parse(fs.readFileSync(`${source}/package.json`, 'utf8')).dependencies);
  const dependencies = Object.fromEntries(needed.filter(([name]) => !fs.existsSync(`${ROOT}/node_modules/${name}`)));
  fs.writeFileSync(`${dropped}/package.json`, JSON.stringify({ dependencies }));
  execFileSync('npm', ['install', '--legacy-peer-deps', '--ignore-scripts', '--no-audit'], { cwd: dropped });
  execFileSync(`${ROOT}/node_modules/.bin/vite`, ['build', '-c', 'vite.cli.config.ts', '-l', 'warn'], { cwd: source });
  return `${source}/dist/cli.js`;
}

/** An old node's events lack the newer fields. A replay must have those, and all that the client was told. */
async function auditAcrossReleases(client) {
  // A replay joins deltas, so it may not have the id of one.
  while (client.lastId.includes('.')) client.events.pop();
  const replay = await resumed(client.session, '0', client.lastId);
  const told = replay.slice(0, replay.findIndex(({ $id }) => $id === client.lastId) + 1);
  expect(story(told)).toMatchObject(story(client.events));
  expect(replay.flatMap((event) => Event.safeParse(event).error?.issues ?? [])).toEqual([]);
  client.events.splice(0, Number.POSITIVE_INFINITY, ...told);
  return audit(client, []);
}

test(`an upgrade from ${FROM} cuts no turn and drops no steer`, async () => {
  const [cluster, context] = [await Cluster.create({ MIDTURN_LEASE_MS: '60000' }), canary('plugin')];
  cluster.variables.MIDTURN_PLUGINS = writePlugin(cluster.dir, context);
  const cli = build(FROM, `${cluster.dir}/old`);
  const old = await Promise.all([1, 2].map(() => cluster.node({}, cli)));
  const nodes = [...old];
  const balancer = balance(cluster, nodes, seeded(SEED));
  const addNode = async () => nodes.push(await cluster.node());

  const [early, late] = [await createClients(balancer), []];
  await underLoad(early, SEED + 1, async (advance) => {
    await advance(40);
    await addNode();
    // These sessions have the new release's defaults, and any node may run them.
    late.push(...(await createClients(balance(cluster, nodes.slice(-1), seeded(SEED)))));
    for (const client of late) Object.assign(client, { app: balancer, session: balancer.wrap(client.session) });
    await underLoad(late, SEED + 100, async () => {
      for (const node of old) {
        await advance(60);
        if (node !== old[0]) await addNode();
        expect(await node.stop()).toBe(0);
        nodes.splice(nodes.indexOf(node), 1);
      }
      await advance(40);
    });
  });

  const audits = await Promise.all([...early, ...late].map(auditAcrossReleases));
  const all = (what: string) => audits.flatMap((found) => found[what]);
  const dropped = all('steers').filter(({ status }) => status === 'dropped');
  // An old node that is slow to leave refuses its last requests, which the balancer has sent again.
  const refused = balancer.refused.filter(({ node }) => !old.some(({ id }) => id === node));
  expect([all('cutOff'), refused, dropped]).toEqual([[], [], []]);
  expect(new Set(all('turns').map(({ reason }) => reason))).toEqual(new Set(['answered']));
  expect(cluster.written(context, ...all('secrets'))).toEqual([]);
  for (const { log } of cluster.nodes) {
    expect(log).toContain('turn ended');
    expect(log.match(/.*"level":[56]0.*/g)).toBeNull();
  }
  await eventually(async () => (await balancer.list('/sessions')).filter(({ node }) => node)).toEqual([]);
  console.log(`${all('turns').length} turns, ${all('steers').length} steers and ${all('ran').length} commands`);
});
