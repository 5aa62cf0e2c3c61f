// Servers on loopback, and steps that the tests of sessions' networks and previews share.
import { once } from 'node:events';
import http from 'node:http';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { background } from './jobs.ts';
import { bash } from './tools.ts';

/** Commands go straight to 127.0.0.1, which is their own, and ask the proxy for the rest of the machine's loopback. */
export const OUTSIDE = '127.0.0.2';

/** A label that is too long for DNS fails to resolve with no query, as any name does where only a proxy has DNS. */
export const UNRESOLVED = `${'a'.repeat(64)}.invalid`;

/** Listens until the test ends, and counts its connections. */
export async function serve(server, host = OUTSIDE) {
  const sockets = [];
  server.on('connection', (socket) => sockets.push(socket.on('error', () => undefined)));
  await once(server.listen(0, host), 'listening');
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  const { port } = server.address();
  return { port, address: `${host}:${port}`, sockets, server };
}

export const service = (answer: http.RequestListener = (_, reply) => reply.end('hello'), host = OUTSIDE) =>
  serve(http.createServer(answer), host);

/** Opens a request to a preview, as a browser would that had resolved its name. */
export function requestTo(app, url: string, { headers = {}, ...options } = {}) {
  const { host, pathname, search } = new URL(url);
  return http.request(app.url, { path: pathname + search, headers: { host, ...headers }, agent: false, ...options });
}

export async function visit(app, url: string, { body = undefined, ...options } = {}) {
  const [response] = await once(requestTo(app, url, options).end(body), 'response');
  return { status: response.statusCode, headers: response.headers, text: await text(response) };
}

/** Upgrades a connection to a `startDevServer`. */
export async function openSocket(app, url: string) {
  const headers = { connection: 'upgrade', upgrade: 'websocket' };
  const [, socket] = await once(requestTo(app, url, { headers }).end(), 'upgrade');
  const closed = new Promise((resolve) => socket.on('error', () => undefined).on('close', resolve));
  const echo = async (words: string) => {
    socket.write(words);
    return String(await once(socket, 'data'));
  };
  return { socket: socket.resume(), closed, echo };
}

export async function lastCall(session) {
  return session.get(`/tool_calls/${(await session.list('/tool_calls')).at(-1).call_id}`);
}

/** Runs a turn with one call or command, and gives that call with its output. */
export async function runCall(app, session, call) {
  app.model.script({ tools: [typeof call === 'string' ? bash(call) : call] });
  await session.run();
  return lastCall(session);
}

/** Starts a job, and waits for its first output. */
export async function startJob(app, session, command: string) {
  const events = await session.events('?after=now');
  await runCall(app, session, background(command));
  await events.next('tool.output').finally(events.close);
}

/** Has a session serve with this source of a request listener. Its WebSocket stand-in echoes what it is sent. */
export function startDevServer(app, session, listener: string, { port = 3000, host = '127.0.0.1' } = {}) {
  const accept = 'HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n';
  session.write(
    `app${port}.cjs`,
    `require('http').createServer(${listener})
      .on('upgrade', (_, socket) => { socket.write(${JSON.stringify(accept)}); socket.on('error', () => {}).pipe(socket); })
      .listen(${port}, '${host}', () => console.log('up'));`,
  );
  return startJob(app, session, `node app${port}.cjs`);
}
