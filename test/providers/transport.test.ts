import { once } from 'node:events';
import http from 'node:http';
import { setImmediate as nextTurnOfLoop } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { httpTransport } from '../../src/providers/transport.ts';

test('an abort just as the last of a reply is read throws nothing uncaught, and the next request works', async () => {
  const server = http.createServer((_, response) => response.end('whole')).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const uncaught = [];
  const note = (error) => uncaught.push(error);
  process.on('uncaughtExceptionMonitor', note);
  onTestFinished(() => {
    process.off('uncaughtExceptionMonitor', note);
    server.close().closeAllConnections();
  });
  const [send, url] = [
    httpTransport({ modelTimeoutMs: 60_000, maxReplyBytes: 1024 }),
    `http://127.0.0.1:${server.address().port}`,
  ];

  const abort = new AbortController();
  const { body } = await send(url, { signal: abort.signal });
  await nextTurnOfLoop();
  expect(String((await body[Symbol.asyncIterator]().next()).value)).toBe('whole');
  abort.abort();
  await nextTurnOfLoop();

  expect(uncaught).toEqual([]);
  expect(await (await send(url)).text()).toBe('whole');
});
