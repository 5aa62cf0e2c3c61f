import { expect, test } from 'vitest';
import { start } from '../support/harness.ts';
import { bash } from '../support/tools.ts';
import { box, button, isGone, open, overPlainHttp, setHidden, shows, visit } from './browser.ts';

const hasTitle = (page, title: string) => expect.poll(() => page.title()).toBe(title);

/** Headless Chromium has no prompt to answer and no desktop to show a notification on. */
function recordNotifications() {
  globalThis.notified = [];
  globalThis.Notification = class {
    static permission = 'default';
    static requestPermission = async () => (Notification.permission = 'granted');
    constructor(title, { body }) {
      globalThis.notified.push(`${title}: ${body}`);
    }
    close() {}
  };
}

test('a hidden tab says in its title, and once allowed in a notification, that it needs a person or has ended', async () => {
  const app = await start();
  const session = await app.session({ title: 'Release', approval: ['bash'] });
  const page = await open(app, session);
  await page.addInitScript(recordNotifications);
  await page.reload();
  await button(page, 'Notify me').click();
  await isGone(button(page, 'Notify me'));
  await session.run();
  await shows(page.locator('.row.end'), 'Completed');
  await expect.poll(() => page.locator('.session-header .status').innerText()).toBe('Idle');

  await setHidden(page, true);
  await expect.poll(() => app.gauge('open_streams')).toBe(0);
  app.model.script({ tools: [bash('true')] });
  await session.run();
  await hasTitle(page, 'Needs you · Release');
  await session.ok('POST', '/interrupt', {});
  await hasTitle(page, 'Ended · Release');
  await expect.poll(() => page.evaluate(() => globalThis.notified)).toEqual(['Needs you: Release', 'Ended: Release']);
  await setHidden(page, false);
  await hasTitle(page, 'Release');
});

test('over plain HTTP, the title tells of a turn that began and ended unseen, and no notification is offered', async () => {
  const app = await start();
  const session = await app.session({ title: 'Release' });
  const page = await visit(`${overPlainHttp(app.url)}/#session=${session.id}&token=${app.token}`);
  await box(page).waitFor();
  expect(await button(page, 'Notify me').count()).toBe(0);
  await setHidden(page, true);
  await session.run();
  await hasTitle(page, 'Ended · Release');
});
