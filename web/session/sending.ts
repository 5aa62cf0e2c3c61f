import { useEffect } from 'preact/hooks';
import {
  activeTurn,
  type Intent,
  MidturnError,
  type Session,
  type Transcript,
  type Turn,
} from '../../src/client/client.ts';
import { maxWaitOf } from '../../src/client/steers.ts';
import { steerOptions } from '../../src/protocol/intents.ts';
import { messageOf, textBlock } from '../../src/protocol/text.ts';
import { contentOf } from '../files/attachments.ts';
import { useAction } from '../parts/action.ts';
import { useAccess } from '../shell/access.ts';
import type { Choice, Draft } from './draft.ts';
import { INTENTS } from './intents.ts';
import { addToOutbox, type Entry } from './outbox.tsx';

export type Mode = 'start' | 'steer' | 'queue' | 'edit' | 'wait';

export interface SteerSettings {
  intent: Intent;
  persist: boolean;
}

const TOO_LATE = 'That steer is no longer pending, so it was not changed. Your new words are still in the box.';

const explain = (error: unknown) =>
  error instanceof MidturnError && error.code === 'steer_not_pending' ? TOO_LATE : `Not saved. ${messageOf(error)}`;

function steerSettingsOf({ intent, persist, turnId }: Choice, session: Session, turn: Turn | undefined): SteerSettings {
  const hasLapsed = intent && INTENTS[intent].isForOneTurn && turnId !== turn?.id;
  const options = steerOptions(session, { intent: hasLapsed ? undefined : intent, persist });
  return { intent: options.intent, persist: options.persist };
}

/** Saves the edit that is in the box, or gives its words back if its steer leaves first. */
function useEditing(sessionId: string, transcript: Transcript, draft: Draft) {
  const { client } = useAccess();
  const action = useAction(draft.editing?.id, explain);
  const edited = transcript.steers.get(draft.editing?.id ?? '');
  const isTooLate = Boolean(draft.editing) && edited?.status !== 'pending' && !action.busy;
  useEffect(() => {
    if (!isTooLate) return;
    // The edit was saved after all, and only the answer was lost.
    if (edited?.text === draft.text) draft.finishEdit(edited.id, draft.text);
    else draft.rescueEdit();
  }, [isTooLate]);
  const save = async () => {
    if (!edited) return;
    const images = edited.content?.filter((block) => block.type === 'image') ?? [];
    await client.editSteer(sessionId, edited.id, { content: [textBlock(draft.text), ...images] });
    draft.finishEdit(edited.id, draft.text);
  };
  return { save: () => action.run(save), busy: action.busy, error: draft.rescued ? TOO_LATE : action.error };
}

/** Decides what the box does, and does it. */
export function useSending(session: Session, transcript: Transcript, draft: Draft) {
  const { can } = useAccess();
  const editing = useEditing(session.id, transcript, draft);
  const turn = activeTurn(transcript);
  const settings = steerSettingsOf(draft.choice ?? {}, session, turn);
  const content = contentOf(draft.text, draft.editing ? [] : draft.attachments);

  let mode: Mode = 'start';
  if (draft.editing) mode = 'edit';
  else if (turn?.kind === 'regular' && can('steer')) mode = 'steer';
  else if (turn) mode = can('turns') ? 'queue' : 'wait';

  const post = (steer?: Entry['steer']) => {
    addToOutbox({ sessionId: session.id, content, steer });
    draft.clear();
  };
  const max_wait_ms = maxWaitOf(session, settings.intent);
  const intent = settings.intent === session.steer_intent ? undefined : settings.intent;
  const sends: Record<Mode, (() => void) | undefined> = {
    // In an idle session, a steer becomes a prompt.
    start: () => post(can('turns') ? undefined : { max_wait_ms }),
    // These words are about the turn on screen, and must not land in another.
    steer: () => post({ ...settings, intent, max_wait_ms, expected_turn_id: turn?.id }),
    queue: () => post(),
    edit: editing.save,
    wait: undefined,
  };
  return {
    turn,
    mode,
    settings,
    editing,
    choose: (choice: Choice) => draft.choose({ ...draft.choice, intent: settings.intent, ...choice, turnId: turn?.id }),
    isReady: mode !== 'wait' && content.length > 0,
    send: sends[mode],
    queue: mode === 'steer' && can('turns') ? sends.queue : undefined,
  };
}
