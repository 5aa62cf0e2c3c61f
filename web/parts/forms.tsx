import type { ComponentProps } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';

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

/** A button for what cannot be undone. The first press only changes its words. */
export function ConfirmButton(props: { label: string; confirmation: string; onConfirm(): void }) {
  const [isAsking, setAsking] = useState(false);
  return (
    <button
      type="button"
      class={isAsking ? 'danger' : 'quiet danger'}
      aria-live="polite"
      onClick={() => (isAsking ? props.onConfirm() : setAsking(true))}
      onBlur={() => setAsking(false)}
    >
      {isAsking ? props.confirmation : props.label}
    </button>
  );
}

type FieldProps = { label: string; onInput(value: string): void } & Pick<
  ComponentProps<'input'>,
  'value' | 'placeholder' | 'maxLength' | 'inputMode' | 'pattern' | 'title'
>;

export function TextField({ label, onInput, ...attributes }: FieldProps) {
  return (
    <label class="field">
      {label}
      <input {...attributes} onInput={(event) => onInput(event.currentTarget.value)} />
    </label>
  );
}

export function Checkbox(props: { label: string; checked: boolean; disabled?: boolean; onChange(on: boolean): void }) {
  const { label, onChange, ...attributes } = props;
  return (
    <label class="check">
      <input type="checkbox" {...attributes} onChange={(event) => onChange(event.currentTarget.checked)} />
      {label}
    </label>
  );
}

/** Small actions in a line of text, by their names. One that is false is not offered. */
export function Links({ actions }: { actions: Record<string, (() => void) | false> }) {
  return Object.entries(actions).map(
    ([name, act]) =>
      act && (
        <button key={name} type="button" class="link" onClick={act}>
          {name}
        </button>
      ),
  );
}

/** The change that a checkbox makes to a list. */
export const toggled =
  <Item,>(item: Item) =>
  (list: Item[]): Item[] =>
    list.includes(item) ? list.filter((other) => other !== item) : [...list, item];
