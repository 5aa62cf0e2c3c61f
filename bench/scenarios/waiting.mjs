// What turns cost while they wait for an approval.
import { setTimeout as sleep } from 'node:timers/promises';
import { median, repeat } from '../measure.mjs';

const TURNS = 10_000;
const SETTINGS = { MIDTURN_ON_RESTART: 'resume', MIDTURN_IDLE_EVICT_MS: '1000' };

/** Resident memory, once every session has been recovered and has left memory again. */
async function memoryAtRest(server) {
  do await sleep(3000);
  while (!/^midturn_live_sessions 0$/m.test(await server.text('/metrics')));
  return (await server.probe()).rssMb;
}

export default async function* ({ make }) {
  const [empty, full] = [make('midturn', SETTINGS), make('midturn', SETTINGS)];
  await Promise.all([empty.start(), full.start()]);
  full.model.plan = { deltas: 20, command: 'true' };
  const wait = async () => {
    const { id } = await full.call('/sessions', { approval: ['bash'] });
    const turn = await full.call(`/sessions/${id}/turns?wait=true`, { text: 'hello' });
    if (turn.status !== 'waiting') throw new Error(`A turn is ${turn.status}`);
  };
  await repeat(TURNS, wait, 20);
  const added = async () => (await memoryAtRest(full)) - (await memoryAtRest(empty));
  yield { name: 'Memory added by making 10,000 approvals that wait', unit: 'MB', value: await added(), most: 100 };

  const restart = (server) => server.stop().then(() => server.start());
  const starts = await repeat(7, async () => {
    await full.stop();
    return [await restart(empty), await restart(full)];
  });
  const [base, value] = [0, 1].map((i) => median(starts.map((pair) => pair[i])));
  yield { name: 'Start-up with them', unit: 'ms', value, base, of: 'with none', most: 2 };
  yield { name: 'Memory that they add after it', unit: 'MB', value: await added(), most: 100 };
}
