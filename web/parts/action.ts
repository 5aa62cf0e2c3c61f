import { useEffect, useRef, useState } from 'preact/hooks';
import { describeError, MidturnError } from '../../src/client/error.ts';

/** Long enough to read an error that the first check may already clear. */
const HEALTH_CHECK_MS = 4000;

const isOutage = (error: unknown) =>
  error instanceof MidturnError && (error.code === 'unreachable' || error.status > 500);

const isServerUp = () =>
  fetch('health').then(
    ({ ok }) => ok,
    () => false,
  );

/**
 * Runs one request at a time for a control, and keeps its failure to show until the cause has gone: until the next
 * try, until `subject` changes, or, after an outage, until the server answers again.
 */
export function useAction(subject?: unknown, explain: (error: unknown) => string = describeError) {
  const running = useRef(false);
  const [busy, setBusy] = useState(false);
  const [failure, setFailure] = useState<{ cause: unknown }>();
  const clear = () => setFailure(undefined);

  useEffect(clear, [subject]);
  useEffect(() => {
    if (!isOutage(failure?.cause)) return;
    const timer = setInterval(async () => (await isServerUp()) && clear(), HEALTH_CHECK_MS);
    return () => clearInterval(timer);
  }, [failure]);

  const run = (work: () => Promise<unknown>): void => {
    if (running.current) return;
    running.current = true;
    setBusy(true);
    clear();
    const finish = (failed?: { cause: unknown }) => {
      running.current = false;
      setBusy(false);
      setFailure(failed);
    };
    work().then(
      () => finish(),
      (cause) => finish({ cause }),
    );
  };
  return { busy, error: failure && explain(failure.cause), run };
}
