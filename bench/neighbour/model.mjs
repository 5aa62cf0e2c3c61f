// A stand-in for the Messages API that follows a script, so that a noise can call any tool or pour out text.
import { once } from 'node:events';
import http from 'node:http';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { frame } from '../model.mjs';

export async function startScriptedModel() {
  const model = {
    /** The next replies. Each gives the request to `arrived`, writes `texts`, waits for `hold`, and then makes `calls`,
     * which are `{name, input}`. When there is none left, or the request has no tools, as for a summary, the reply is a word. */
    script: [],
    bytesRead: 0,
    close: () => server.close().closeAllConnections(),
  };
  let ids = 0;

  async function* reply(body, { arrived, texts = ['Done.'], hold, calls = [] } = {}) {
    arrived?.(body);
    const usage = { input_tokens: body.length >> 2, output_tokens: 1 };
    yield frame('message_start', { message: { role: 'assistant', content: [], usage } });
    yield frame('content_block_start', { index: 0, content_block: { type: 'text', text: '' } });
    for (const text of texts) yield frame('content_block_delta', { index: 0, delta: { type: 'text_delta', text } });
    await hold;
    yield frame('content_block_stop', { index: 0 });
    for (const [i, call] of calls.entries()) {
      const content_block = { type: 'tool_use', id: `toolu_${++ids}`, ...call };
      yield frame('content_block_start', { index: i + 1, content_block });
      yield frame('content_block_stop', { index: i + 1 });
    }
    const stop_reason = calls.length > 0 ? 'tool_use' : 'end_turn';
    yield frame('message_delta', { delta: { stop_reason }, usage: { output_tokens: 1 } }) + frame('message_stop');
  }

  async function answer(request, response) {
    if (request.url !== '/v1/messages') return response.writeHead(404).end();
    const body = await buffer(request);
    model.bytesRead += body.length;
    await pipeline(
      reply(body, body.subarray(0, 1000).includes('"tools":') ? model.script.shift() : undefined),
      response.writeHead(200, { 'content-type': 'text/event-stream' }),
    );
  }

  // Midturn hangs up on a reply that it interrupts or cuts off.
  const server = http.createServer((request, response) => answer(request, response).catch(() => response.destroy()));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return Object.assign(model, { url: `http://127.0.0.1:${server.address().port}` });
}
