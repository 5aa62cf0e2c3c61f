// How long a steer takes to reach eight children that are each in the middle of a reply.
import { compare, gate, timed } from '../measure.mjs';
import { read } from '../server.mjs';
import { steerInReply } from './relay.mjs';

const CHILDREN = 8;
const TASKS = Array.from({ length: CHILDREN }, () => ({ name: 'task', input: { prompt: 'work' } }));

const isRoot = (body) => body.includes('"name":"task"');

/** The time from sending a steer to a root until the model has the next request of every child. */
async function steerChildren(server) {
  const [session, delegated, hold, arrival] = [await server.session(), gate(), gate(), gate()];
  server.model.plan = (body) =>
    isRoot(body) ? { deltas: 5, calls: TASKS } : { deltas: 5, hold, arrived: afterAll(delegated) };
  const turn = server.turn(session);
  await Promise.race([delegated, turn]);
  for (let n = 1; n <= CHILDREN; n++) {
    const events = await server.open(`/sessions/${session}.${n}/events`);
    await read(events, (chunk) => chunk.includes('text.delta'));
    events.destroy();
  }
  // As with one session, no answer is written or read within the time that is measured.
  server.model.plan = (body) => ({ deltas: 5, before: hold, arrived: isRoot(body) ? undefined : afterAll(arrival) });
  const ms = await timed(() => {
    void server.call(`/sessions/${session}/steer`, { text: 'the other way' });
    return arrival;
  });
  server.model.plan = { deltas: 5 };
  hold.open();
  await turn;
  return ms;
}

/** Opens a gate at the request of the last child. */
const afterAll = (all) => () => {
  all.count = (all.count ?? 0) + 1;
  if (all.count === CHILDREN) all.open();
};

export default async function* ({ make }) {
  // On one server, the single session would always find a connection to the model that the children had left open.
  const [single, family] = [make('midturn'), make('midturn')];
  await Promise.all([single.start(), family.start()]);
  const [base, value] = await compare(
    90,
    () => steerInReply(single),
    () => steerChildren(family),
  );
  yield { name: 'A steer reaches eight busy children', unit: 'ms', value, base, of: 'one session', most: 3 };
}
