import { expect, test } from 'vitest';
import { start } from '../support/harness.ts';

const origin = 'https://app.example.com';
const allowed = ({ headers }) => headers.get('access-control-allow-origin');

const preflight = (app, from: string) =>
  app.call('OPTIONS', '/sessions/ses_1/steer', undefined, {
    token: null,
    headers: { origin: from, 'access-control-request-method': 'POST' },
  });

test('no origin is allowed by default', async () => {
  const app = await start();
  expect(allowed(await preflight(app, origin))).toBeNull();
  expect(allowed(await app.call('GET', '/sessions', undefined, { headers: { origin } }))).toBeNull();
});

test("a listed origin's preflight needs no token, and allows every method and header of the API", async () => {
  const app = await start({ corsOrigins: `http://localhost:5173, ${origin}/` });
  const answer = await preflight(app, origin);
  expect([answer.status, allowed(answer)]).toEqual([204, origin]);
  expect(answer.headers.get('access-control-allow-methods')).toBe('GET,POST,PUT,PATCH,DELETE');
  expect(answer.headers.get('access-control-allow-headers').split(',')).toEqual(
    expect.arrayContaining([
      'Authorization',
      'Content-Type',
      'Idempotency-Key',
      'Last-Event-ID',
      'X-Request-Id',
      'traceparent',
      'Range',
      'If-Range',
    ]),
  );
});

test('a listed origin can read answers, problems and streams', async () => {
  const app = await start({ corsOrigins: origin });
  const session = await app.session();
  const options = { headers: { origin } };
  const answers = [
    await session.call('GET', '', undefined, options),
    await session.call('GET', '', undefined, { ...options, token: null }),
    await app.call('GET', '/nowhere', undefined, options),
    await session.events('', options),
    await session.post('/turns?stream=true', { text: 'go' }, options),
  ];
  for (const { headers } of answers) {
    expect(Object.fromEntries(headers)).toMatchObject({
      'access-control-allow-origin': origin,
      'access-control-expose-headers':
        'Idempotent-Replayed,Retry-After,X-Request-Id,Accept-Ranges,Content-Disposition,Content-Range,ETag',
      vary: 'Origin',
    });
  }
});

test('an origin must match whole', async () => {
  const app = await start({ corsOrigins: origin });
  for (const other of [`${origin}.example.org`, `${origin}:8443`, 'http://app.example.com', 'null']) {
    const answer = await preflight(app, other);
    expect([allowed(answer), answer.headers.get('vary')]).toEqual([null, expect.stringMatching(/^Origin\b/)]);
  }
});

test('* allows any origin, but never cookies', async () => {
  const answer = await preflight(await start({ corsOrigins: '*' }), origin);
  expect([allowed(answer), answer.headers.get('access-control-allow-credentials')]).toEqual([origin, null]);
});

test('a missing asset may not be cached', async () => {
  const answer = await (await start({ corsOrigins: '*' })).call('GET', '/assets/gone.js');
  expect([answer.status, answer.headers.get('cache-control')]).toEqual([404, null]);
});
