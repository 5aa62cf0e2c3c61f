// Many turns at once, and many viewers of one.
import { execSync } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { gate, quantile, repeat, timed } from '../measure.mjs';
import { read } from '../server.mjs';

const TURNS = 9000;
/** Each turn has a socket to its viewer and one to the model, in the server and in this process alike. */
const OPEN_FILES = 2 * TURNS + 500;

async function* manyTurns(server) {
  // Node has raised its limit as far as it may, and the shell inherits that.
  const limit = Number(execSync('ulimit -n'));
  if (limit < OPEN_FILES) throw new Error(`This needs ${OPEN_FILES} open files, and \`ulimit -Hn\` allows ${limit}.`);
  const sessions = await repeat(TURNS, server.session, 100);
  const hold = gate();
  server.model.plan = { deltas: 60, gapMs: 500, hold };
  const turns = [];
  const begin = (session) => {
    const writing = gate();
    turns.push(server.turn(session, { onText: writing.open }).catch((error) => error));
    return Promise.race([writing, turns.at(-1)]);
  };
  await repeat(TURNS, (i) => begin(sessions[i]), 50);

  server.model.plan = { deltas: 5 };
  const acks = await repeat(1000, async (i) => {
    await sleep(5);
    return timed(() => server.call(`/sessions/${sessions[i]}/steer`, { text: 'a note', intent: 'note' }));
  });
  hold.open();
  const failures = (await Promise.all(turns)).filter((turn) => turn instanceof Error);
  yield { name: '9,000 turns at once: failures', value: failures.length, most: 0 };
  yield { name: '9,000 turns at once: peak memory', unit: 'MB', value: (await server.probe()).peakMb, most: 1024 };
  yield { name: '9,000 turns at once: p99 of a steer', unit: 'ms', value: quantile(acks, 0.99) };
}

async function* manyViewers(server) {
  const session = await server.session();
  const viewers = await repeat(1000, () => server.open(`/sessions/${session}/events`), 100);
  const seen = viewers.map((viewer) => read(viewer, (chunk) => chunk.includes('turn.ended')));
  const hold = gate();
  server.model.plan = { deltas: 100, gapMs: 50, hold };
  const writing = gate();
  const turn = server.turn(session, { onText: writing.open });
  await writing;
  server.model.plan = { deltas: 0 };
  const acks = await repeat(50, () =>
    sleep(50).then(() => timed(() => server.call(`/sessions/${session}/steer`, { text: 'a note', intent: 'note' }))),
  );
  hold.open();
  await turn;
  const wordsIn = (events) =>
    events
      .match(/^data: \{"type":"text\.delta".*/gm)
      .join()
      .split('word ').length - 1;
  const short = (await Promise.all(seen)).filter((events) => wordsIn(events) !== 100);
  yield { name: '1,000 viewers of one session: missed text', value: short.length, most: 0 };
  yield { name: '1,000 viewers of one session: median of a steer', unit: 'ms', value: quantile(acks, 0.5) };
}

export default async function* ({ make }) {
  for (const scenario of [manyTurns, manyViewers]) {
    const server = make('midturn');
    await server.start();
    yield* scenario(server);
    await server.remove();
  }
}
