// Stored data opens in every later release. Each fixture is a database that a release really wrote (.sql), and what
// that release answered about it (.json). If this fails, mend the migration, and never the fixture.
import fs from 'node:fs';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { resumed } from '../agent/events/story.ts';
import { prepare } from '../support/harness.ts';
import { markersOf, textOf } from '../support/prompt.ts';
import { IMAGE } from '../support/tools.ts';
import { withDatabase } from './connect.ts';

const fixture = (name: string) => fs.readFileSync(new URL(`fixtures/${name}`, import.meta.url), 'utf8');

describe.for(['0.1.0'])('a database of release %s', (release) => {
  const then = JSON.parse(fixture(`${release}.json`));

  async function open(options = {}) {
    // Its token and its idempotency key last a day.
    vi.setSystemTime(then.time);
    onTestFinished(() => void vi.useRealTimers());
    const app = await prepare();
    fs.mkdirSync(app.dataDir);
    // A dump writes its full-text table straight into the schema.
    withDatabase(app, (sqlite) => sqlite.unsafeMode().exec(fixture(`${release}.sql`)));
    await app.listen(options);
    const [session, crashed] = [app.wrap(then.session), app.wrap({ id: then.crashed })];
    await crashed.idle();
    return { app, session, crashed };
  }

  test('gives the answers that it gave then', async () => {
    const { session } = await open();
    expect((await session.call('GET', '', undefined, { token: then.token })).body).toMatchObject(then.session);
    for (const list of ['messages', 'turns', 'steers'])
      expect(await session.list(`/${list}`)).toMatchObject(then[list]);
    expect(await resumed(session, '0', then.session.last_event_id)).toMatchObject(then.events);
    const first = { content: [{ type: 'text', text: 'Where is staging?' }, IMAGE] };
    const repeat = await session.post('/turns', first, { headers: { 'idempotency-key': 'first' } });
    expect(repeat.body).toMatchObject(then.turns[0]);
  });

  test('goes on from its summary, with its persisted steer', async () => {
    const { app, session } = await open();
    expect(await session.run()).toMatchObject({ status: 'completed' });
    expect(app.model.last.raw).toContain('Staging is in Lisbon.');
    expect(markersOf(app.model.last)).toMatchObject([{ text: expect.stringContaining('Never touch production') }]);
  });

  test('has its open work recovered, and its passages recalled', async () => {
    const { app, crashed } = await open({ plugins: ['recall'] });
    expect((await crashed.idle()).map(({ reason }) => reason)).toEqual(['server_restart', 'answered', 'answered']);
    expect(app.model.last.raw).toMatch(/finished.*outcome unknown.*A pending steer.*A queued turn/);
    expect(app.hold.runs).toEqual([]);
    await crashed.run('Where is staging?');
    expect(textOf(app.model.last.last)).toContain('Checking staging 😀');
  });
});
