export const quantile = (values, q) => values.toSorted((a, b) => a - b)[Math.floor(q * (values.length - 1))];
export const median = (values) => quantile(values, 0.5);

export async function timed(act) {
  const began = performance.now();
  await act();
  return performance.now() - began;
}

/** Calls `act` `count` times, `width` at a time, and gives its results in order. */
export async function repeat(count, act, width = 1) {
  const results = [];
  let next = 0;
  const work = async () => {
    for (let i = next++; i < count; i = next++) results[i] = await act(i);
  };
  await Promise.all(Array.from({ length: width }, work));
  return results;
}

/** The median of each of several measures. They take turns, so that drift hits all alike, and a first third warms up. */
export async function compare(count, ...measures) {
  const rounds = await repeat(count, () => repeat(measures.length, (i) => measures[i]()));
  const kept = rounds.slice(Math.floor(count / 3));
  return measures.map((_, i) => median(kept.map((round) => round[i])));
}

export function gate() {
  let open;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return Object.assign(opened, { open });
}

/** Runs `act` while a turn of the session is held in the middle of its reply, and gives its result. */
export async function duringReply(server, session, act) {
  const [hold, writing] = [gate(), gate()];
  server.model.plan = { deltas: 5, hold };
  const turn = server.turn(session, { onText: writing.open });
  await Promise.race([writing, turn]);
  server.model.plan = { deltas: 5 };
  const result = await act();
  hold.open();
  await turn;
  return result;
}
