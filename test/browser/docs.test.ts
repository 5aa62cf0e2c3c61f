import { exec } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { start } from '../support/harness.ts';
import { overflows, PHONE, visit } from './browser.ts';

test('the API page shows every operation, event type and schema, and each of its links leads somewhere', async () => {
  const app = await start();
  const { paths, components } = await app.ok('GET', '/openapi.json');
  const page = await visit(`${app.url}/docs`, PHONE);
  await page.getByRole('heading', { name: 'Schemas' }).waitFor();

  const routes = Object.entries(paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => `${method.toUpperCase()} ${path}`),
  );
  expect((await page.locator('.route').allInnerTexts()).sort()).toEqual(routes.sort());
  expect(await page.locator('.event h3').allInnerTexts()).toContain('steer.delivered');
  expect(await page.locator('.event').count()).toBe(components.schemas.Event.oneOf.length);
  expect(await page.locator('[id^="schema-"]').count()).toBe(Object.keys(components.schemas).length);
  const broken = await page
    .locator('a[href^="#"]')
    .evaluateAll((links) => links.map((a) => a.hash.slice(1)).filter((id) => !document.getElementById(id)));
  expect(broken).toEqual([]);
  expect(await overflows(page)).toBe(false);
});

test('no example of a request with a body is malformed, and the one that steers does steer', async () => {
  const app = await start({ sandbox: 'off' });
  const session = await app.session();
  const { turn } = await session.busy();
  const steer = await session.steer('first');
  const page = await visit(`${app.url}/docs`);
  await page.getByRole('heading', { name: 'Schemas' }).waitFor();
  const ids = { SESSION_ID: session.id, TURN_ID: turn.id, STEER_ID: steer.id, CALL_ID: 'toolu_1_1' };
  const env = { PATH: process.env.PATH, TOKEN: app.token, ...ids };
  const run = async (command: string) => JSON.parse((await promisify(exec)(command, { env })).stdout);

  const steering = await page.locator('[id$="-steer"] pre').innerText();
  expect(await run(steering)).toMatchObject({ status: 'pending', turn_id: turn.id });
  const commands = await page.locator('article pre', { hasText: " -d '" }).allInnerTexts();
  expect(commands.length).toBeGreaterThan(10);
  for (const command of commands) expect([400, 401], command).not.toContain((await run(command)).status);
});
