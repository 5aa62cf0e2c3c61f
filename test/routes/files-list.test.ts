import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { eventually, openIn, treeOf, withSession } from '../support/files.ts';
import { expectProblem } from '../support/harness.ts';

function plant(workdir: string, files: string[]): void {
  for (const file of files) {
    fs.mkdirSync(path.dirname(path.join(workdir, file)), { recursive: true });
    fs.writeFileSync(path.join(workdir, file), 'abc');
  }
}

/** The paths on every page. */
async function paths(session, query: string, cursor = ''): Promise<string[]> {
  const { data, next_cursor } = await session.get(`/files?${query}${cursor && `&cursor=${cursor}`}`);
  return [...data.map((entry) => entry.path), ...(next_cursor ? await paths(session, query, next_cursor) : [])];
}

test('a list has the entries of one folder, or all below it, and does not enter links', async () => {
  const { session, inside } = await withSession();
  plant(session.workdir, ['src/deep/a', 'src/b', '.hidden']);
  fs.symlinkSync('src', inside('link'));
  fs.utimesSync(inside('.hidden'), 86_400, 86_400);
  expect(await session.list('/files')).toMatchObject([
    { path: '.hidden', type: 'file', size: 3, modified_at: '1970-01-02T00:00:00.000Z' },
    { path: 'link', type: 'link', size: 0 },
    { path: 'src', type: 'directory', size: 0 },
  ]);
  for (const query of ['path=src', 'path=src/']) expect(await paths(session, query)).toEqual(['src/b', 'src/deep']);
  const all = ['.hidden', 'link', 'src', 'src/b', 'src/deep', 'src/deep/a'];
  expect(await paths(session, 'path=.&recursive=true')).toEqual(all);
  expect(openIn(session.workdir)).toEqual([]);
});

test('pages of any size, in either order, give each path once and in order', async () => {
  const { session } = await withSession();
  // A space, a hyphen and a dot sort between a folder's name and the paths inside it.
  const names = ['a', 'a b', 'a-', 'a0', 'é'];
  plant(session.workdir, [...names.flatMap((x) => names.map((y) => `${x}/${y}/f`)), 'a.txt', 'a/a.txt']);
  const all = treeOf(session.workdir);
  for (const limit of [1, 2, 7, all.length]) {
    expect(await paths(session, `recursive=true&limit=${limit}`)).toEqual(all);
    expect(await paths(session, `recursive=true&limit=${limit}&order=desc`)).toEqual(all.toReversed());
  }
});

test('a large folder is paged, and a cursor outlives the file that it names', async () => {
  const { session, inside } = await withSession();
  const files = Array.from({ length: 1500 }, (_, index) => `f${index}`).sort();
  plant(session.workdir, files);
  const { next_cursor } = await session.get('/files');
  fs.rmSync(inside(files[99]));
  expect(await paths(session, 'limit=600', next_cursor)).toEqual(files.slice(100));
});

test('since gives the files that changed, those that came with an old mtime included', async () => {
  const { session, inside } = await withSession();
  plant(session.workdir, ['in/same', 'in/edited', 'moved']);
  fs.utimesSync(inside('moved'), 1, 1);
  const since = Math.floor(fs.statSync(inside('moved')).ctimeMs) + 1;
  await eventually(() => {
    session.write('in/edited', 'more');
    return fs.statSync(inside('in/edited')).mtimeMs;
  }).toBeGreaterThanOrEqual(since);
  fs.renameSync(inside('moved'), inside('in/arrived'));
  const query = `recursive=true&limit=1&since=${new Date(since).toISOString()}`;
  expect(await paths(session, query)).toEqual(['in/arrived', 'in/edited']);
  expect(await paths(session, 'recursive=true&since=2999-01-01T00:00:00%2B02:00')).toEqual([]);
});

test.runIf(process.platform === 'linux')('a name that is not UTF-8 is left out, and spoils nothing', async () => {
  const { session, inside } = await withSession();
  session.write('good', '');
  const bad = Buffer.concat([Buffer.from(inside('bad')), Buffer.of(0xff)]);
  fs.mkdirSync(bad);
  const listed = await paths(session, 'recursive=true').finally(() => fs.rmdirSync(bad));
  expect(listed).toEqual(['good']);
});

test('a bad query is refused by name', async () => {
  const { session } = await withSession();
  session.write('file', '');
  for (const query of ['since=yesterday', 'cursor=!', 'recursive=maybe', 'limit=0', 'path=..', 'path=/']) {
    const { detail } = expectProblem(await session.call('GET', `/files?${query}`), 400, 'invalid_request');
    expect(detail).toContain(query.split('=')[0]);
  }
  expectProblem(await session.call('GET', '/files?path=missing'), 404, 'not_found');
  expectProblem(await session.call('GET', '/files?path=file'), 409, 'file_conflict');
});
