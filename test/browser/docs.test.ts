import { exec } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { start, startProcess } from '../support/harness.ts';
import { hasBubblewrap } from '../tools/fixtures/host.ts';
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

test('the commands work as they are pasted in a checkout, with nothing set up but what the page says', async ({
  skip,
}) => {
  skip(!hasBubblewrap, 'The examples of previews need the sandbox');
  const app = await startProcess({ MIDTURN_TOKEN: undefined });
  const page = await visit(`${app.url}/docs`);
  await page.getByRole('heading', { name: 'Schemas' }).waitFor();
  const cwd = fileURLToPath(new URL('../..', import.meta.url));
  const env = { PATH: process.env.PATH, HOME: app.dir };
  const run = async (command: string) => (await promisify(exec)(command, { cwd, env })).stdout;

  const setUp = await page.locator('main > .code pre').innerText();
  const variables = await run(`${setUp}\necho "TOKEN=$TOKEN SESSION_ID=$SESSION_ID"`);
  app.token = /TOKEN=(\S+)/.exec(variables)[1];
  const session = app.wrap((await app.list('/sessions'))[0]);
  await session.ok('POST', '/rewinds', { turn_id: (await session.run()).id }, 201);
  await session.busy();
  await session.settled(await session.steer('meanwhile'));
  await session.ok('PUT', '/files/hello.txt', 'Hello', 201);

  const examples = await page.locator('article pre', { hasText: 'curl ', hasNotText: 'curl -N' }).allInnerTexts();
  expect(examples.length).toBeGreaterThan(30);
  // The session goes last, and each other thing after all that is done to it.
  const orderOf = (example: string) =>
    Number(example.includes('DELETE')) + Number(/DELETE \S+SESSION_ID"/.test(example));
  for (const example of examples.sort((a, b) => orderOf(a) - orderOf(b))) {
    const status = (await run(`${variables}${example} -s -w '%{http_code}'`)).slice(-3);
    // A 409 is about the session's state, such as an approval for a call that does not wait for one.
    expect(status, example).toMatch(/^(2..|409)$/);
  }
});
