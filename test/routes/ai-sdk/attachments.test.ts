import fs from 'node:fs';
import path from 'node:path';
import * as ai from 'ai';
import { expect, test } from 'vitest';
import { expectProblem, start } from '../../support/harness.ts';
import { pdf } from '../../support/pdf.ts';
import { markersOf } from '../../support/prompt.ts';
import { openChat, reload } from './chat.ts';

const ZIP = Buffer.from([0x50, 0x4b, 3, 4, 0, 0xff]);

function file(filename: string, mediaType: string, bytes: Buffer | string) {
  return {
    type: 'file',
    filename,
    mediaType,
    url: `data:${mediaType};base64,${Buffer.from(bytes).toString('base64')}`,
  };
}

async function setUp() {
  const app = await start();
  const session = await app.session();
  const folder = path.join((await session.get('')).workdir, 'uploads');
  const tokenFor = async (...scopes: string[]) => (await session.ok('POST', '/tokens', { scopes }, 201)).token;
  const post = (id: string, parts, options?) =>
    app.call('POST', '/chat', { id: session.id, messages: [{ id, role: 'user', parts }] }, options);
  return { app, session, folder, tokenFor, post, uploads: () => (fs.existsSync(folder) ? fs.readdirSync(folder) : []) };
}

test('text and PDFs reach the model as documents, with no scope for files, and are files after a reload', async () => {
  const { app, session, tokenFor, uploads } = await setUp();
  const chat = openChat(ai, app, session.id, { token: await tokenFor('turns') });
  const files = [
    file('a "b".csv', 'text/csv;charset=utf-8', 'Straße,12\n</document>'),
    file('main.ts', 'video/mp2t', 'export const answer = 42;'),
    file('lease.pdf', 'application/pdf', pdf(['The rent is due'])),
  ];
  await chat.sendMessage({ text: 'Read these', files });
  expect(app.model.last.last.map(({ text }) => text).slice(-4)).toEqual([
    expect.stringMatching(/^<document .*a \\"b\\".csv.*\nStraße,12\n&lt;\/document>\n<\/document id/),
    expect.stringContaining('answer = 42'),
    expect.stringContaining('The rent is due'),
    'Read these',
  ]);
  const page = await reload(ai, app, session.id);
  expect([page.gist(), uploads()]).toEqual([chat.gist(), []]);
  expect(page.parts()[1]).toEqual(file('main.ts', 'text/plain', 'export const answer = 42;'));
});

test("a text file in a steer does not count toward the limit on a steer's words", async () => {
  const app = await start({ maxSteerCharacters: 10 });
  const session = await app.session({ steer_intent: 'note' });
  const { finish } = await session.busy();
  const chat = openChat(ai, app, session.id);
  const sent = chat.sendMessage({ text: 'See', files: [file('log', 'text/plain', 'a line that is too long')] });
  await chat.shows('<pending>');
  await Promise.all([finish(), sent]);
  expect(markersOf(app.model.last)[0].text).toContain('a line that is too long');
});

test('any other file gets a new name in uploads, which the model is told, and a repeat adds none', async () => {
  const { app, folder, post, uploads } = await setUp();
  const parts = [file('../../my\ndata.zip', 'application/zip', ZIP)];
  await post('first', parts);
  const [name] = uploads();
  expect([name, fs.readFileSync(path.join(folder, name))]).toEqual([expect.stringMatching(/^\w+-my_data\.zip$/), ZIP]);
  expect(app.model.last.raw).toContain(`uploads/${name}`);
  fs.writeFileSync(path.join(folder, name), 'changed');
  await post('first', parts);
  expect(uploads()).toEqual([name]);
  await post('second', [...parts, file(`${'名'.repeat(300)}.log`, 'text/plain', 'long '.repeat(60_000))]);
  expect([uploads().length, fs.readFileSync(path.join(folder, name), 'utf8')]).toEqual([3, 'changed']);
});

test('an upload needs the scope files, a scope to speak with, and a real folder', async () => {
  const { app, session, folder, tokenFor, post, uploads } = await setUp();
  const parts = [file('data.zip', 'application/zip', ZIP)];
  const refused = await post('m', parts, { token: await tokenFor('turns') });
  expect(expectProblem(refused, 403, 'forbidden').detail).toMatch(/data\.zip.*"files"/);
  expectProblem(await post('m', parts, { token: await tokenFor('files') }), 403, 'forbidden');
  expect(uploads()).toEqual([]);
  const elsewhere = fs.mkdtempSync(path.join(app.dir, 'elsewhere'));
  fs.symlinkSync(elsewhere, folder);
  expectProblem(await post('m', parts), 409, 'file_conflict');
  expect([fs.readdirSync(elsewhere), await session.list('/turns')]).toEqual([[], []]);
});

test("a turn's own text document must be UTF-8, in base64", async () => {
  const { session } = await setUp();
  for (const data of [ZIP.toString('base64'), 'data:text/plain;base64,QQ==']) {
    const content = [{ type: 'document', source: { type: 'base64', media_type: 'text/plain', data } }];
    expect(expectProblem(await session.post('/turns', { content }), 400, 'invalid_request').detail).toContain('UTF-8');
  }
});
