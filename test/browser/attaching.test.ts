import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import sharp from 'sharp';
import { expect, test } from 'vitest';
import { gate } from '../support/gate.ts';
import { start } from '../support/harness.ts';
import {
  box,
  button,
  holdDatabase,
  holds,
  isGone,
  newTab,
  open,
  PHONE,
  say,
  shows,
  storedWords,
  unsent,
  visit,
  watchBusy,
} from './browser.ts';

const file = (name: string, buffer = Buffer.from(name), mimeType = 'text/plain') => ({ name, mimeType, buffer });
const picture = (width: number, height: number) => sharp({ create: { width, height, channels: 3, background: 'red' } });

const attachments = (page) => page.getByRole('list', { name: 'Attachments' }).getByRole('listitem');

async function attach(page, ...files) {
  await page.locator('[type=file]').setInputFiles(files);
  await shows(attachments(page).last(), files.at(-1).name);
}

/** The names of the files in the folders under `uploads`. An empty folder gives an empty name. */
function uploadsIn({ workdir }): string[] {
  const uploads = path.join(workdir, 'uploads');
  const folders = fs.existsSync(uploads) ? fs.readdirSync(uploads) : [];
  return folders.map((folder) => fs.readdirSync(path.join(uploads, folder)).join()).sort();
}

/** Returns the function that lifts the limit. */
async function limitUploads(page, bytesPerSecond: number) {
  const network = await page.context().newCDPSession(page);
  const limit = (uploadThroughput: number) =>
    network.send('Network.emulateNetworkConditions', {
      offline: false,
      latency: 0,
      downloadThroughput: -1,
      uploadThroughput,
    });
  await network.send('Network.enable');
  await limit(bytesPerSecond);
  return () => limit(-1);
}

const imagesSent = (app) => app.model.last.last.filter(({ type }) => type === 'image');

test("a first prompt's files outlast a reload, and one that is attached during Start goes with it", async () => {
  const app = await start();
  const page = await visit(`${app.url}/#token=${app.token}`, PHONE);
  await attach(page, file('before.txt'));
  await page.getByLabel('First prompt').fill('look');
  await page.reload();
  const network = gate();
  await page.route('**/sessions', (route) => network.then(() => route.continue()));
  await button(page, 'Start').click();
  await attach(page, file('during.txt'));
  network.open();
  await shows(page.locator('.transcript .end'), 'Completed');
  await shows(page.locator('.transcript .prompt'), /before\.txt[\s\S]*during\.txt/);
  expect(uploadsIn((await app.list('/sessions'))[0])).toEqual(['before.txt', 'during.txt']);
});

test('a file that is removed, or whose message is refused, is left neither in the workdir nor in the browser', async () => {
  const { session, page, finish } = await watchBusy();
  await attach(page, file('removed.txt'), file('kept.txt'));
  await button(page, 'Remove removed.txt').click();
  const network = gate();
  await page.route('**/steer', (route) => network.then(() => route.continue()));
  await box(page).press('Enter');
  await expect.poll(() => uploadsIn(session)).toEqual(['kept.txt']);
  await finish();
  network.open();
  await shows(unsent(page), 'That turn has ended');
  await expect.poll(() => uploadsIn(session)).toEqual([]);
  await button(page, 'Reuse').click();
  await say(page, 'read it');
  expect(uploadsIn(session)).toEqual(['kept.txt']);
  await expect.poll(() => storedWords(page)).toBe('[]');
});

test('a file that has gone before it is sent is named, in a private window, which keeps no copy', async () => {
  const app = await start();
  const page = await open(app, await app.session());
  const original = path.join(app.dir, 'notes.txt');
  fs.writeFileSync(original, 'as attached');
  await page.locator('[type=file]').setInputFiles(original);
  await shows(attachments(page), 'notes.txt');
  fs.rmSync(original);
  await box(page).press('Enter');
  await shows(unsent(page), 'Not sent. This browser no longer has notes.txt');
});

test('words are stored while a file is still being copied', async () => {
  const app = await start();
  const page = await open(app, await app.session());
  const other = await holdDatabase(page, 'files');
  await page.locator('[type=file]').setInputFiles(file('slow.txt'));
  await box(page).fill('read these');
  await expect.poll(() => storedWords(page, ['words'])).toContain('read these');
  await other.release();
  await shows(attachments(page).last(), 'slow.txt');
});

test('an image that is very tall, misnamed or damaged goes as a file, and a huge photo is scaled', async () => {
  const app = await start();
  const session = await app.session();
  const page = await open(app, session);
  const noise = await sharp(randomBytes(300 * 300 * 3), { raw: { width: 300, height: 300, channels: 3 } })
    .jpeg()
    .toBuffer();
  await attach(
    page,
    file('tall.png', await picture(100, 9000).png().toBuffer(), 'image/png'),
    file('misnamed.png', noise, 'image/png'),
    file('cut.jpg', noise.subarray(0, noise.length / 2), 'image/jpeg'),
    file('photo.jpg', await picture(8064, 3000).jpeg().toBuffer(), 'image/jpeg'),
  );
  await say(page, 'look');
  await shows(page.locator('.row.end'), 'Completed');
  expect(uploadsIn(session)).toEqual(['cut.jpg', 'misnamed.png', 'tall.png']);
  expect(imagesSent(app)).toHaveLength(1);
});

test('a token that cannot upload sends a tall or misnamed image as an image that fits', async () => {
  const app = await start({ sandbox: 'off' });
  const session = await app.session();
  const { token } = await session.ok('POST', '/tokens', { scopes: ['steer'] }, 201);
  const page = await open(app, session, { token });
  const [tall, misnamed] = [await picture(100, 9000).png().toBuffer(), await picture(10, 10).jpeg().toBuffer()];
  await attach(page, file('tall.png', tall, 'image/png'), file('misnamed.png', misnamed, 'image/png'));
  await say(page, 'look');
  await shows(page.locator('.row.end'), 'Completed');
  expect(imagesSent(app)).toHaveLength(2);
});

test('an upload shows its progress in every tab, can be stopped, and is taken over when its tab closes', async () => {
  const app = await start();
  const session = await app.session();
  const other = await open(app, session);
  const page = await newTab(other, other.url());
  await box(page).waitFor();
  await limitUploads(page, 50_000);
  const speedUpOther = await limitUploads(other, 50_000);
  const large = file('large.bin', randomBytes(5_000_000));
  await attach(page, file('small.txt'), large);
  await box(page).fill('read these');
  await box(page).press('Enter');
  const percentOn = (tab) => () => tab.getByRole('progressbar').evaluate((bar) => bar.value);
  for (const tab of [page, other]) await expect.poll(percentOn(tab)).toBeGreaterThan(0);
  await button(page, 'Stop trying').click();
  await expect.poll(() => uploadsIn(session)).toEqual([]);

  await button(page, 'Reuse').click();
  await holds(page, 'read these');
  await box(page).press('Enter');
  await expect.poll(percentOn(other)).toBeGreaterThan(0);
  await page.close();
  await speedUpOther();
  await shows(other.locator('.row.end'), 'Completed');
  await isGone(unsent(other));
  const [told] = /uploads\/.*large\.bin/.exec(await other.locator('.prompt').innerText());
  expect(fs.readFileSync(path.join(session.workdir, told)).equals(large.buffer)).toBe(true);
});
