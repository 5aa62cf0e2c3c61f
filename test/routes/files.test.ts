import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { describe, expect, test, vi } from 'vitest';
import { at, beginUpload, eventually, openIn, treeOf, UPLOADS, withSession } from '../support/files.ts';
import { expectProblem, startProcess } from '../support/harness.ts';

/** More than the sockets between a test and its server can hold. */
const LARGE = 256 * 2 ** 20;

describe('a file', () => {
  test('goes in with its folders, comes out byte for byte, is replaced, and is deleted', async () => {
    const { app, session, inside } = await withSession({ maxBodyBytes: 100 });
    const bytes = randomBytes(1_000_000);
    const made = await session.call('PUT', '/files/a/b/c.html', bytes);
    const modified_at = new Date(Math.floor(fs.statSync(inside('a/b/c.html')).mtimeMs)).toISOString();
    expect([made.status, made.body]).toEqual([201, { path: 'a/b/c.html', type: 'file', size: 1e6, modified_at }]);

    const response = await app.fetch('GET', `${session.path}/files/a/b/c.html`);
    expect(bytes.equals(Buffer.from(await response.arrayBuffer()))).toBe(true);
    expect(Object.fromEntries(response.headers)).toMatchObject({
      etag: made.headers.get('etag'),
      'content-type': 'application/octet-stream',
      'content-length': '1000000',
      'x-content-type-options': 'nosniff',
    });

    await session.ok('PUT', '/files/a/b/c.html', undefined, 200);
    expect(await session.call('GET', '/files/a/b/c.html')).toMatchObject({ status: 200, text: '' });
    expectProblem(await session.call('DELETE', '/files/a/b'), 409, 'file_conflict');
    for (const file of ['a/b/c.html', 'a/b']) await session.ok('DELETE', at(file), undefined, 204);
    for (const method of ['GET', 'DELETE']) expectProblem(await session.call(method, '/files/a/b'), 404, 'not_found');
    expect([treeOf(session.workdir), openIn(session.workdir)]).toEqual([['a'], []]);
  });

  test('can have any name that the file system takes, and is offered under that name', async () => {
    const { session, read } = await withSession();
    const signs = ['100%', '%2F', '%FF', '%2e%2e', 'a#b?c=d&e+f', 'a\r\nb: c', 'end\n', '\u2028', 'a\\b', `";'(*)`];
    const names = [...signs, ' ', '...', '-', 'Größe 😀', 'x'.repeat(255)];
    for (const name of names) {
      await session.ok('PUT', at(`${name}/${name}`), name, 201);
      const { text, headers } = await session.call('GET', at(`${name}/${name}`));
      const form = /^attachment; filename="[^"\\%;]+"; filename\*=UTF-8''([\w%.!~-]+)$/;
      const offered = decodeURIComponent(form.exec(headers.get('content-disposition'))[1]);
      expect([text, read(`${name}/${name}`), offered]).toEqual([name, name, name]);
      expect(headers.get('x-content-type-options'), name).toBe('nosniff');
    }
    expect((await session.list('/files')).map(({ path }) => path)).toEqual(names.sort());
    expect((await session.call('GET', '/files/-%2F-')).text).toBe('-');
  });

  test('is refused a path that is not plain, with the reason', async () => {
    const { session } = await withSession();
    for (const [path, reason] of [
      ['..%2Fx', '".."'],
      ['a%2F.%2Fx', '"."'],
      ['%2Fx', 'absolute'],
      ['a//x', 'empty name'],
      ['a/', 'empty name'],
      ['a%00', 'NUL'],
      ['a%FF', 'UTF-8'],
      ['100%', '%25'],
      [`a/${'é'.repeat(128)}`, '255 bytes'],
      [`${'a/'.repeat(2048)}a`, '4096 bytes'],
      [`a/${UPLOADS}/x`, 'unfinished uploads'],
    ]) {
      for (const method of ['PUT', 'GET', 'DELETE']) {
        const { detail } = expectProblem(await session.call(method, `/files/${path}`), 400, 'invalid_request');
        expect(detail).toContain(reason);
      }
    }
    expect(treeOf(session.workdir)).toEqual([]);
  });

  test('of a managed workspace that is missing is not found, and an upload makes the workspace again', async () => {
    const { session, read } = await withSession();
    fs.rmdirSync(session.workdir);
    expect(await session.list('/files')).toEqual([]);
    for (const method of ['GET', 'DELETE']) expectProblem(await session.call(method, '/files/a'), 404, 'not_found');
    await session.ok('PUT', '/files/a', 'back', 201);
    expect(read('a')).toBe('back');
  });
});

describe('a download', () => {
  test('gives one range, ignores what is not one, and refuses one past the end', async () => {
    const { session } = await withSession({ corsOrigins: '*' });
    session.write('a', '0123456789');
    const get = (range: string) => session.call('GET', '/files/a', undefined, { headers: { range } });
    for (const [range, text, where] of [
      ['2-4', '234', '2-4'],
      ['7-', '789', '7-9'],
      ['-2', '89', '8-9'],
      ['9-99999999999999999999', '9', '9-9'],
      ['-20', '0123456789', '0-9'],
    ]) {
      const answer = await get(`bytes=${range}`);
      expect([answer.status, answer.text, answer.headers.get('content-range')]).toEqual([
        206,
        text,
        `bytes ${where}/10`,
      ]);
    }
    for (const range of ['bytes=4-2', 'bytes=0-1,4-5', 'bytes=-', 'lines=1-2'])
      expect(await get(range)).toMatchObject({ status: 200, text: '0123456789' });
    for (const range of ['bytes=10-', 'bytes=10-20', 'bytes=-0']) {
      const answer = await get(range);
      expectProblem(answer, 416, 'range_not_satisfiable');
      expect(answer.headers.get('content-range')).toBe('bytes */10');
    }
    expect(openIn(session.workdir)).toEqual([]);
  });

  test('is conditional on an ETag, which HEAD gives too', async () => {
    const { session } = await withSession();
    await session.ok('PUT', '/files/a', 'first', 201);
    const head = await session.call('HEAD', '/files/a');
    expect([head.status, head.text, head.headers.get('content-length')]).toEqual([200, '', '5']);
    const etag = head.headers.get('etag');
    const get = (headers) => session.call('GET', '/files/a', undefined, { headers });
    for (const tags of [etag, `"other", W/${etag}`, '*'])
      expect((await get({ 'if-none-match': tags })).status).toBe(304);
    expect((await get({ 'if-range': etag, range: 'bytes=3-' })).text).toBe('st');
    expect((await get({ 'if-range': `W/${etag}`, range: 'bytes=3-' })).text).toBe('first');

    await session.ok('PUT', '/files/a', 'again');
    for (const headers of [{ 'if-none-match': etag }, { 'if-range': etag, range: 'bytes=3-' }])
      expect(await get(headers)).toMatchObject({ status: 200, text: 'again' });
    expect(openIn(session.workdir)).toEqual([]);
  });

  async function beginDownload(options = {}) {
    const { app, session, inside } = await withSession(options);
    session.write('large', '');
    fs.truncateSync(inside('large'), LARGE);
    const grant = await session.ok('POST', '/tokens', { scopes: ['files'] }, 201);
    // The HTTP adapter prints the error of a body that fails.
    vi.spyOn(console, 'error').mockImplementation(() => undefined);
    const response = await app.fetch('GET', `${session.path}/files/large`, undefined, grant);
    return { session, inside, grant, response, rest: () => response.body.pipeTo(new WritableStream()) };
  }

  test('lets go of the file when the client hangs up', async () => {
    const { session, inside, response } = await beginDownload();
    if (process.platform === 'linux') expect(openIn(session.workdir)).toEqual([inside('large')]);
    await response.body.cancel();
    await eventually(() => openIn(session.workdir)).toEqual([]);
  });

  test('is cut off when the client reads nothing', async () => {
    const { session, rest } = await beginDownload({ stallTimeoutMs: 500 });
    await eventually(() => openIn(session.workdir)).toEqual([]);
    if (process.platform === 'linux') await expect(rest()).rejects.toThrow();
  });

  test('fails when its token is revoked', async () => {
    const { session, grant, rest } = await beginDownload();
    await session.ok('DELETE', `/tokens/${grant.id}`, undefined, 204);
    await expect(rest()).rejects.toThrow();
    await eventually(() => openIn(session.workdir)).toEqual([]);
  });

  test('fails when the file is truncated, and does not end as if it were whole', async () => {
    const { session, inside, rest } = await beginDownload();
    fs.truncateSync(inside('large'), 1);
    await expect(rest()).rejects.toThrow();
    await eventually(() => openIn(session.workdir)).toEqual([]);
  });
});

describe('an upload', () => {
  test('shows nowhere until it is whole, and keeps the mode of the file that it replaces', async () => {
    const { app, session, inside, read } = await withSession();
    session.write('run', 'old');
    fs.chmodSync(inside('run'), 0o4750);
    const upload = await beginUpload(app, session, 'run');
    expect((await session.get('/files?recursive=true')).data).toMatchObject([{ path: 'run', size: 3 }]);
    expect(treeOf((await session.ok('POST', '/fork', {}, 201)).workdir)).toEqual(['run']);
    expect(read('run')).toBe('old');
    upload.send(' and more');
    expect((await upload.finish()).status).toBe(200);
    expect([read('run'), fs.statSync(inside('run')).mode & 0o7777]).toEqual(['new and more', 0o750]);
    expect(treeOf(session.workdir)).toEqual(['run']);
  });

  test.for(['old', 'new/folders/file'])('of %s leaves nothing if it is cut or grows too large', async (file) => {
    const { app, session, read } = await withSession({ maxFileBytes: 5 });
    await session.ok('PUT', '/files/old', '12345', 201);
    expect(expectProblem(await session.call('PUT', at(file), '123456'), 413, 'too_large').detail).toContain('5 bytes');
    const growing = await beginUpload(app, session, file);
    growing.send('456');
    expect(await growing.answer).toMatchObject({ status: 413 });
    (await beginUpload(app, session, file)).hangUp();
    await eventually(() => [treeOf(session.workdir), openIn(session.workdir)]).toEqual([['old'], []]);
    expect(read('old')).toBe('12345');
  });

  test('is given up when it stalls', async () => {
    const { app, session } = await withSession({ stallTimeoutMs: 50 });
    const body = new ReadableStream({ start: (stream) => stream.enqueue(Buffer.from('half')) });
    const init = { method: 'PUT', body, duplex: 'half', headers: { authorization: `Bearer ${app.token}` } };
    const response = await fetch(`${app.url}${session.path}/files/a`, init);
    expect(await response.json()).toMatchObject({ status: 400, detail: expect.stringContaining('50 ms') });
    expect(treeOf(session.workdir)).toEqual([]);
  });

  test('is refused at once when its token is revoked', async () => {
    const { app, session } = await withSession();
    const { id, token } = await session.ok('POST', '/tokens', { scopes: ['files'] }, 201);
    const upload = await beginUpload(app, session, 'a', token);
    await session.ok('DELETE', `/tokens/${id}`, undefined, 204);
    expect(await upload.answer).toMatchObject({ status: 401 });
    expect(treeOf(session.workdir)).toEqual([]);
  });

  test("does not land once its session is deleted, in a workspace or in a caller's folder", async () => {
    const { app, session } = await withSession();
    const workdir = fs.mkdtempSync(`${app.dir}/project`);
    for (const each of [session, await app.session({ workdir })]) {
      const upload = await beginUpload(app, each, 'in/a');
      await each.ok('DELETE', '', undefined, 204);
      expect(await upload.finish()).toMatchObject({ status: 404 });
    }
    expect([fs.existsSync(session.workdir), treeOf(workdir)]).toEqual([false, []]);
  });

  test('says so if a command has removed it meanwhile', async () => {
    const { app, session, inside } = await withSession();
    const upload = await beginUpload(app, session, 'in/a');
    fs.rmSync(inside(UPLOADS), { recursive: true });
    expect((await upload.finish()).body).toMatchObject({
      code: 'file_conflict',
      detail: expect.stringMatching(/again/),
    });
    expect(treeOf(session.workdir)).toEqual([]);
  });

  test('says that the disk is full, and leaves the old file', async () => {
    const { session, inside, read } = await withSession();
    session.write('a', 'old');
    const handle = await fs.promises.open(inside('a'));
    await handle.close();
    vi.spyOn(Object.getPrototypeOf(handle), 'appendFile').mockRejectedValue(
      Object.assign(new Error(), { code: 'ENOSPC' }),
    );
    const { detail } = expectProblem(await session.call('PUT', '/files/a', 'new'), 503, 'unavailable');
    expect(detail).toContain('disk is full');
    expect([treeOf(session.workdir), read('a')]).toEqual([['a'], 'old']);
  });

  test('is refused with a header that would change its meaning', async () => {
    const { session, read } = await withSession();
    session.write('a', 'old');
    const given = {
      'If-Match': '"x"',
      'If-None-Match': '*',
      'Content-Range': 'bytes 3-5/6',
      'Content-Encoding': 'gzip',
    };
    for (const [name, value] of Object.entries(given)) {
      const answer = await session.call('PUT', '/files/a', 'new', { headers: { [name]: value } });
      expect(expectProblem(answer, 400, 'invalid_request').detail).toContain(name);
    }
    const headers = { 'if-match': '"x"' };
    expectProblem(await session.call('DELETE', '/files/a', undefined, { headers }), 400, 'invalid_request');
    expect(read('a')).toBe('old');
  });

  test('among many at once lands whole', async () => {
    const { session, read } = await withSession();
    const sender = async (letter: string) => {
      for (let round = 0; round < 10; round++)
        expect((await session.call('PUT', '/files/in/a', letter.repeat(100_000))).status).toBeLessThan(300);
    };
    await Promise.all([...'abcdef'].map(sender));
    expect([new Set(read('in/a')).size, read('in/a').length]).toEqual([1, 100_000]);
    expect(treeOf(session.workdir)).toEqual(['in', 'in/a']);
  });

  test('that a shutdown cuts leaves nothing', async () => {
    const app = await startProcess();
    const session = await app.session();
    for (const file of ['a', 'in/b']) await beginUpload(app, session, file);
    expect([await app.stop(), treeOf(session.workdir)]).toEqual([0, []]);
  });

  test('that a killed server left stays hidden, and is removed once it is an hour old', async () => {
    const app = await startProcess();
    const session = await app.session();
    session.write('a', 'old');
    await beginUpload(app, session, 'a');
    await app.crash();
    expect(await session.list('/files')).toMatchObject([{ path: 'a' }]);
    const [, left] = treeOf(session.workdir);
    expect(left).toContain(`${UPLOADS}/`);
    const before = new Date(Date.now() - 3_700_000);
    fs.utimesSync(`${session.workdir}/${left}`, before, before);
    await session.list('/files');
    expect([treeOf(session.workdir), (await session.call('GET', '/files/a')).text]).toEqual([['a'], 'old']);
  });
});
