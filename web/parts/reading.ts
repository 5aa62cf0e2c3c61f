import { useEffect, useState } from 'preact/hooks';
import { describeError } from '../../src/client/error.ts';
import { untilAnswered } from './retry.ts';

/** Reads something to show, through any outage, and again whenever `subject` changes. */
export function useReading<Value>(read: (signal: AbortSignal) => Promise<Value>, subject?: unknown) {
  const [state, setState] = useState<{ value?: Value; error?: string }>({});
  useEffect(() => {
    const leaving = new AbortController();
    const { signal } = leaving;
    const fail = (error: unknown) => signal.aborted || setState((now) => ({ ...now, error: describeError(error) }));
    untilAnswered(() => read(signal), signal, fail).then((value) => signal.aborted || setState({ value }), fail);
    return () => leaving.abort();
  }, [subject]);
  return state;
}
