import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { start } from '../support/harness.ts';
import { runCall, startJob } from '../support/network.ts';
import { hasBubblewrap } from '../tools/fixtures/host.ts';
import { button, open, visit } from './browser.ts';

const MODULES = fileURLToPath(new URL('../../node_modules', import.meta.url));

test.skipIf(!hasBubblewrap)('a Vite app shows through a preview, and follows what the agent changes', async () => {
  const app = await start({ sandboxPaths: [MODULES] });
  const session = await app.session();
  session.write('index.html', '<h1></h1><script type="module" src="/main.js"></script>');
  session.write('main.js', "document.querySelector('h1').textContent = 'First';");
  await startJob(app, session, `node ${MODULES}/vite/bin/vite.js | grep --line-buffered Local`);
  const { url } = await session.ok('POST', '/previews', { port: 5173 }, 201);
  const page = await visit(url);
  await page.getByRole('heading', { name: 'First' }).waitFor();
  await expect
    .poll(async () => (await page.consoleMessages()).map((line) => line.text()).join())
    .toContain('[vite] connected');

  await runCall(app, session, 'sed -i s/First/Second/ main.js');
  await page.getByRole('heading', { name: 'Second' }).waitFor();
  expect(await page.evaluate(async () => (await fetch('/health')).text())).toContain('<h1>');
});

test.skipIf(!hasBubblewrap)("a dev server's call offers a preview, which Files lists and ends", async () => {
  const app = await start({ sandboxPaths: [MODULES] });
  const session = await app.session();
  session.write('index.html', '<h1>Served</h1>');
  await startJob(app, session, `node ${MODULES}/vite/bin/vite.js | grep --line-buffered Local`);
  const page = await open(app, session);
  await button(page, 'Preview port 5173').click();
  const link = page.getByRole('link', { name: 'Open the preview of port 5173' });
  await (await visit(await link.getAttribute('href'))).getByRole('heading', { name: 'Served' }).waitFor();

  await button(page, 'Files').click();
  await page.getByLabel("A dev server's port").fill('3000');
  await page.keyboard.press('Enter');
  await expect.poll(() => button(page, 'End').count()).toBe(2);
  await button(page.getByRole('dialog').locator('li', { hasText: 'port 5173' }), 'End').click();
  await page.getByText('Preview port 5173').waitFor();
  await expect.poll(() => session.list('/previews')).toMatchObject([{ port: 3000 }]);
});
