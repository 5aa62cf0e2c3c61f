/** Returns the run that is under way for a key, or else starts one, which is in `runs` until it has ended. */
export function sharedRun(runs: Map<string, Promise<void>>, key: string, start: () => Promise<void>): Promise<void> {
  const run = runs.get(key) ?? start().finally(() => runs.delete(key));
  runs.set(key, run);
  return run;
}
