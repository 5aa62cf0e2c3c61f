import { expect, test } from 'vitest';
import { steerOnce } from '../../../src/client/terminal/steer.ts';
import { gate } from '../../support/gate.ts';
import { start } from '../../support/harness.ts';
import { markersOf } from '../../support/prompt.ts';
import { LONG_WAIT } from '../../support/session.ts';

async function setUp() {
  const app = await start();
  const session = await app.session({ steer_max_wait_ms: LONG_WAIT });
  const printed = { stdout: '', stderr: '' };
  const accepted = gate();
  const pipe = (name) => ({
    write(text) {
      printed[name] += text;
      accepted.open();
    },
  });
  const options = { url: app.url, token: app.token, sessionId: session.id, text: 'use pnpm' };
  const steer = (more = {}) => steerOnce({ ...options, ...more }, { stdout: pipe('stdout'), stderr: pipe('stderr') });
  return { app, session, printed, accepted, steer };
}

test('it prints the receipt at once and again on delivery, and exits with 0', async () => {
  const { app, session, printed, accepted, steer } = await setUp();
  const { finish } = await session.busy();
  const code = steer({ intent: 'constraint', persist: true });
  await accepted;
  await finish();
  expect(await code).toBe(0);
  const [{ id, persist }] = await session.list('/steers');
  expect(printed).toEqual({ stdout: `${id} pending\n${id} delivered at step 2\n`, stderr: '' });
  expect([persist, markersOf(app.model.last)]).toEqual([true, [{ intent: 'constraint', text: 'use pnpm' }]]);
});

test('with no turn active it names the turn that the steer became', async () => {
  const { session, printed, steer } = await setUp();
  expect(await steer()).toBe(0);
  expect(printed.stdout).toContain(`promoted to ${(await session.list('/turns'))[0].id}`);
});

test('a dropped steer exits with 1 and says why', async () => {
  const { session, printed, accepted, steer } = await setUp();
  await session.busy();
  const code = steer();
  await accepted;
  await session.interrupt();
  expect(await code).toBe(1);
  expect(printed.stdout).toContain('dropped (the turn was interrupted)');
});

test('a refusal, or a server that is down, exits with 1 and is named on stderr', async () => {
  const { app, printed, steer } = await setUp();
  expect(await steer({ sessionId: 'ses_nope' })).toBe(1);
  await app.stop();
  expect(await steer()).toBe(1);
  expect(printed).toEqual({ stdout: '', stderr: expect.stringMatching(/ses_nope.*\nCannot reach Midturn at http/) });
});
