// What Midturn adds to a bare relay. Each figure is the median of three fresh starts of each server.
import fs from 'node:fs/promises';
import path from 'node:path';
import { compare, duringReply, gate, median, repeat, timed } from '../measure.mjs';

async function measure(server) {
  const { model } = server;
  const start = await server.start();
  const together = async (count) => {
    const sessions = await repeat(count, server.session, count);
    const before = await server.probe();
    const ms = await timed(() => Promise.all(sessions.map((session) => server.turn(session))));
    const after = await server.probe();
    return { ms, cpuMs: after.cpuMs - before.cpuMs, rssMb: after.rssMb };
  };
  model.plan = { deltas: 20 };
  const turns = await repeat(120, async () => server.turn(await server.session()));
  const firstText = median(turns.slice(40).map((turn) => turn.firstText));
  const burst = median(await repeat(3, async () => (await together(50)).ms));
  const steers = [() => steerInReply(server), () => steerPastCommand(server)];
  const [inReply, pastCommand] = server.program === 'midturn' ? await compare(30, ...steers) : [];
  model.plan = { deltas: 150, gapMs: 20 };
  const { cpuMs, rssMb } = await together(200);
  await server.remove();
  return { start, firstText, burst, inReply, pastCommand, cpuMs, rssMb };
}

/** The time from sending a steer until the model has the next request. */
function timeSteer(server, session) {
  const arrival = gate();
  server.model.plan = { deltas: 5, arrived: arrival.open };
  return timed(() => {
    void server.call(`/sessions/${session}/steer`, { text: 'the other way' });
    return arrival;
  });
}

export async function steerInReply(server) {
  const session = await server.session();
  return duringReply(server, session, () => timeSteer(server, session));
}

async function steerPastCommand(server) {
  const { id, workdir } = await server.call('/sessions', {});
  const running = gate();
  server.model.plan = { deltas: 5, command: 'mkfifo go; echo running; cat go' };
  const turn = server.turn(id, { onOutput: running.open });
  await Promise.race([running, turn]);
  const ms = await timeSteer(server, id);
  await fs.writeFile(path.join(workdir, 'go'), '');
  await turn;
  return ms;
}

export default async function* ({ make }) {
  const runs = await repeat(3, async () => ({
    midturn: await measure(make('midturn')),
    relay: await measure(make('relay')),
  }));
  const figure = (program, key) => median(runs.map((run) => run[program][key]));
  const row = (name, key, unit, most) => ({
    name,
    unit,
    value: figure('midturn', key),
    base: figure('relay', key),
    of: 'relay',
    most,
  });
  // No server that stores anything can match the relay. These targets only guard against getting worse.
  yield row('POST to first text', 'firstText', 'ms', 4.5);
  yield row('50 turns at once', 'burst', 'ms', 3);
  yield row('CPU for 200 streams', 'cpuMs', 'ms', 1.6);
  yield row('Memory afterwards', 'rssMb', 'MB', 1.8);
  yield row('Start-up', 'start', 'ms', 4.5);
  yield {
    ...row('A steer in a reply reaches the model', 'inReply', 'ms', 2),
    base: figure('midturn', 'firstText'),
    of: 'first text',
  };
  yield {
    ...row('A steer gets past a command', 'pastCommand', 'ms', 2),
    base: figure('midturn', 'inReply'),
    of: 'one in a reply',
  };
}
