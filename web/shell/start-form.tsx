import { useState } from 'preact/hooks';
import type { CreateSession } from '../../src/client/client.ts';
import { newIdempotencyKey } from '../../src/client/http.ts';
import { AttachButton, AttachmentList } from '../files/attach.tsx';
import { useAttaching, useAttachments } from '../files/attachments.ts';
import { useAction } from '../parts/action.ts';
import { useDurable } from '../parts/durable.ts';
import { Alert, Checkbox, isSendKey, submitting, TextField, useFocus } from '../parts/forms.tsx';
import { Icon } from '../parts/icon.tsx';
import { budgetOf, ModelFields } from '../session/model-fields.tsx';
import { addToOutbox, authorOf } from '../session/outbox.ts';
import { useAccess } from './access.ts';
import { sessionLink } from './address.ts';

/** A prompt that is safe, and slow with any model, which leaves time to steer. */
const EXAMPLE = 'Count to twenty in the shell, one number a second, then tell me how it went.';
const TITLE_LENGTH = 80;

const BLANK = { text: '', workdir: '', careful: false, instructions: '', model: '', budget: '' };

/** `attempt` is the request that was last made, so that trying it again makes no second session. */
type Form = typeof BLANK & { attempt?: { request: string; idempotencyKey: string } };

function titleFrom(prompt: string): string {
  const letters = [...(prompt.trim().split('\n')[0] ?? '')];
  return letters.length > TITLE_LENGTH ? `${letters.slice(0, TITLE_LENGTH).join('')}…` : letters.join('');
}

const settingsOf = ({ workdir, careful, instructions, model, budget }: Form): CreateSession => ({
  questions: true,
  workdir: workdir.trim() || undefined,
  approval: careful ? ['bash', 'write', 'edit'] : undefined,
  instructions: instructions.trim() || undefined,
  model: model.trim() || undefined,
  token_budget: budgetOf(budget) ?? undefined,
});

function Options({ form, onChange }: { form: Form; onChange(change: Partial<Form>): void }) {
  // Options that a reload has brought back are in force, so they must be in sight.
  const [isOpen, setOpen] = useState(
    [form.workdir, form.careful, form.instructions, form.model, form.budget].some(Boolean),
  );
  return (
    <details class="options" open={isOpen} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>Folder, approvals and model</summary>
      <TextField
        label="Folder to work in"
        placeholder="An absolute path on the server. By default, a new folder"
        value={form.workdir}
        onInput={(workdir) => onChange({ workdir })}
      />
      <Checkbox
        label="Ask before running a command or changing a file"
        checked={form.careful}
        onChange={(careful) => onChange({ careful })}
      />
      <label class="field">
        Instructions
        <textarea
          placeholder="Added to the system prompt, for the whole session"
          value={form.instructions}
          onInput={(event) => onChange({ instructions: event.currentTarget.value })}
        />
      </label>
      <ModelFields model={form.model} budget={form.budget} onChange={onChange} />
    </details>
  );
}

function useStarting() {
  const { client, identity, isOperator, can } = useAccess();
  const boxId = `new session of ${authorOf(identity)}`;
  const [form, update] = useDurable<Form>(`draft ${boxId}`, BLANK);
  const { takeAttachments, ...files } = useAttachments(boxId);
  const attaching = useAttaching(boxId, form.text);
  const change = (fields: Partial<Form>) => update((now) => ({ ...now, ...fields }));
  const action = useAction(JSON.stringify([form.text, settingsOf(form), files.attachments.length]));

  const start = async (prompt: string) => {
    // An owner's sessions get their settings from the token.
    const settings = { title: titleFrom(prompt), ...(isOperator && settingsOf(form)) };
    const request = JSON.stringify(settings);
    const attempt = form.attempt?.request === request ? form.attempt : { request, idempotencyKey: newIdempotencyKey() };
    change({ attempt });
    // A narrow screen that shows this form only because the list is empty would hide it as soon as the session exists.
    location.replace('#new');
    const { id } = await client.createSession(settings, { idempotencyKey: attempt.idempotencyKey });
    // Files that were attached while the session was being made go with its prompt too.
    await attaching.finished();
    const steer = can('turns') ? undefined : {};
    addToOutbox(identity, { sessionId: id, text: prompt, attachments: takeAttachments(), steer });
    update((now) => (now.text === prompt || !now.text ? BLANK : { ...BLANK, text: now.text }));
    location.hash = sessionLink(id);
  };
  return { form, change, files, attaching, action, start: (prompt: string) => action.run(() => start(prompt)) };
}

export function StartForm() {
  const { isOperator } = useAccess();
  const { form, change, files, attaching, action, start } = useStarting();
  const { text } = form;
  const submit = submitting(() => text.trim() && start(text));
  return (
    <form onSubmit={submit}>
      <div class="box">
        <AttachmentList items={files.attachments} update={files.updateAttachments} />
        <textarea
          ref={useFocus<HTMLTextAreaElement>()}
          aria-label="First prompt"
          placeholder="What should the agent do?"
          value={text}
          onInput={({ currentTarget }) => change({ text: currentTarget.value })}
          onKeyDown={(event) => isSendKey(event) && submitting(() => event.currentTarget.form?.requestSubmit())(event)}
        />
        <AttachButton isBusy={attaching.busy} onFiles={attaching.add} />
        <div class="controls">
          <button
            type="button"
            class={text ? undefined : 'steer'}
            onClick={({ currentTarget }) => currentTarget.form?.reportValidity() && start(EXAMPLE)}
          >
            <Icon name="steer" />
            Try a turn you can steer
          </button>
          <button type="submit" class="primary send" disabled={!text.trim()} aria-busy={action.busy}>
            Start
          </button>
        </div>
      </div>
      <Alert text={action.error ?? attaching.error} />
      {isOperator && <Options form={form} onChange={change} />}
    </form>
  );
}
