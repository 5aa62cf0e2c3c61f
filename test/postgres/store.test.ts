import fs from 'node:fs';
import { generateDrizzleJson, generateMigration } from 'drizzle-kit/api';
import pg from 'pg';
import { describe, expect, onTestFinished, test } from 'vitest';
import * as schema from '../../src/db/postgres/schema.ts';
import { Refusal } from '../../src/protocol/errors.ts';
import { expectProblem, start } from '../support/harness.ts';
import { psql, query } from '../support/postgres.ts';
import { StoreSpy } from '../support/store.ts';
import { eventually } from './cluster.ts';

test('the migrations make the tables that the schema describes', async () => {
  const folder = new URL('../../migrations/postgres/meta/', import.meta.url);
  const latest = fs
    .readdirSync(folder)
    .filter((name) => name.endsWith('_snapshot.json'))
    .sort()
    .at(-1);
  const snapshot = JSON.parse(fs.readFileSync(new URL(latest, folder), 'utf8'));
  expect(await generateMigration(snapshot, generateDrizzleJson(schema))).toEqual([]);
});

test('any text comes back as it went in, and any id is merely not found', async () => {
  const app = await start({ plugins: ['recall'] });
  const odd = 'a\0b \x010 \x011 \x01\0 \\u0000 \' " 🙂 marmoset';
  const fields = { title: odd, instructions: odd, metadata: { [odd]: odd, memory_scope: odd, z: 1, a: 2 } };
  const session = await app.session(fields);
  app.model.script({
    text: odd,
    tools: [{ ...app.hold.returns(odd), id: `toolu_${crypto.randomUUID().repeat(100)}` }],
  });
  const turn = await session.run(odd, { client_id: odd });
  await app.restart();
  const stored = await session.get();
  expect([stored, await session.get(`/turns/${turn.id}`)]).toMatchObject([
    fields,
    { client_id: odd, reason: 'answered' },
  ]);
  expect(Object.keys(stored.metadata)).toEqual(Object.keys(fields.metadata));
  await (await app.session({ metadata: fields.metadata })).run('marmoset?');
  expect(app.model.last.last[1].text).toContain(odd);
  for (const route of ['/sessions/a%00b', ...['turns', 'steers', 'jobs'].map((what) => `${session.path}/${what}/%00`)])
    expectProblem(await app.call('GET', route), 404, 'not_found');
});

test('a commit waits for a claim that is under way, and is then refused whole', async () => {
  const spy = new StoreSpy();
  const app = await start({ wrapStore: spy.wrap });
  const session = await app.session();
  await session.run();
  const { settings, counters } = await spy.real.read.session(session.id);
  const fence = { session_id: session.id, epoch: counters.epoch };
  const rename = (title) => spy.real.commit([{ type: 'settings', row: { ...settings, title } }], fence);
  await rename('In time');

  const claimer = new pg.Client(app.databaseUrl);
  await claimer.connect();
  onTestFinished(() => claimer.end());
  await claimer.query('begin; update midturn.session_counters set epoch = epoch + 1');
  const stale = Promise.allSettled([
    rename('Stale'),
    spy.real.commit([{ type: 'delete_session', id: session.id }], fence),
  ]);
  const blocked = "select from pg_stat_activity where wait_event_type = 'Lock' and datname = current_database()";
  await eventually(() => query(app.databaseUrl, blocked)).toHaveLength(2);
  await claimer.query('commit');
  expect((await stale).map(({ reason }) => reason.code)).toEqual(['unavailable', 'unavailable']);
  expect((await session.get()).title).toBe('In time');
});

test('a steer whose commit took effect and seemed to fail is reported lost, and not sent without its words', async () => {
  let loses = true;
  const wrapStore = (real) => ({
    read: real.read,
    scrub: () => real.scrub(),
    async commit(changes, fence) {
      await real.commit(changes, fence);
      if (!loses || !changes.some(({ type }) => type === 'steer')) return;
      loses = false;
      throw new Refusal('unavailable', 'The test lost the answer.');
    },
  });
  const app = await start({ wrapStore, onRestart: 'resume' });
  const session = await app.session();
  await session.busy();
  expectProblem(await session.post('/steer', { text: 'unsure', intent: 'note' }), 503, 'unavailable');
  const { lost_steers, turn } = await session.event('turn.recovered');
  expect([lost_steers.length, turn.status, app.model.requests.length]).toEqual([1, 'paused', 1]);
});

test('a read that fails does not fail the turn that needed it', async () => {
  const spy = new StoreSpy();
  const app = await start({ wrapStore: spy.wrap, onRestart: 'resume' });
  const session = await app.session();
  await session.run();
  await app.restart();
  spy.beforeRead = (name) => {
    if (name !== 'messagesBetween') return;
    spy.beforeRead = undefined;
    throw new Refusal('unavailable', 'The test failed this read.');
  };
  expect([(await session.run()).reason, spy.beforeRead]).toEqual(['answered', undefined]);
});

describe('the migration to the current shapes', () => {
  test('counts the bytes of a history that a node of the previous release stores afterwards', async () => {
    const spy = new StoreSpy();
    const session = await (await start({ wrapStore: spy.wrap })).session();
    const { counters } = await spy.real.read.session(session.id);
    await spy.real.commit([
      { type: 'counters', row: { ...counters, history: { ...counters.history, bytes: undefined } } },
    ]);
    expect((await spy.real.read.session(session.id)).counters.history).toEqual(counters.history);
  });

  test('completes the events and the forks that were copied from 0.1.0, whatever their text', async () => {
    const app = await start();
    const session = await app.session();
    const odd = 'a\0b \\u0000 "turn":{';
    app.model.script({ text: odd, tools: [app.hold.returns(odd), { name: 'nonesuch' }] });
    await session.run(odd, { client_id: odd });
    const fork = await session.ok('POST', '/fork', {}, 201);
    const rows = async () => [
      await query(app.databaseUrl, 'select * from midturn.calls order by session_id, place'),
      (await query(app.databaseUrl, 'select data from midturn.events order by session_id, position')).map(({ data }) =>
        JSON.parse(data),
      ),
    ];
    const before = await rows();
    await app.stop();
    psql(
      app.databaseUrl,
      `delete from calls where session_id = '${fork.id}';
      update events set data = regexp_replace(data, '"(stop_details|sender_id)":null,', '', 'g') where type like 'turn.%'`,
    );
    expect(await rows()).not.toEqual(before);
    await query(
      app.databaseUrl,
      fs.readFileSync(new URL('../../migrations/postgres/0005_current_shapes.sql', import.meta.url), 'utf8'),
    );
    expect(await rows()).toEqual(before);
  });
});
