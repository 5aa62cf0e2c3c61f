// What turns cost while they wait for an approval.
import { setTimeout as sleep } from 'node:timers/promises';
import { median, repeat } from '../measure.mjs';

const TURNS = 10_000;
const SETTINGS = { MIDTURN_ON_RESTART: 'resume', MIDTURN_IDLE_EVICT_MS: '1000' };

/** Waits until every session has been recovered and has left memory again. */
async function atRest(server) {
  do await sleep(3000);
  while (!/^midturn_live_sessions 0$/m.test(await server.text('/metrics')));
  return server.probe({ collect: true });
}

async function fill(server, command, status) {
  await server.start();
  server.model.plan = { deltas: 20, command };
  const turn = async () => {
    const { id } = await server.call('/sessions', { approval: ['bash'] });
    const made = await server.call(`/sessions/${id}/turns?wait=true`, { text: 'hello' });
    if (made.status !== status) throw new Error(`A turn is ${made.status}`);
  };
  await repeat(TURNS, turn, 20);
}

export default async function* ({ make }) {
  // The other server runs as many turns, since running them leaves a larger heap whatever becomes of them.
  const [waiting, ended] = [make('midturn', SETTINGS), make('midturn', SETTINGS)];
  await fill(waiting, 'true', 'waiting');
  await fill(ended, undefined, 'completed');
  async function* added(when) {
    const [value, base] = [await atRest(waiting), await atRest(ended)];
    yield { name: `Memory added by 10,000 approvals, ${when}`, unit: 'MB', value: value.rssMb - base.rssMb, most: 100 };
    yield { name: 'Of that, live heap', unit: 'MB', value: value.heapMb - base.heapMb };
  }
  yield* added('once they are made');

  const starts = await repeat(7, async () => {
    await Promise.all([waiting.stop(), ended.stop()]);
    return [await ended.start(), await waiting.start()];
  });
  const [base, value] = [0, 1].map((i) => median(starts.map((pair) => pair[i])));
  yield { name: 'Start-up with them', unit: 'ms', value, base, of: 'with none', most: 2 };
  yield* added('after a restart');
}
