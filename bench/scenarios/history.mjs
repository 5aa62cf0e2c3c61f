// How cost grows with a session's history.
import { compare, duringReply, repeat, timed } from '../measure.mjs';
import { read } from '../server.mjs';

const MESSAGE = 'A line of about a hundred characters, which stands in for a short message in a long conversation. ';

/** Messages are injected, since 5,000 real turns would send the model gigabytes. */
async function sessionWith(server, messages) {
  const session = await server.session();
  await repeat(messages, (i) => server.call(`/sessions/${session}/messages`, { text: MESSAGE + i }), 50);
  return session;
}

/** A whole one-step turn, beside the SDK sending the request that the turn made. Each turn adds two messages. */
async function step(midturn, relay, session) {
  let request;
  const sendSame = async () => {
    await relay.call('/request', JSON.parse(request));
    return (await relay.turn('none')).whole;
  };
  const arrived = (body) => {
    request = body;
  };
  midturn.model.plan = { deltas: 20, arrived };
  const [value, base] = await compare(21, async () => (await midturn.turn(session)).whole, sendSame);
  return { value, base };
}

const steer = (server, session) =>
  duringReply(server, session, async () => {
    const send = () => timed(() => server.call(`/sessions/${session}/steer`, { text: 'a note', intent: 'note' }));
    return (await compare(15, send))[0];
  });

/** From the request until the last 20 events have come. */
async function resume(server, session) {
  const last = Number((await server.call(`/sessions/${session}`)).last_event_id);
  let response;
  const ms = await timed(async () => {
    response = await server.open(`/sessions/${session}/events?after=${last - 20}`);
    await read(response, (chunk) => chunk.includes(`id: ${last}\n`));
  });
  response.destroy();
  return ms;
}

export default async function* ({ make }) {
  const [midturn, relay] = [make('midturn'), make('relay')];
  await Promise.all([midturn.start(), relay.start()]);
  for (const server of [midturn, relay]) await repeat(200, async () => server.turn(await server.session()));

  const sessions = new Map();
  for (const size of [100, 1000, 10_000]) {
    sessions.set(size, await sessionWith(midturn, size));
    const name = `A step at ${size.toLocaleString('en')} messages`;
    yield { name, unit: 'ms', ...(await step(midturn, relay, sessions.get(size))), of: 'SDK alone', most: 2 };
  }
  for (const [name, measure, count] of [
    ['Steer acknowledged', steer, 12],
    ['Stream resumed', resume, 150],
  ]) {
    const [value, base] = await compare(
      count,
      ...[10_000, 1000].map((size) => () => measure(midturn, sessions.get(size))),
    );
    yield { name: `${name} at 10,000 messages`, unit: 'ms', value, base, of: 'at 1,000', most: 1.5 };
  }
}
