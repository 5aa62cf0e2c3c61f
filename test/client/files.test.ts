import fs from 'node:fs';
import { expect, test, vi } from 'vitest';
import { Midturn } from '../../src/client/client.ts';
import { eventually, openIn, treeOf, withSession } from '../support/files.ts';
import { FlakyProxy } from './proxy.ts';

async function connect() {
  const made = await withSession();
  const proxy = await FlakyProxy.start(made.app);
  return { ...made, proxy, id: made.session.id, midturn: new Midturn({ url: proxy.url, token: made.app.token }) };
}

test('a file of any kind of content is put, listed, got and deleted', async () => {
  const { midturn, id } = await connect();
  const bytes = new TextEncoder().encode('größe');
  const path = 'in/50% #1?.txt';
  for (const content of ['größe', bytes, bytes.buffer, new Blob([bytes]), new Blob([bytes]).stream()]) {
    const entry = await midturn.putFile(id, path, content);
    expect(await midturn.listFiles(id, { path: 'in', recursive: true })).toEqual({ data: [entry], next_cursor: null });
    expect(await (await midturn.getFile(id, path)).text()).toBe('größe');
    await midturn.deleteFile(id, path);
  }
  await expect(midturn.getFile(id, path)).rejects.toMatchObject({ code: 'not_found', status: 404 });
});

test('a download takes a range and conditions', async () => {
  const { midturn, id } = await connect();
  await midturn.putFile(id, 'a', '0123456789');
  const part = await midturn.getFile(id, 'a', { range: 'bytes=7-' });
  expect([part.status, await part.text()]).toEqual([206, '789']);
  expect((await midturn.getFile(id, 'a', { ifNoneMatch: part.headers.get('etag') })).status).toBe(304);
  expect(await (await midturn.getFile(id, 'a', { range: 'bytes=7-', ifRange: '"old"' })).text()).toBe('0123456789');
});

test('a path that a URL would resolve away, or content that is not bytes, is never sent', async () => {
  const { midturn, session, id } = await connect();
  for (const path of ['', '/a', `../../${id}`, 'a/./b', '\ud800']) {
    for (const call of [midturn.deleteFile(id, path), midturn.getFile(id, path), midturn.putFile(id, path, '')])
      await expect(call).rejects.toMatchObject({ code: 'invalid_request', status: 0 });
  }
  await expect(midturn.putFile(id, 'a', { text: 'a' })).rejects.toThrow('must be a string, bytes');
  expect(treeOf(session.workdir)).toEqual([]);
});

test('a stream is sent as it is read, and only once, while a Blob is sent again', async () => {
  const { midturn, session, proxy, id, read } = await connect();
  const { readable, writable } = new TransformStream();
  const writer = writable.getWriter();
  const put = midturn.putFile(id, 'a', readable);
  await writer.write(Buffer.from('half'));
  await eventually(() => treeOf(session.workdir)).toHaveLength(2);
  proxy.cut();
  await expect(put).rejects.toMatchObject({ code: 'unreachable' });
  await eventually(() => treeOf(session.workdir)).toEqual([]);

  proxy.budgets.push(0);
  await midturn.putFile(id, 'a', new Blob(['whole']));
  expect([proxy.cuts, read('a')]).toEqual([1, 'whole']);
});

test('in a browser, a stream is handed to fetch as a Blob', async () => {
  const { app, id, read } = await connect();
  vi.stubGlobal('importScripts', () => undefined);
  const send = vi.fn(fetch);
  await new Midturn({ url: app.url, token: app.token, fetch: send }).putFile(id, 'a', new Blob(['text']).stream());
  expect([send.mock.calls[0][1].body instanceof Blob, read('a')]).toEqual([true, 'text']);
});

test('a download that is cancelled, aborted or cut lets go of its connection, and says why', async () => {
  const { app, midturn, session, proxy, id, inside } = await connect();
  session.write('large', '');
  fs.truncateSync(inside('large'), 2 ** 30);
  const direct = new Midturn({ url: app.url, token: app.token });
  await (await direct.getFile(id, 'large')).body.cancel();

  const abort = new AbortController();
  const aborted = await direct.getFile(id, 'large', { signal: abort.signal });
  abort.abort(new Error('enough'));
  await expect(aborted.body.pipeTo(new WritableStream())).rejects.toThrow('enough');

  proxy.budgets.push(100_000);
  const cut = await midturn.getFile(id, 'large');
  await expect(cut.body.pipeTo(new WritableStream())).rejects.toMatchObject({ code: 'unreachable' });
  await eventually(() => openIn(session.workdir)).toEqual([]);
});
