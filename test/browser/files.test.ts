import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import sharp from 'sharp';
import { expect, test } from 'vitest';
import { start } from '../support/harness.ts';
import { textOf } from '../support/prompt.ts';
import { PNG } from '../support/tools.ts';
import { box, button, diffLines, isGone, open, overflows, PHONE, say, shows, visit } from './browser.ts';

const PIXEL = { name: 'pixel.png', mimeType: 'image/png', buffer: Buffer.from(PNG, 'base64') };
const NOTES = { name: 'my notes #1.txt', mimeType: 'text/plain', buffer: Buffer.from('remember') };

const attachments = (page) => page.getByRole('list', { name: 'Attachments' }).getByRole('listitem');
const hasAttached = (page, ...names: string[]) => expect.poll(() => attachments(page).allInnerTexts()).toEqual(names);

async function choose(page, ...files) {
  const [chooser] = await Promise.all([page.waitForEvent('filechooser'), button(page, 'Attach').press('Enter')]);
  await chooser.setFiles(files);
}

const bring = (page, how: 'paste' | 'drop', name: string) =>
  box(page).evaluate(
    (target, [type, fileName]) => {
      const data = new DataTransfer();
      data.items.add(new File([type], fileName));
      const init = { bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data };
      target.dispatchEvent(type === 'paste' ? new ClipboardEvent(type, init) : new DragEvent(type, init));
    },
    [how, name],
  );

/** What is in each file whose path the model was last told. */
const filesToldOf = (app, { workdir }) =>
  app.model.last.last.flatMap((block) => {
    const [told] = /uploads\/.*/.exec(textOf([block])) ?? [];
    return told ? [fs.readFileSync(path.join(workdir, told), 'utf8')] : [];
  });

test('images and files attach by button, paste or drop, outlast a reload, and reach the model', async () => {
  const app = await start();
  const session = await app.session();
  const page = await open(app, session);
  await choose(page, PIXEL, NOTES);
  await hasAttached(page, PIXEL.name, NOTES.name);
  await bring(page, 'paste', 'same.txt');
  await bring(page, 'drop', 'same.txt');
  await hasAttached(page, PIXEL.name, NOTES.name, 'same.txt', 'same.txt');
  await page.reload();
  await button(page, `Remove ${NOTES.name}`).click();
  await say(page, 'look');
  await shows(page.locator('.row.end'), 'Completed');
  expect(app.model.last.last).toContainEqual(
    expect.objectContaining({ source: expect.objectContaining({ data: PNG }) }),
  );
  expect(filesToldOf(app, session)).toEqual(['paste', 'drop']);
  await isGone(attachments(page));
});

test('a first prompt takes attachments, and a large photo is scaled down', async () => {
  const app = await start();
  const noise = sharp(randomBytes(2400 * 300 * 3), { raw: { width: 2400, height: 300, channels: 3 } });
  const page = await visit(`${app.url}/#token=${app.token}`, PHONE);
  await choose(page, { ...PIXEL, buffer: await noise.png().toBuffer() }, NOTES);
  await page.getByLabel('First prompt').fill('look');
  await button(page, 'Start').click();
  await shows(page.locator('.transcript .end'), 'Completed');
  const { source } = app.model.last.last.find(({ type }) => type === 'image');
  expect(await sharp(Buffer.from(source.data, 'base64')).metadata()).toMatchObject({ format: 'jpeg', width: 2000 });
  expect(filesToldOf(app, (await app.list('/sessions'))[0])).toEqual(['remember']);
});

test('what cannot be attached says why, and does not hold the rest back', async () => {
  const app = await start({ sandbox: 'off' });
  const session = await app.session();
  const { token } = await session.ok('POST', '/tokens', { scopes: ['steer'] }, 201);
  const page = await open(app, session, { token });
  await choose(page, NOTES, { ...NOTES, name: 'broken.png', mimeType: 'image/png' }, PIXEL);
  await shows(page.getByRole('alert'), /can attach only images.*broken.png.*not a readable image/);
  await hasAttached(page, PIXEL.name);
  await box(page).fill('only this, then');
  await isGone(page.getByRole('alert'));
});

test('the workspace can be browsed, and a file downloaded byte for byte', async () => {
  const app = await start();
  const session = await app.session();
  const [name, content] = [`${'long '.repeat(20)}page.html`, randomBytes(2000)];
  fs.mkdirSync(path.join(session.workdir, '<b>site'));
  session.write(`<b>site/${name}`, content);
  const page = await open(app, session, PHONE);
  await button(page, 'Files').click();
  await button(page, '<b>site').click();
  await shows(page.locator('.files'), '2 kB');
  expect(await overflows(page)).toBe(false);
  const [download] = await Promise.all([page.waitForEvent('download'), button(page, name).click()]);
  expect([download.suggestedFilename(), fs.readFileSync(await download.path())]).toEqual([name, content]);
  await button(page, 'Workspace').click();
  await button(page, '<b>site').waitFor();
});

test('an edit is a diff when it is approved', async () => {
  const app = await start();
  const session = await app.session({ approval: ['edit'] });
  session.write('list.txt', 'one\n<i>two\nthree\n');
  const edit = { file_path: 'list.txt', old_string: 'one\n<i>two\nthree', new_string: 'one\nthree\nfour' };
  const page = await open(app, session);
  app.model.script({ tools: [{ name: 'edit', input: edit }] });
  await session.run();
  await expect.poll(() => diffLines(page)).toEqual(['span one', 'del <i>two', 'span three', 'ins four']);
});

test('an edit that changes too many lines to compare is shown as a replacement', async () => {
  const app = await start();
  const session = await app.session({ approval: ['edit'] });
  const text = (word: string) => ['same', ...Array.from({ length: 600 }, (_, n) => `${word} ${n}`)].join('\n');
  const input = { file_path: 'a.txt', old_string: text('old'), new_string: text('new') };
  app.model.script({ tools: [{ name: 'edit', input }] });
  await session.run();
  const page = await open(app, session);
  const counts = () => Promise.all(['del', 'ins', 'span'].map((tag) => page.locator(`.diff > ${tag}`).count()));
  await expect.poll(counts).toEqual([601, 601, 0]);
});
