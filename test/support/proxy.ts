import { once } from 'node:events';
import http from 'node:http';
import { onTestFinished } from 'vitest';

/** An HTTP proxy that passes plain requests on, and refuses tunnels. */
export async function startProxy() {
  const seen: string[] = [];
  const server = http.createServer((request, response) => {
    const { method, url, headers } = request;
    seen.push(`${method} ${url}`);
    const onward = http.request(url, { method, headers }, (answer) => {
      answer.pipe(response.writeHead(answer.statusCode, answer.headers));
    });
    request.pipe(onward);
  });
  server.on('connect', ({ url }, socket) => {
    seen.push(`CONNECT ${url}`);
    socket.end('HTTP/1.1 403 Forbidden\r\n\r\n');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return { seen, url: `http://127.0.0.1:${server.address().port}` };
}
