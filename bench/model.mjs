// A stand-in for the Messages API on loopback. It checks nothing and answers at once, so that only the server is timed.
import { once } from 'node:events';
import http from 'node:http';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';

export const frame = (type, data) => `event: ${type}\ndata: ${JSON.stringify({ type, ...data })}\n\n`;

export async function startModel() {
  const model = {
    /** How to answer: `deltas` times `text`, `gapMs` apart, then wait for `hold`, then make `call`, or call bash with
     * `command`, or make several `calls`. The first call's id is `callId`.
     * `arrived` is given each request, whose answer waits for `before`. It may also be a function of the request's body. */
    plan: { deltas: 20 },
    close: () => server.close().closeAllConnections(),
  };
  const server = http.createServer(async (request, response) => {
    const body = await buffer(request).catch(() => undefined);
    if (!body) return;
    const {
      deltas,
      text = 'word ',
      gapMs,
      hold,
      command,
      call = command && { name: 'bash', input: { command } },
      calls = call ? [call] : [],
      callId = 'toolu_1',
      arrived,
      before,
    } = typeof model.plan === 'function' ? model.plan(body) : model.plan;
    arrived?.(body);
    if (before) await before;
    const usage = { input_tokens: body.length >> 2, output_tokens: 1 };
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    response.write(frame('message_start', { message: { role: 'assistant', content: [], usage } }));
    response.write(frame('content_block_start', { index: 0, content_block: { type: 'text', text: '' } }));
    const delta = frame('content_block_delta', { index: 0, delta: { type: 'text_delta', text } });
    for (let i = 0; i < deltas && !response.destroyed; i++) {
      response.write(delta);
      if (gapMs) await sleep(gapMs);
    }
    await hold;
    const uses = calls.map(({ name, input }, i) => {
      const [index, content_block] = [i + 1, { type: 'tool_use', id: callId + (i || ''), name, input }];
      return frame('content_block_start', { index, content_block }) + frame('content_block_stop', { index });
    });
    const stop_reason = calls.length > 0 ? 'tool_use' : 'end_turn';
    const stop = frame('message_delta', { delta: { stop_reason }, usage: { output_tokens: deltas } });
    response.end(frame('content_block_stop', { index: 0 }) + uses.join('') + stop + frame('message_stop'));
  });
  await once(server.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }), 'listening');
  return Object.assign(model, { url: `http://127.0.0.1:${server.address().port}` });
}
