// How long steers wait while another session is as noisy as it can be. NOISE=text runs those with that in their names.
import { execFileSync } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { quantile, repeat } from '../measure.mjs';
import { clientOf } from '../neighbour/client.mjs';
import { startScriptedModel } from '../neighbour/model.mjs';
import { NOISES } from '../neighbour/noises.mjs';
import { PACE_MS, Steerer } from '../neighbour/steerer.mjs';

/** The least number of waits behind each p99. */
const SAMPLES = 800;
/** The steers are spread over this many held turns, so that no turn collects enough to be slowed or to refuse one. */
const QUIET_SESSIONS = 50;
/** A round that uses up its set-up lasts this long at least, which takes in work that goes on after the answer. */
const ROUND_MS = 1000;
const GIVE_UP_MS = 90_000;

/** Repeats `act` until there are enough waits. It is given the result of `prepare`, which is not measured. */
async function waitsDuring(steerer, { prepare, act }) {
  const waits = [];
  while (waits.length < SAMPLES) {
    const prepared = await prepare?.();
    // The kernel would write out the set-up's files at a time of its own, and stall every commit meanwhile.
    if (prepare || waits.length === 0) execFileSync('sync');
    const round = () => Promise.all([act(prepared), prepare && sleep(ROUND_MS)]);
    waits.push(...(await steerer.during(round)));
  }
  return waits;
}

/** Rejects if the server exits or time runs out, before or instead of any error that this causes in `work`. */
function whileAlive(server, work) {
  const died = server.exited.then(([code, signal]) => Promise.reject(new Error(`the server died, ${signal ?? code}`)));
  const late = sleep(GIVE_UP_MS, new Error(`not over in ${GIVE_UP_MS / 1000} s`), { ref: false });
  // A dying server's sockets close before its exit is reported.
  const failed = (error) => sleep(1000).then(() => Promise.reject(error));
  return Promise.race([died, work.catch(failed), late.then(failed)]);
}

async function rowFor({ name, settings, setUp }, make) {
  const model = await startScriptedModel();
  const server = make('midturn', {
    NODE_OPTIONS: '--max-old-space-size=512',
    ANTHROPIC_BASE_URL: model.url,
    ...settings?.(model),
  });
  await server.start();
  const client = clientOf(server, model);
  const routes = await repeat(QUIET_SESSIONS, async () => {
    const session = await client.session();
    await client.hold(session);
    return `${server.url}${session.route}/steer`;
  });
  const steerer = await Steerer.start(routes, server.headers);
  const base = quantile(await waitsDuring(steerer, { act: () => sleep(SAMPLES * PACE_MS) }), 0.99);
  const row = { unit: 'ms', base, of: 'quiet', most: 5 };
  try {
    const noisy = setUp({ ...client, model, server }).then((noise) => waitsDuring(steerer, noise));
    const waits = await whileAlive(server, noisy);
    const longest = Math.ceil(quantile(waits, 1)).toLocaleString('en');
    return { ...row, name: `p99 of a steer beside ${name} (longest ${longest} ms)`, value: quantile(waits, 0.99) };
  } catch (error) {
    return { ...row, name: `p99 of a steer beside ${name} (${error.message})`, value: Infinity };
  } finally {
    await steerer.close();
    await server.remove();
    model.close();
  }
}

export default async function* ({ make }) {
  const { NOISE = '' } = process.env;
  const chosen = NOISES.filter(({ name }) => name.includes(NOISE));
  if (chosen.length === 0)
    throw new Error(`No noise has "${NOISE}" in its name. Choose from:\n${NOISES.map(({ name }) => name).join('\n')}`);
  for (const noise of chosen) yield await rowFor(noise, make);
}
