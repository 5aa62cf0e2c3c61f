// A real turn: 20 steps of sandboxed bash with results of 20 KB, a plugin and a steer.
import http from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { compare, duringReply, gate, median, quantile, repeat, timed } from '../measure.mjs';

const STEPS = 20;
const COMMAND = 'seq -f "line %04g of what the command printed.." 500';
const LAST_LINE = 'line 0500 of';
const RESULT_ID = '"tool_use_id":"toolu_';
const PLUGIN = fileURLToPath(new URL('../plugin.mjs', import.meta.url));

/** Calls bash until the request has all its results. A command that failed ends the turn early, and is noticed. */
function playing(counts) {
  return (body) => {
    const at = body.lastIndexOf(RESULT_ID);
    const step = at < 0 ? 0 : Number.parseInt(body.toString('latin1', at + RESULT_ID.length, at + 40), 10);
    if (step > 0 && !body.includes(LAST_LINE, at)) return { deltas: 1 };
    if (step < STEPS) return { deltas: 20, command: COMMAND, callId: `toolu_${step + 1}` };
    counts.finished++;
    return { deltas: 20 };
  };
}

async function together(server, count) {
  const sessions = await repeat(count, server.session, 50);
  const counts = { finished: 0, slowestStart: 0 };
  server.model.plan = playing(counts);
  const work = async (session) => {
    const writing = gate();
    const steered = writing.then(() =>
      server.call(`/sessions/${session}/steer`, { text: 'Mind the tests too.', intent: 'note' }),
    );
    const [{ firstText }] = await Promise.all([server.turn(session, { onText: writing.open }), steered]);
    counts.slowestStart = Math.max(counts.slowestStart, firstText);
  };
  const before = await server.probe();
  const ms = await timed(() => Promise.all(sessions.map(work)));
  if (counts.finished < count) throw new Error(`Only ${counts.finished} of ${count} turns ran all their commands.`);
  return {
    ms,
    slowestStart: counts.slowestStart,
    cpuMs: ((await server.probe()).cpuMs - before.cpuMs) / (count * STEPS),
  };
}

/** How long each steer of one more session waits for its answer while 200 work. It has a connection of its own. */
async function stalls(server) {
  const session = await server.session();
  const steerer = Object.assign(Object.create(server), { agent: new http.Agent({ keepAlive: true }) });
  const steer = () => timed(() => steerer.call(`/sessions/${session}/steer`, { text: 'a note', intent: 'note' }));
  return duringReply(server, session, async () => {
    await steer();
    const waits = [];
    const work = together(server, 200);
    while (!(await Promise.race([work, sleep(200)]))) waits.push(await steer());
    steerer.agent.destroy();
    return { waits, ...(await work) };
  });
}

/** A turn's first command pays for making its session's network. */
async function* networkCost(own, shared) {
  for (const [count, name] of [
    [1, 'A turn of 20 commands in a new network'],
    [20, '20 such turns at once'],
  ]) {
    const timeOn = (server) => async () => (await together(server, count)).ms;
    const [value, base] = await compare(count > 1 ? 4 : 9, timeOn(own), timeOn(shared));
    yield { name, unit: 'ms', value, base, of: "the machine's network", most: 1.6 };
  }
}

export default async function* ({ make }) {
  const settings = { MIDTURN_SANDBOX: 'required', MIDTURN_PLUGINS: PLUGIN };
  const [midturn, loop] = [make('midturn', settings), make('loop')];
  const shared = make('midturn', { ...settings, MIDTURN_NETWORK: 'host' });
  await Promise.all([midturn.start(), loop.start(), shared.start()]);
  yield* networkCost(midturn, shared);

  const requests = [];
  midturn.model.plan = { deltas: 1, arrived: (body) => requests.push(body) };
  await midturn.turn(await midturn.session());
  await loop.call('/request', JSON.parse(requests.at(-1)));

  // They take turns, so that drift hits both alike. The first round warms up.
  const round = async (count) => ({ midturn: await together(midturn, count), loop: await together(loop, count) });
  await round(10);
  const rounds = await repeat(3, () => round(50));
  const row = (name, key, most) => {
    const [value, base] = ['midturn', 'loop'].map((program) => median(rounds.map((run) => run[program][key])));
    return { name, unit: 'ms', value, base, of: 'a bare loop', most };
  };
  yield row('50 turns of 20 commands at once', 'ms', 1.25);
  yield row("The server's CPU for each call", 'cpuMs');

  const { waits, slowestStart } = await stalls(midturn);
  yield { name: '200 such turns at once: median of another steer', unit: 'ms', value: median(waits) };
  yield { name: '200 such turns at once: longest wait of another steer', unit: 'ms', value: quantile(waits, 1) };
  yield { name: '200 such turns at once: longest wait for first text', unit: 'ms', value: slowestStart };
}
