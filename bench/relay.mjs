// The baseline: the SDK's stream copied to a socket, with no storage, validation or steering.
// It has Midturn's own transport, and `vite.config.ts` bundles it as Midturn is bundled.
import http from 'node:http';
import { json } from 'node:stream/consumers';
import Anthropic from '@anthropic-ai/sdk';
import { httpTransport } from '../src/providers/transport.ts';

const fetch = httpTransport({ modelTimeoutMs: 300_000, maxReplyBytes: 8 * 2 ** 20 });
const client = new Anthropic({ maxRetries: 0, logLevel: 'off', fetch, streamIdleTimeout: null });
/** Set through /request, to time the SDK on the very request that Midturn made. */
let fixedRequest;

const server = http.createServer(async (request, response) => {
  const body = await json(request);
  if (request.url === '/request') fixedRequest = body;
  if (!request.url.includes('/turns')) return response.end('{"id":"none"}');
  const plain = { model: 'any', max_tokens: 1000, stream: true, messages: [{ role: 'user', content: body.text }] };
  response.writeHead(200, { 'content-type': 'text/event-stream' });
  for await (const { delta } of await client.messages.create(fixedRequest ?? plain)) {
    if (delta?.text) response.write(`event: text.delta\ndata: ${JSON.stringify({ text: delta.text })}\n\n`);
  }
  response.end('event: turn.ended\ndata: {"status":"completed"}\n\n');
});
server.listen(0, '127.0.0.1', () => console.log(`listening on http://127.0.0.1:${server.address().port}`));
