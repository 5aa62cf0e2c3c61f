import { useEffect, useState } from 'preact/hooks';
import { type Intent, MidturnError, type Session, type Turn } from '../../src/client/client.ts';
import { messageOf } from '../../src/protocol/text.ts';
import { Alert, isSendKey, isTouchOnly, submitting, useAction, useOnce } from '../parts/forms.tsx';
import { Icon } from '../parts/icon.tsx';
import { useAccess } from '../shell/access.ts';
import { activeTurn } from '../transcript/state.ts';
import type { Draft } from './draft.ts';
import type { SessionFeed } from './feed.ts';
import { INTENTS } from './intents.ts';

/** What sending does now. The box and its words stay as this changes. */
const MODES = {
  start: { verb: 'Send', placeholder: 'Start a turn…', hint: 'Once a turn is running, this box steers it.' },
  steer: { verb: 'Steer', placeholder: 'Steer it while it works…', hint: '' },
  queue: { verb: 'Queue', placeholder: 'Queue the next turn…', hint: 'This will start when the running turn ends.' },
  edit: { verb: 'Save', placeholder: '', hint: 'Editing a pending steer. It keeps its place.' },
  wait: {
    verb: 'Steer',
    placeholder: 'No turn to steer just now',
    hint: 'This link can steer a turn, but not start one.',
  },
};

const TOO_LATE = 'That steer is no longer pending, so it was not changed. Your new words are still in the box.';

function explain(error: unknown): string {
  const code = error instanceof MidturnError ? error.code : undefined;
  if (code === 'no_active_turn' || code === 'turn_mismatch') return 'That turn has ended, so this was not sent.';
  if (code === 'steer_not_pending') return TOO_LATE;
  return `Not sent. ${messageOf(error)}`;
}

interface Manner {
  intent: Intent;
  persist: boolean;
}

function SteerOptions({ manner, onChange }: { manner: Manner; onChange(manner: Manner): void }) {
  return (
    <>
      <fieldset class="intents" aria-label="Intent">
        {(Object.keys(INTENTS) as Intent[]).map((intent) => (
          <label key={intent}>
            <input
              type="radio"
              name="intent"
              checked={manner.intent === intent}
              onChange={() => onChange({ ...manner, intent })}
            />
            {INTENTS[intent].name}
          </label>
        ))}
      </fieldset>
      <label class="check">
        <input
          type="checkbox"
          checked={manner.persist}
          onChange={(event) => onChange({ ...manner, persist: event.currentTarget.checked })}
        />
        Keep for later turns
      </label>
    </>
  );
}

function TurnControls({ turn }: { turn: Turn }) {
  const { client } = useAccess();
  const [pausing, interrupting] = [useAction(), useAction()];
  const target = { expected_turn_id: turn.id };
  const verb = turn.status === 'paused' ? 'resume' : 'pause';
  return (
    <div class="turn-controls">
      <Alert text={interrupting.error ?? pausing.error} />
      <button type="button" class="quiet" onClick={() => pausing.run(() => client[verb](turn.session_id, target))}>
        <Icon name={verb} />
        {verb === 'pause' ? 'Pause' : 'Resume'}
      </button>
      <button
        type="button"
        class="quiet danger"
        title="End the turn now: running tools are killed, and pending steers dropped"
        onClick={() => interrupting.run(() => client.interrupt(turn.session_id, target))}
      >
        <Icon name="interrupt" />
        Interrupt
      </button>
    </div>
  );
}

interface Props {
  feed: SessionFeed;
  session: Session;
  draft: Draft;
}

/** Decides what the box does, and does it. Words leave the box only once the server has taken them. */
function useSending({ feed, session, draft }: Props) {
  const { client, can } = useAccess();
  const [chosen, setManner] = useState<Manner>();
  const manner = chosen ?? { intent: 'note', persist: session.persist_steers };
  const action = useAction(explain);
  const once = useOnce();
  const turn = activeTurn(feed.transcript);
  const edited = feed.transcript.steers.get(draft.editing?.id ?? '');
  const { text } = draft;

  const prompt = async () => {
    const request = { text, platform: 'dashboard' };
    feed.showPrompt(await once(request, (key) => client.startTurn(session.id, request, key)), text);
    draft.sent(text);
  };
  const steer = async () => {
    // These words are about the turn on screen, and must not land in another.
    const request = { text, ...manner, expected_turn_id: turn?.id };
    feed.showSteer(await once(request, (key) => client.steer(session.id, request, key)));
    draft.sent(text);
    setManner(undefined);
  };
  const save = async () => {
    const images = edited?.content?.filter((block) => block.type === 'image') ?? [];
    await client.editSteer(session.id, draft.editing?.id ?? '', { content: [{ type: 'text', text }, ...images] });
    draft.closeEdit();
  };

  const isTooLate = Boolean(draft.editing) && edited?.status !== 'pending' && !action.busy;
  useEffect(() => {
    if (isTooLate) draft.rescueEdit();
  }, [isTooLate]);

  let mode: keyof typeof MODES = 'wait';
  if (draft.editing) mode = 'edit';
  else if (turn?.kind === 'regular' && can('steer')) mode = 'steer';
  else if (can('turns')) mode = turn ? 'queue' : 'start';
  const ready = mode !== 'wait' && text.trim() !== '';
  const send = () => ready && action.run(mode === 'edit' ? save : mode === 'steer' ? steer : prompt);
  const queue = mode === 'steer' && can('turns') ? () => ready && action.run(prompt) : undefined;
  return { turn, mode, manner, setManner, action, ready, send, queue };
}

/** The box has the focus on arrival, and `/` brings it back. */
function useBoxFocus({ box }: Draft) {
  useEffect(() => {
    if (!isTouchOnly()) box.current?.focus();
    const onKey = (event: KeyboardEvent) => {
      if (event.key !== '/' || document.activeElement?.matches('textarea, input:not([type]), dialog *')) return;
      event.preventDefault();
      box.current?.focus();
    };
    addEventListener('keydown', onKey);
    return () => removeEventListener('keydown', onKey);
  }, []);
}

export function Composer(props: Props) {
  const { feed, draft } = props;
  const { can } = useAccess();
  const { turn, mode, manner, setManner, action, ready, send, queue } = useSending(props);
  useBoxFocus(draft);
  if (!can('steer') && !can('turns')) {
    return <p class="composer aside">You can watch{can('approve') && ' and answer approvals'}, but not steer.</p>;
  }

  // A button that has sent is disabled, and would drop the focus.
  const press = (act: () => void) => () => {
    if (!isTouchOnly()) draft.box.current?.focus();
    act();
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const pending = [...feed.transcript.steers.values()].findLast(({ status }) => status === 'pending');
    if (isSendKey(event)) (event.altKey && queue ? queue : send)();
    else if (event.key === 'Escape' && mode === 'edit') draft.closeEdit();
    else if (event.key === 'ArrowUp' && mode === 'steer' && !draft.text && pending) draft.edit(pending);
    else return;
    event.preventDefault();
  };

  return (
    <form class="composer" data-mode={mode} onSubmit={submitting(press(send))}>
      <Alert text={action.error ?? (draft.rescued ? TOO_LATE : undefined)} />
      <div class="above">
        <p id="hint">{mode === 'steer' ? INTENTS[manner.intent].effect : MODES[mode].hint}</p>
        {turn && can('steer') && <TurnControls key={turn.id} turn={turn} />}
      </div>
      <div class="box">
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
        <div class="controls">
          {mode === 'steer' && <SteerOptions manner={manner} onChange={setManner} />}
          <span class="send">
            {mode === 'edit' && (
              <button type="button" class="quiet" onClick={press(draft.closeEdit)}>
                Cancel
              </button>
            )}
            {queue && (
              <button type="button" title="Send as the next turn (Alt+Enter)" disabled={!ready} onClick={press(queue)}>
                Queue
              </button>
            )}
            <button
              type="submit"
              class={mode === 'steer' || mode === 'edit' ? 'steer' : 'primary'}
              disabled={!ready}
              aria-busy={action.busy}
            >
              {mode === 'steer' && <Icon name="steer" />}
              {MODES[mode].verb}
            </button>
          </span>
        </div>
      </div>
    </form>
  );
}
