import { useEffect } from 'preact/hooks';
import type { Intent, Session, Steer, Transcript, Turn } from '../../src/client/client.ts';
import { AttachButton, AttachmentList } from '../files/attach.tsx';
import { releaseFiles, useAttaching } from '../files/attachments.ts';
import { Alert, Checkbox, isSendKey, isTouchOnly, submitting } from '../parts/forms.tsx';
import { Icon } from '../parts/icon.tsx';
import { useAccess } from '../shell/access.ts';
import type { Choice, Draft } from './draft.ts';
import { INTENTS } from './intents.ts';
import { type Mode, useSending } from './sending.ts';
import { TurnControls } from './turn-controls.tsx';

/** What sending does now. The box and its words stay as this changes. */
const MODES: Record<Mode, { verb: string; placeholder: string; hint: string }> = {
  start: { verb: 'Send', placeholder: 'Start a turn…', hint: 'Once a turn is running, this box steers it.' },
  steer: { verb: 'Steer', placeholder: 'Steer it while it works…', hint: '' },
  answer: { verb: 'Answer', placeholder: 'Answer its question…', hint: 'It is waiting for your answer.' },
  queue: { verb: 'Queue', placeholder: 'Queue the next turn…', hint: 'This will start when the running turn ends.' },
  edit: { verb: 'Save', placeholder: '', hint: 'Editing a pending steer. It keeps its place.' },
  wait: { verb: 'Send', placeholder: '', hint: 'This can be sent once the history has been summarised.' },
  late: { verb: '', placeholder: '', hint: '' },
};

function hintOf(mode: Mode, intent: Intent, turn: Turn | undefined): string {
  if (mode !== 'steer') return MODES[mode].hint;
  return turn?.status === 'paused' && intent !== 'stop' ? 'It reads this when you resume.' : INTENTS[intent].effect;
}

interface OptionsProps {
  /** The intent of a plain steer. */
  plain: Intent;
  settings: Pick<Steer, 'intent' | 'persist'>;
  onChoose(choice: Choice): void;
}

function SteerOptions({ plain, settings, onChoose }: OptionsProps) {
  const others = (Object.keys(INTENTS) as Intent[]).filter((intent) => intent !== plain);
  return (
    <>
      <select
        class="intents"
        aria-label="Kind of steer"
        data-plain={settings.intent === plain}
        value={settings.intent}
        onChange={(event) => onChoose({ intent: event.currentTarget.value as Intent })}
      >
        <option value={plain}>Plain steer</option>
        {others.map((intent) => (
          <option key={intent} value={intent}>
            {INTENTS[intent].name}: {INTENTS[intent].use}
          </option>
        ))}
      </select>
      <Checkbox label="Keep for later turns" checked={settings.persist} onChange={(persist) => onChoose({ persist })} />
    </>
  );
}

/** In place of the buttons that send, so that a press that was meant for them starts nothing. */
function LateButtons({ draft }: { draft: Draft }) {
  return (
    <span class="late">
      <button type="button" onClick={() => draft.choose({})}>
        Keep the words
      </button>
      <button type="button" class="quiet" onClick={() => releaseFiles(draft.clear())}>
        Discard
      </button>
    </span>
  );
}

/** The box has the focus on arrival, and `/` brings it back. */
function useBoxFocus({ box }: Draft) {
  useEffect(() => {
    if (!isTouchOnly()) box.current?.focus();
    const onKey = (event: KeyboardEvent) => {
      const isTyping = document.activeElement?.matches('textarea, input:not([type]), [type=search], dialog *');
      if (event.key !== '/' || isTyping) return;
      event.preventDefault();
      box.current?.focus();
    };
    addEventListener('keydown', onKey);
    return () => removeEventListener('keydown', onKey);
  }, []);
}

interface ButtonsProps {
  mode: Mode;
  isReady: boolean;
  isBusy: boolean;
  onCancel(): void;
  onQueue: (() => void) | undefined;
}

function SendButtons({ mode, isReady, isBusy, onCancel, onQueue }: ButtonsProps) {
  return (
    <span class="send">
      {mode === 'edit' && (
        <button type="button" class="quiet" onClick={onCancel}>
          Cancel
        </button>
      )}
      {onQueue && (
        <button type="button" title="Send as the next turn (Alt+Enter)" disabled={!isReady} onClick={onQueue}>
          Queue
        </button>
      )}
      <button
        type="submit"
        class={['steer', 'answer', 'edit'].includes(mode) ? 'steer' : 'primary'}
        disabled={!isReady}
        aria-busy={isBusy}
      >
        {mode === 'steer' && <Icon name="steer" />}
        {MODES[mode].verb}
      </button>
    </span>
  );
}

export function Composer({ session, transcript, draft }: { session: Session; transcript: Transcript; draft: Draft }) {
  const { can } = useAccess();
  const { turn, mode, settings, choose, editing, send, queue, ...sending } = useSending(session, transcript, draft);
  const attaching = useAttaching(session.id, draft.text);
  const late = mode === 'late' ? `The turn that this ${INTENTS[settings.intent].name} was for has ended.` : undefined;
  const isReady = sending.isReady && !attaching.busy;
  useBoxFocus(draft);

  // A button that has sent is disabled, and would drop the focus.
  const press = (act: (() => void) | undefined) => () => {
    if (!isTouchOnly()) draft.box.current?.focus();
    if (isReady) act?.();
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const pending = [...transcript.steers.values()].findLast(({ status }) => status === 'pending');
    if (isSendKey(event)) press((event.altKey && queue) || send)();
    else if (event.key === 'Escape' && mode === 'edit') draft.cancelEdit();
    else if (event.key === 'ArrowUp' && mode === 'steer' && !draft.text && pending) draft.edit(pending);
    else return;
    event.preventDefault();
  };

  return (
    <form class="composer" data-mode={mode} onSubmit={submitting(press(send))}>
      <Alert text={late ?? editing.error ?? attaching.error} />
      <div class="above">
        <p id="hint">{hintOf(mode, settings.intent, turn)}</p>
        {turn && can('steer') && <TurnControls key={turn.id} turn={turn} />}
      </div>
      <div class="box">
        {mode !== 'edit' && <AttachmentList items={draft.attachments} update={draft.updateAttachments} />}
        <textarea
          ref={draft.box}
          rows={1}
          aria-label="Message"
          aria-describedby="hint"
          aria-keyshortcuts="/"
          placeholder={MODES[mode].placeholder}
          value={draft.text}
          onInput={(event) => draft.type(event.currentTarget.value)}
          onKeyDown={onKeyDown}
        />
        {mode !== 'edit' && <AttachButton isBusy={attaching.busy} onFiles={attaching.add} />}
        <div class="controls">
          {(mode === 'steer' || mode === 'answer') && (
            <SteerOptions plain={session.steer_intent} settings={settings} onChoose={choose} />
          )}
          {mode === 'late' ? (
            <LateButtons draft={draft} />
          ) : (
            <SendButtons
              mode={mode}
              isReady={isReady}
              isBusy={editing.busy}
              onCancel={draft.cancelEdit}
              onQueue={queue && press(queue)}
            />
          )}
        </div>
      </div>
    </form>
  );
}
