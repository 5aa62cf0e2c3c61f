import { useEffect } from 'preact/hooks';
import { activeTurn, MidturnError, type Session, type Transcript, type Turn } from '../../src/client/client.ts';
import { describeError } from '../../src/client/error.ts';
import { maxWaitOf } from '../../src/client/steers.ts';
import { steerOptions } from '../../src/protocol/intents.ts';
import { isBlank } from '../../src/protocol/text.ts';
import { contentOf, imagesIn } from '../files/attachments.ts';
import { useAction } from '../parts/action.ts';
import { useAccess } from '../shell/access.ts';
import type { Choice, Draft } from './draft.ts';
import { INTENTS } from './intents.ts';
import { addToOutbox, amendEntry, type Entry } from './outbox.ts';

export type Mode = 'start' | 'steer' | 'answer' | 'queue' | 'edit' | 'wait' | 'late';

const TOO_LATE = 'That steer is no longer pending, so it was not changed. Your new words are still in the box.';

const explain = (error: unknown) =>
  error instanceof MidturnError && error.code === 'steer_not_pending' ? TOO_LATE : `Not saved. ${describeError(error)}`;

/** Whether the words were meant to cut short a turn that has ended. With no turn, all but a Stop make a good prompt. */
function isLate({ intent, turnId }: Choice, turn: Turn | undefined): boolean {
  if (!intent || !INTENTS[intent].isForOneTurn) return false;
  return turn ? turn.id !== (turnId ?? turn.id) : intent === 'stop';
}

const isAsking = (turn: Turn) => turn.waiting_for.some((call) => call.for === 'answer');

/** Saves the edit that is in the box, or gives its words back if its steer leaves first. */
function useEditing(sessionId: string, transcript: Transcript, draft: Draft) {
  const { client } = useAccess();
  const action = useAction(draft.editing?.id, explain);
  const edited = transcript.steers.get(draft.editing?.id ?? '');
  // A hidden tab may not have heard of the steer that another tab is editing.
  const isTooLate = edited !== undefined && edited.status !== 'pending' && !action.busy;
  useEffect(() => {
    if (!isTooLate) return;
    // The edit was saved after all, and only the answer was lost.
    if (edited?.text === draft.text) draft.finishEdit(edited.id, draft.text);
    else draft.rescueEdit();
  }, [isTooLate]);
  const save = async () => {
    if (!edited) return draft.rescueEdit();
    const words = { text: draft.text, attachments: imagesIn(edited.content ?? []) };
    await client.editSteer(sessionId, edited.id, { content: contentOf(words.text, words.attachments) });
    amendEntry({ sessionId, key: edited.client_id ?? '' }, words);
    draft.finishEdit(edited.id, draft.text);
  };
  return { save: () => action.run(save), busy: action.busy, error: draft.rescued ? TOO_LATE : action.error };
}

/** Decides what the box does, and does it. */
export function useSending(session: Session, transcript: Transcript, draft: Draft) {
  const { can, identity } = useAccess();
  const editing = useEditing(session.id, transcript, draft);
  const turn = activeTurn(transcript);
  const { text, attachments, choice = {} } = draft;
  const settings = steerOptions(session, choice);
  // A plain steer names no intent, so that it also answers a question that waits.
  const intent = settings.intent === session.steer_intent ? undefined : settings.intent;
  const choose = (more: Choice) => draft.choose({ ...choice, ...more, turnId: turn?.id });
  useEffect(() => {
    if (choice.intent && !choice.turnId && turn && !document.hidden) choose({});
  }, [draft.choice, turn?.id]);

  let mode: Mode = 'start';
  if (draft.editing) mode = 'edit';
  else if (isLate({ ...choice, intent }, turn)) mode = 'late';
  else if (turn?.kind === 'regular' && can('steer')) mode = !intent && isAsking(turn) ? 'answer' : 'steer';
  else if (turn) mode = can('turns') ? 'queue' : 'wait';

  const post = (steer?: Entry['steer']) => {
    addToOutbox(identity, { sessionId: session.id, text, attachments, steer });
    draft.clear();
  };
  const max_wait_ms = maxWaitOf(session, settings.intent);
  // These words are about the turn on screen, and must not land in another.
  const steer = () => post({ intent, persist: choice.persist, max_wait_ms, expected_turn_id: turn?.id });
  const sends: Record<Mode, (() => void) | undefined> = {
    // In an idle session, a steer becomes a prompt.
    start: () => post(can('turns') ? undefined : { max_wait_ms }),
    steer,
    answer: steer,
    queue: () => post(),
    edit: editing.save,
    wait: undefined,
    late: undefined,
  };
  return {
    turn,
    mode,
    settings,
    editing,
    choose,
    isReady: sends[mode] !== undefined && (!isBlank(text) || (mode !== 'edit' && attachments.length > 0)),
    send: sends[mode],
    queue: sends[mode] === steer && can('turns') && !session.parent ? sends.queue : undefined,
  };
}
