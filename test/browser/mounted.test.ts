import { expect, test } from 'vitest';
import { startMounted } from '../support/mount.ts';
import { markersOf } from '../support/prompt.ts';
import { button, say, shows, steers, visit } from './browser.ts';

test.for(['/', ''])('under a prefix that ends in %j, the dashboard steers a turn and hands it off', async (slash) => {
  const { app } = await startMounted('a socket', { sandbox: 'off', maxJobs: 0 });
  const session = await app.session({ title: 'Mounted' });
  const { finish } = await session.busy();
  const desk = await visit(`${app.url}${slash}?from=shop#session=${session.id}&token=${app.token}`);
  await desk.getByRole('region', { name: 'Transcript' }).waitFor();
  expect(desk.url()).toBe(`${app.url}/?from=shop#session=${session.id}`);

  await button(desk, 'Hand off').click();
  await button(desk, 'Make link').click();
  const link = await desk.locator('.ticket pre').innerText();
  expect(link).toMatch(`${app.url}/#session=${session.id}&token=`);
  await say(await visit(link), 'from the train');
  await shows(steers(desk), 'from the train');
  await finish();
  expect(markersOf(app.model.last)).toEqual([{ intent: 'instruction', text: 'from the train' }]);
});

test.for(['/docs', '/docs/'])("%s has the prefix in its examples, and so do the document's paths", async (route) => {
  const { app } = await startMounted('a socket');
  const page = await visit(app.url + route);
  await shows(page.locator('[id$="-steer"] pre'), `"${app.url}/sessions/$SESSION_ID/steer"`);
  const { servers } = await app.ok('GET', '/openapi.json');
  expect(new URL(servers[0].url, `${app.url}/openapi.json`).href).toBe(`${app.url}/`);
});
