// What the noises ask of a server. Here, unlike in the other scenarios, a refusal may be the right answer.
import { once } from 'node:events';
import http from 'node:http';
import { text } from 'node:stream/consumers';
import { gate, repeat } from '../measure.mjs';

export const REFUSALS = [413, 429, 503];

export function check(isTrue, otherwise) {
  if (!isTrue) throw new Error(otherwise);
}

/** A body is an object, or a buffer that was encoded once to be sent many times. */
export async function send(method, url, headers, body) {
  const request = http.request(url, { method, headers }).end(Buffer.isBuffer(body) ? body : JSON.stringify(body));
  // A server that refuses a body may hang up before all of it has been written.
  request.on('error', () => {});
  const [response] = await once(request, 'response');
  return { status: response.statusCode, body: JSON.parse((await text(response)) || '{}') };
}

export function clientOf({ url, headers }, model) {
  async function call(method, route, body) {
    const answer = await send(method, url + route, headers, body);
    check(answer.status < 300, `${method} ${route} gave ${answer.status} ${answer.body.code}`);
    return answer.body;
  }
  const withRoute = (session) => ({ ...session, route: `/sessions/${session.id}` });

  return {
    call,
    session: async (settings = {}) => withRoute(await call('POST', '/sessions', settings)),
    fork: async ({ route }) => withRoute(await call('POST', `${route}/fork`, {})),
    turn: ({ route }, text = 'Go on') => call('POST', `${route}/turns?wait=true`, { text }),

    async remove({ route }) {
      await call('DELETE', route);
      check((await send('GET', url + route, headers)).status === 404, 'a deleted session is still there');
    },

    /** Starts a turn whose reply does not end. The function that it gives ends the reply, and gives the ended turn. */
    async hold({ route }) {
      const [asked, hold] = [gate(), gate()];
      model.script.push({ arrived: asked.open, hold });
      const { id } = await call('POST', `${route}/turns`, { text: 'Take your time' });
      await asked;
      return () => {
        hold.open();
        return call('GET', `${route}/turns/${id}?wait=true`);
      };
    },

    /** Posts a body `count` times, four at a time. Some must be taken, and the rest clearly refused. */
    async flood(count, route, body) {
      const bytes = Buffer.from(JSON.stringify(body));
      const statuses = await repeat(count, async () => (await send('POST', url + route, headers, bytes)).status, 4);
      const isRight = statuses.includes(202) && statuses.every((status) => [202, ...REFUSALS].includes(status));
      check(isRight, `the flood was answered with ${[...new Set(statuses)]}`);
    },

    /** A stream of the session's events, of which nothing is read until the caller does so. */
    async view({ route }) {
      const [response] = await once(http.get(`${url}${route}/events`, { headers, agent: false }), 'response');
      check([200, ...REFUSALS].includes(response.statusCode), `a viewer got ${response.statusCode}`);
      return response.on('error', () => {});
    },
  };
}
