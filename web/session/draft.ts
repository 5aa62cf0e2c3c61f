import { useRef } from 'preact/hooks';
import type { InputBlock, Intent, Steer } from '../../src/client/client.ts';
import { textOf } from '../../src/protocol/text.ts';
import { type Attachment, imagesIn, useAttachments } from '../files/attachments.ts';
import { useDurable } from '../parts/durable.ts';

/** What was chosen for the next steer, and for which turn. With no turn, it is for the next that is on screen. */
export interface Choice {
  intent?: Intent;
  persist?: boolean;
  turnId?: string;
}

/** What comes back into the box with words that were never delivered. */
export interface Reused extends Pick<Choice, 'intent' | 'persist'> {
  attachments?: Attachment[];
}

interface Typed {
  text: string;
  choice?: Choice;
  /** While a pending steer is being edited in the box: which one, its words before, and what the box contained. */
  editing?: { id: string; original: string; shelved: string };
  /** The box contains an edit whose steer left before it was saved. */
  rescued?: boolean;
}

const BLANK: Typed = { text: '' };

const joined = (...texts: string[]) => texts.filter((text) => text.trim()).join('\n');

/** Leaves an edit. Words that were changed and not saved stay in the box. */
const unsaved = ({ text, editing }: Typed) =>
  editing ? joined(editing.shelved, text === editing.original ? '' : text) : text;

/** What is in the input box, which outlives the browser and is the same in every tab. */
export function useDraft(sessionId: string) {
  const [typed, update] = useDurable(`draft ${sessionId}`, BLANK);
  const { attachments, updateAttachments, takeAttachments } = useAttachments(sessionId);
  const box = useRef<HTMLTextAreaElement>(null);
  const replace = (next: (now: Typed) => Typed) => update((now) => ({ choice: now.choice, ...next(now) }));
  return {
    ...typed,
    attachments,
    updateAttachments,
    box,
    type: (text: string) => update((now) => ({ ...now, text, rescued: now.rescued && text !== '' })),
    choose: (choice: Choice) => update((now) => ({ ...now, choice })),
    append(content: InputBlock[], { intent, persist, attachments: files = [] }: Reused = {}) {
      const chosen = (intent || persist !== undefined) && { choice: { intent, persist } };
      replace((now) => ({ text: joined(unsaved(now), textOf(content, '\n')), ...chosen }));
      updateAttachments((now) => [...now, ...imagesIn(content), ...files]);
      box.current?.focus();
    },
    /** Empties the box, and returns what was attached to it. */
    clear() {
      update(() => BLANK);
      return takeAttachments();
    },
    edit({ id, text }: Steer) {
      replace((now) => ({ text: text ?? '', editing: { id, original: text ?? '', shelved: unsaved(now) } }));
      box.current?.focus();
    },
    cancelEdit() {
      replace((now) => ({ text: now.editing?.shelved ?? now.text }));
      box.current?.focus();
    },
    /** Removes the words that were saved, and keeps whatever was typed while they were on their way. */
    finishEdit: (id: string, saved: string) =>
      update((now) => {
        if (now.editing?.id !== id) return now;
        const since = now.text.startsWith(saved) ? now.text.slice(saved.length).trimStart() : now.text;
        return { choice: now.choice, text: joined(now.editing.shelved, since) };
      }),
    rescueEdit: () => replace((now) => ({ text: unsaved(now), rescued: now.text !== now.editing?.original })),
  };
}

export type Draft = ReturnType<typeof useDraft>;
