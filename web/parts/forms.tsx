import { useEffect, useRef, useState } from 'preact/hooks';
import { newIdempotencyKey } from '../../src/client/http.ts';
import { messageOf } from '../../src/protocol/text.ts';

export function Alert({ text }: { text: string | undefined }) {
  return text ? (
    <p class="alert" role="alert">
      {text}
    </p>
  ) : null;
}

export const submitting = (submit: () => void) => (event: Event) => {
  event.preventDefault();
  submit();
};

/** With no keyboard attached, taking the focus would cover half the screen, and Enter is the only way to a new line. */
export const isTouchOnly = (): boolean => matchMedia('(pointer: coarse)').matches;

export const isSendKey = (event: KeyboardEvent): boolean =>
  event.key === 'Enter' && !event.shiftKey && !event.isComposing && !isTouchOnly();

export function useFocus<Field extends HTMLElement>() {
  const field = useRef<Field>(null);
  useEffect(() => {
    if (!isTouchOnly()) field.current?.focus();
  }, []);
  return field;
}

/** Runs one request at a time for a control, and keeps its failure to show. */
export function useAction(explain: (error: unknown) => string = messageOf) {
  const running = useRef(false);
  const [state, setState] = useState<{ busy: boolean; error?: string }>({ busy: false });
  const run = (work: () => Promise<unknown>): void => {
    if (running.current) return;
    running.current = true;
    setState({ busy: true });
    const finish = (error?: string) => {
      running.current = false;
      setState({ busy: false, error });
    };
    work().then(
      () => finish(),
      (error) => finish(explain(error)),
    );
  };
  return { ...state, run };
}

/**
 * Gives a request the same idempotency key until it succeeds. When only the answer was lost, the user who sends the
 * same words again does not say them twice.
 */
export function useOnce() {
  const keys = useRef(new Map<string, string>());
  return async <Result,>(request: unknown, send: (options: { idempotencyKey: string }) => Promise<Result>) => {
    const name = JSON.stringify(request);
    const idempotencyKey = keys.current.get(name) ?? newIdempotencyKey();
    keys.current.set(name, idempotencyKey);
    const result = await send({ idempotencyKey });
    keys.current.delete(name);
    return result;
  };
}

/** The change that a checkbox makes to a list. */
export const toggled =
  <Item,>(item: Item) =>
  (list: Item[]): Item[] =>
    list.includes(item) ? list.filter((other) => other !== item) : [...list, item];
