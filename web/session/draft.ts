import { useRef } from 'preact/hooks';
import type { Steer } from '../../src/client/client.ts';
import { useStored } from '../parts/storage.ts';

interface Typed {
  text: string;
  /** While a pending steer is being edited in the box: which one, its words before, and what the box contained. */
  editing?: { id: string; original: string; shelved: string };
  /** The box contains an edit whose steer left before it was saved. */
  rescued?: boolean;
}

const joined = (...texts: string[]) => texts.filter((text) => text.trim()).join('\n');

/** What is in the input box. It outlives a failed request, a reload and a visit to another session. */
export function useDraft(sessionId: string) {
  const [typed, update] = useStored<Typed>('sessionStorage', `draft ${sessionId}`, { text: '' });
  const box = useRef<HTMLTextAreaElement>(null);
  /** Leaves an edit. Words that were changed and not saved stay in the box. */
  const unsaved = ({ text, editing }: Typed) =>
    editing ? joined(editing.shelved, text === editing.original ? '' : text) : text;
  return {
    ...typed,
    box,
    type: (text: string) => update((now) => ({ ...now, text, rescued: now.rescued && text !== '' })),
    append(text: string) {
      update((now) => ({ text: joined(unsaved(now), text) }));
      box.current?.focus();
    },
    /** Removes what the server has taken, and keeps whatever was typed while it was on its way. */
    sent: (text: string) =>
      update((now) => ({ ...now, text: now.text.slice(now.text.startsWith(text) ? text.length : 0), rescued: false })),
    edit({ id, text }: Steer) {
      update((now) => ({ text: text ?? '', editing: { id, original: text ?? '', shelved: unsaved(now) } }));
      box.current?.focus();
    },
    closeEdit: () => update((now) => ({ text: now.editing?.shelved ?? now.text })),
    rescueEdit: () => update((now) => ({ text: unsaved(now), rescued: now.text !== now.editing?.original })),
  };
}

export type Draft = ReturnType<typeof useDraft>;
