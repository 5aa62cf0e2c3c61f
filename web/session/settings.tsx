import { useState } from 'preact/hooks';
import type { Session, UpdateSession } from '../../src/client/client.ts';
import { useAction } from '../parts/action.ts';
import { Dialog } from '../parts/dialog.tsx';
import { eraseDurable } from '../parts/durable.ts';
import { Alert, Checkbox, ConfirmButton, submitting, TextField } from '../parts/forms.tsx';
import { useAccess } from '../shell/access.ts';
import { sessionLink } from '../shell/address.ts';
import { describeFork, useFork } from './fork.ts';
import { budgetOf, ModelFields, type ModelText } from './model-fields.tsx';

/** Only what was changed here is saved, so that nothing set elsewhere meanwhile is undone. */
interface Edits extends Partial<ModelText> {
  title?: string;
  approval?: Record<string, boolean>;
}

const approvalAfter = ({ approval }: Session, edits: Edits['approval'] = {}) =>
  [...new Set([...approval, ...Object.keys(edits)])].filter((name) => edits[name] ?? true);

function updateOf({ title, model, budget, approval }: Edits, session: Session): UpdateSession {
  return {
    title: title === undefined ? undefined : title.trim() || null,
    model: model === undefined ? undefined : model.trim() || null,
    token_budget: budget === undefined ? undefined : budgetOf(budget),
    approval: approval && approvalAfter(session, approval),
  };
}

function Facts({ session }: { session: Session }) {
  const { id, workdir, sandboxed, usage, instructions, forked_from } = session;
  const facts = {
    Id: id,
    'Forked from': forked_from && <a href={sessionLink(forked_from)}>{forked_from}</a>,
    Folder: workdir,
    Sandbox: sandboxed ? 'on' : 'off',
    'Allowed hosts': session.network === true ? session.allowed_hosts.join('\n') || 'none' : null,
    Instructions: instructions,
    'Input, not cached': usage.input_tokens,
    'Read from the cache': usage.cache_read_input_tokens,
    'Written to the cache': usage.cache_creation_input_tokens,
    Output: usage.output_tokens,
  };
  return (
    <dl class="facts">
      {Object.entries(facts)
        .filter(([, value]) => value !== null)
        .map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{typeof value === 'number' ? `${value.toLocaleString('en')} tokens` : value}</dd>
          </div>
        ))}
    </dl>
  );
}

function OperatorFields({ session, edits, onEdit }: { session: Session; edits: Edits; onEdit(more: Edits): void }) {
  const approval = approvalAfter(session, edits.approval);
  return (
    <>
      <ModelFields
        model={edits.model ?? session.model}
        budget={edits.budget ?? String(session.token_budget ?? '')}
        onChange={onEdit}
      />
      <fieldset class="choices inline" hidden={!session.tools.length}>
        <legend>Ask before running</legend>
        {session.tools.map((name) => (
          <Checkbox
            key={name}
            label={name}
            checked={approval.includes(name)}
            onChange={(asks) => onEdit({ approval: { ...edits.approval, [name]: asks } })}
          />
        ))}
      </fieldset>
    </>
  );
}

function SessionActions({ session, onDone }: { session: Session; onDone(): void }) {
  const { client, isOperator } = useAccess();
  const forking = useFork(session.id);
  const action = useAction(session.status);
  const compact = () => action.run(() => client.compact(session.id).then(onDone));
  const remove = async () => {
    await client.deleteSession(session.id);
    eraseDurable(session.id);
    location.hash = '';
  };
  return (
    <ul class="rows">
      <li>
        <span class="muted">Go on in a new session, from the last turn that ended. {describeFork(session)}</span>
        <button type="button" aria-busy={forking.busy} onClick={forking.fork}>
          Fork
        </button>
      </li>
      {isOperator && (
        <li>
          <span class="muted">Summarise the history, to make room for the model.</span>
          <button type="button" aria-busy={action.busy} onClick={compact}>
            Compact
          </button>
        </li>
      )}
      <li>
        <span class="muted">Erase the history, and the folder if the server made it.</span>
        <ConfirmButton label="Delete session" confirmation="Delete for good" onConfirm={() => action.run(remove)} />
        <Alert text={action.error ?? forking.error} />
      </li>
    </ul>
  );
}

export function Settings({ session, onClose }: { session: Session; onClose(): void }) {
  const { client, isOperator } = useAccess();
  const [edits, setEdits] = useState<Edits>({});
  const edit = (more: Edits) => setEdits((now) => ({ ...now, ...more }));
  const action = useAction(edits);
  const save = async () => {
    // The page's copy may be behind, and a list is replaced whole.
    const current = edits.approval ? await client.getSession(session.id) : session;
    await client.updateSession(session.id, updateOf(edits, current));
    onClose();
  };
  return (
    <Dialog title="Settings" onClose={onClose}>
      <form onSubmit={submitting(() => action.run(save))}>
        <TextField label="Title" value={edits.title ?? session.title ?? ''} onInput={(title) => edit({ title })} />
        {isOperator && <OperatorFields session={session} edits={edits} onEdit={edit} />}
        <Alert text={action.error} />
        <button type="submit" class="primary" aria-busy={action.busy}>
          Save
        </button>
      </form>
      <SessionActions session={session} onDone={onClose} />
      <Facts session={session} />
    </Dialog>
  );
}
