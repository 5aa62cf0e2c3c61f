// The baseline: the SDK's stream copied to a socket, with no storage, validation or steering.
import http from 'node:http';
import { createRequire } from 'node:module';
import { json } from 'node:stream/consumers';

// The SDK's CommonJS build loads faster than its ES modules, which makes it the harder baseline.
const { Anthropic } = createRequire(import.meta.url)('@anthropic-ai/sdk');
const client = new Anthropic({ maxRetries: 0 });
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
