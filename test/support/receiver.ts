// An HTTP server on loopback that keeps what is posted to it: a webhook's receiver, or a collector of spans.
import { once } from 'node:events';
import http from 'node:http';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { Watch } from './gate.ts';

export interface Post {
  path: string;
  headers: Record<string, string>;
  body: string;
  response: http.ServerResponse;
}

export class Receiver {
  url = '';
  readonly posts: Post[] = [];
  /** By default it answers 200. */
  answer = (response: http.ServerResponse): unknown => response.end();
  readonly #watch = new Watch();

  static async start(): Promise<Receiver> {
    const receiver = new Receiver();
    const server = http.createServer(async (request, response) => {
      const body = await text(request).catch(() => undefined);
      if (body === undefined) return;
      receiver.posts.push({ path: request.url, headers: request.headers, body, response });
      receiver.answer(response);
      receiver.#watch.changed();
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => server.close().closeAllConnections());
    receiver.url = `http://127.0.0.1:${server.address().port}`;
    return receiver;
  }

  /** Waits for a post: the one with this number, from 1, or the first that matches. */
  post(which: number | ((post: Post) => unknown)): Promise<Post> {
    const find = () => (typeof which === 'number' ? this.posts[which - 1] : this.posts.find(which));
    return this.#watch.until(`the post ${which}`, find);
  }
}
