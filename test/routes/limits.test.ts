import { once } from 'node:events';
import http from 'node:http';
import { json } from 'node:stream/consumers';
import sharp from 'sharp';
import { describe, expect, onTestFinished, test } from 'vitest';
import { expectProblem, start } from '../support/harness.ts';
import { resultsOf, textOf } from '../support/prompt.ts';
import { bash, IMAGE, PNG } from '../support/tools.ts';

/** Begins an upload that never ends. */
function upload(app, headers, firstBytes: string) {
  const options = { method: 'POST', headers: { authorization: `Bearer ${app.token}`, ...headers }, agent: false };
  const request = http.request(`${app.url}/sessions`, options);
  onTestFinished(() => void request.destroy());
  request.on('error', () => undefined).write(firstBytes);
  return request;
}

async function answerTo(request) {
  const [response] = await once(request, 'response');
  return json(response);
}

const image = (data: string, media_type = 'image/png') => ({
  type: 'image',
  source: { type: 'base64', media_type, data },
});

describe('a body over the limit', () => {
  test('is refused on its declared length, before it is sent', async () => {
    const answer = await answerTo(upload(await start(), { 'content-length': 32 * 2 ** 20 + 1 }, '{'));
    expect(answer).toMatchObject({ status: 413, code: 'too_large', detail: expect.stringContaining('33554432') });
  });

  test('is refused as soon as it passes the limit, if it declared no length', async () => {
    const app = await start({ maxBodyBytes: 1000 });
    expect(await answerTo(upload(app, {}, ' '.repeat(1001)))).toMatchObject({ status: 413, code: 'too_large' });
    await app.ok('POST', '/sessions', '{}'.padEnd(1000), 201);
  });

  test('is not waited for when the token is wrong', async () => {
    const answer = await answerTo(upload(await start(), { authorization: 'Bearer wrong' }, '{'));
    expect(answer).toMatchObject({ status: 401, code: 'unauthorized' });
  });
});

describe('other limits', () => {
  test('JSON may be 64 deep and no deeper, and brackets in strings do not count', async () => {
    const app = await start();
    const nested = (depth: number) => `{"metadata":{"a":${'['.repeat(depth - 2)}${']'.repeat(depth - 2)}}}`;
    await app.ok('POST', '/sessions', nested(64), 201);
    await app.session({ title: `\\"${'['.repeat(100)}` });
    expectProblem(await app.call('POST', '/sessions', `{"title":"\\\\",${nested(65).slice(1)}`), 413, 'too_large');
    for (const depth of [65, 1_000_000])
      expectProblem(await app.call('POST', '/sessions', nested(depth)), 413, 'too_large');
  });

  test('a steer may have 100,000 characters', async () => {
    const session = await (await start()).session();
    await session.busy();
    await session.note('x'.repeat(100_000));
    expectProblem(await session.post('/steer', { text: 'x'.repeat(100_001) }), 413, 'too_large');
  });

  test('too much pending work gets a 429 with Retry-After, and room comes back', async () => {
    const session = await (await start({ maxPendingSteers: 2, maxPendingSteerBytes: 10, maxQueuedTurns: 1 })).session();
    await session.busy();
    const expectFull = async (route: string, text: string) => {
      const answer = await session.post(route, { text });
      expectProblem(answer, 429, 'too_many_pending');
      expect(answer.headers.get('retry-after')).toBe('1');
    };
    const [queued, steer] = [await session.start(), await session.note('ééé')];
    await expectFull('/steer', 'ééé');
    await session.note('a');
    await expectFull('/steer', 'a');
    await expectFull('/turns', 'a');
    await session.ok('DELETE', `/steers/${steer.id}`);
    await session.ok('DELETE', `/turns/${queued.id}`);
    await Promise.all([session.note('ééé'), session.start()]);
  });
});

describe('a body within the limit', () => {
  test.for([
    ['application/json', `{"content":[${'1,'.repeat(1_000_000)}1]}`],
    ['application/x-www-form-urlencoded', 'a=1&'.repeat(1_000_000)],
    ['multipart/form-data; boundary=b', '--b\r\nContent-Disposition: form-data; name="a"\r\n\r\n1\r\n'.repeat(60_000)],
  ])('is refused before it is parsed if it has too many values: %s', async ([type, body]) => {
    const session = await (await start()).session();
    const answer = await session.post('/steer', body, { headers: { 'content-type': type } });
    expectProblem(answer, 413, 'too_large');
    expect(answer.body.detail).toContain('50000 values');
  });

  test('is refused before any image is decoded if it has too many', async () => {
    const session = await (await start()).session();
    expectProblem(await session.post('/turns', { content: Array(101).fill(image('broken')) }), 413, 'too_large');
  });

  test('is refused if its token is revoked while it comes', async () => {
    const app = await start();
    const session = await app.session({ tools: [] });
    const { id, token } = await session.ok('POST', '/tokens', { scopes: ['turns'] }, 201);
    const headers = { authorization: `Bearer ${token}`, expect: '100-continue' };
    const request = http.request(`${app.url}${session.path}/turns`, { method: 'POST', headers, agent: false });
    await once(request, 'continue');
    await session.ok('DELETE', `/tokens/${id}`, undefined, 204);
    expect(await answerTo(request.end('{"text":"too late"}'))).toMatchObject({ code: 'unauthorized' });
    expect(await session.list('/turns')).toEqual([]);
  });
});

describe('a session stays usable', () => {
  test("after a prompt larger than the model's window, which is refused at every door", async () => {
    const app = await start({ model: 'small' });
    app.model.limits = { max_input_tokens: 10_000, max_tokens: 1000 };
    const session = await app.session();
    const text = 'word '.repeat(10_000);
    for (const route of ['/turns', '/steer', '/messages'])
      expectProblem(await session.post(route, { text }), 413, 'too_large');
    expectProblem(await session.post('/turns', { text: 'a', ephemeral_system_prompt: text }), 413, 'too_large');
    expectProblem(await app.call('POST', '/sessions', { instructions: text }), 413, 'too_large');
    expect(await session.run()).toMatchObject({ status: 'completed' });
  });

  test.for(['/turns', '/steer', '/messages'])('after %s takes what only the model finds too long', async (route) => {
    const app = await start();
    app.model.window = 10_000;
    const session = await app.session();
    await session.run();
    expect((await session.post(route, { text: 'word '.repeat(15_000) })).status).toBeLessThan(300);
    await session.idle();
    expect(await session.run('and now?')).toMatchObject({ status: 'completed', output: 'ok' });
    expect(app.model.overflows).toBeGreaterThan(0);
  });

  test('after more persisted steers than the window holds are sent', async () => {
    const app = await start({ model: 'small' });
    app.model.limits = { max_input_tokens: 20_000, max_tokens: 1000 };
    app.model.window = 20_000;
    const session = await app.session();
    const answers = [];
    for (let n = 0; n < 8; n++) {
      answers.push(await session.post('/steer', { text: `rule ${n} `.repeat(1000), persist: true }));
      await session.idle();
    }
    expect(answers.map(({ status }) => status)).toEqual([202, 202, 413, 413, 413, 413, 413, 413]);
    expect(answers[2].body.detail).toContain('5000 tokens');
    expect(await session.run('and now?')).toMatchObject({ status: 'completed', output: 'ok' });

    // Forgetting makes room. Pending steers take it up, and an edit is weighed in place of the old words.
    await session.ok('POST', `/steers/${answers[0].body.id}/forget`);
    await session.busy();
    const pending = await session.note('rule '.repeat(2000), { persist: true });
    expectProblem(await session.post('/steer', { text: 'rule '.repeat(1000), persist: true }), 413, 'too_large');
    await session.note('rule '.repeat(1000));
    await session.ok('PATCH', `/steers/${pending.id}`, { text: 'rule '.repeat(2400) });
    expectProblem(
      await session.call('PATCH', `/steers/${pending.id}`, { text: 'rule '.repeat(3000) }),
      413,
      'too_large',
    );
  });

  test('after many short persisted steers, whose markers cost more than their words', async () => {
    const app = await start({ model: 'small' });
    app.model.limits = { max_input_tokens: 20_000, max_tokens: 1000 };
    const session = await app.session({ persist_steers: true });
    await session.busy();
    for (let n = 0; n < 60; n++) await session.note('use pnpm');
    expectProblem(await session.post('/steer', { text: 'use pnpm' }), 413, 'too_large');
  });

  test('because its instructions, which cannot change, may fill only half the window', async () => {
    const app = await start({ model: 'claude-haiku-4-5' });
    app.model.window = 200_000;
    const refused = await app.call('POST', '/sessions', { instructions: 'word '.repeat(81_000) });
    expectProblem(refused, 413, 'too_large');
    expect(refused.body.detail).toContain('instructions');
    const session = await app.session({ instructions: 'word '.repeat(79_000) });
    expect(await session.run()).toMatchObject({ status: 'completed' });
  });

  test('after a bad image, which is refused at the door', async () => {
    const session = await (await start()).session();
    for (const data of ['', 'not base64!', btoa('not an image'), PNG.slice(0, 60)]) {
      for (const route of ['/turns', '/steer', '/messages']) {
        expectProblem(await session.post(route, { content: [image(data)] }), 400, 'invalid_request');
      }
    }
    expect(await session.run(undefined, { text: null, content: [IMAGE] })).toMatchObject({ status: 'completed' });
  });

  test('after a phone photo, and after a 21st image', async () => {
    const app = await start();
    const session = await app.session();
    const create = { width: 4032, height: 3024, channels: 3, background: 'teal' };
    const photo = image((await sharp({ create }).jpeg().toBuffer()).toString('base64'), 'image/jpeg');
    for (const content of [[photo], Array(20).fill(IMAGE), [photo]]) {
      expect((await session.post('/turns?wait=true', { content })).body).toMatchObject({ status: 'completed' });
    }
    expect(app.model.last.parts.filter(({ block }) => block.type === 'image')).toHaveLength(22);
  });

  test('after a command prints binary data', async () => {
    const app = await start();
    const session = await app.session();
    session.write('blob', Buffer.from(Array.from({ length: 300_000 }, (_, n) => (n * 151) % 256)));
    app.model.script({ tools: [bash('cat blob'), bash(String.raw`printf 'a\0b\355\240\275c\360\237'`)] });
    expect(await session.run()).toMatchObject({ status: 'completed' });
    const [long, short] = resultsOf(app.model.last).map(({ content }) => textOf(content));
    expect(long.length).toBeLessThanOrEqual(50_000);
    expect(short).toMatch(/^a.*b.+c.+$/s);
    await app.restart();
    expect(await session.run()).toMatchObject({ status: 'completed' });
  });
});
