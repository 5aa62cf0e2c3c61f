import path from 'node:path';
import Sqlite from 'better-sqlite3';
import { expect, test } from 'vitest';
import { expectProblem, startProcess } from '../support/harness.ts';
import { query } from '../support/postgres.ts';
import { bash } from '../support/tools.ts';

async function execute(app, statement: string): Promise<void> {
  if (app.databaseUrl) return void (await query(app.databaseUrl, `set search_path = midturn; ${statement}`));
  new Sqlite(path.join(app.dataDir, 'midturn.db')).exec(statement).close();
}

/** Two sessions that were running a command when the server died, after which one's turn was damaged. */
async function crashAndDamage(column: string) {
  const app = await startProcess();
  const [damaged, sound] = [await app.session(), await app.session()];
  const turns = [];
  for (const session of [damaged, sound]) {
    const events = await session.events();
    app.model.script({ tools: [bash('sleep 600')] });
    turns.push(await session.start());
    await events.next('tool.started');
  }
  await app.kill();
  await execute(app, `update turns set ${column} = 'canary {' where session_id = '${damaged.id}'`);
  await app.restart();
  return { app, damaged, sound, turns };
}

test.each(['usage', 'input'])(
  "a session whose turn's %s is damaged is set apart, and can be deleted",
  async (column) => {
    const { app, damaged, sound, turns } = await crashAndDamage(column);
    expect(await sound.wait(turns[1])).toMatchObject({ reason: 'server_restart' });
    expect(await sound.run()).toMatchObject({ status: 'completed' });

    const refusal = expectProblem(
      await app.call('POST', `/sessions/${damaged.id}/turns`, { text: 'hi' }),
      500,
      'internal_error',
    );
    expect(refusal.detail).toContain('could not be loaded');
    expect(await damaged.list('/messages')).toHaveLength(2);
    expect(await app.gauge('unrecoverable_sessions')).toBe(1);
    await app.logged(new RegExp(`${damaged.id}.*a session could not be recovered`));
    expect(app.log.match(/could not be recovered/g)).toHaveLength(1);
    expect(app.log).not.toContain('canary');

    await app.ok('DELETE', `/sessions/${damaged.id}`, undefined, 204);
    expect(await app.gauge('unrecoverable_sessions')).toBe(0);
  },
);

test('a session that has been repaired is recovered by its next command', async () => {
  const { app, damaged, sound } = await crashAndDamage('usage');
  const usage = JSON.stringify((await sound.get()).usage);
  await execute(app, `update turns set usage = '${usage}' where session_id = '${damaged.id}'`);
  expect(await damaged.run()).toMatchObject({ status: 'completed' });
  expect(await app.gauge('unrecoverable_sessions')).toBe(0);
});

test('a damaged turn that was waiting for an approval does not stop the start either', async () => {
  const app = await startProcess({ MIDTURN_ON_RESTART: 'resume' });
  const session = await app.session({ approval: ['bash'] });
  app.model.script({ tools: [bash('true')] });
  expect(await session.run()).toMatchObject({ status: 'waiting' });
  await app.kill();
  await execute(app, "update turns set input = '{'");
  await app.restart();
  await app.logged(/a session could not be recovered/);
  expect(await (await app.session()).run()).toMatchObject({ status: 'completed' });
});
