import { useState } from 'preact/hooks';
import type { Session } from '../../src/client/client.ts';
import { Dialog } from '../parts/dialog.tsx';
import { Alert, submitting, toggled, useAction } from '../parts/forms.tsx';
import { useAccess } from '../shell/access.ts';

function Facts({ session: { id, workdir, sandboxed, model, usage } }: { session: Session }) {
  const facts = {
    Id: id,
    Model: model,
    Folder: workdir,
    Sandbox: sandboxed ? 'on' : 'off',
    'Input, not cached': usage.input_tokens,
    'Read from the cache': usage.cache_read_input_tokens,
    'Written to the cache': usage.cache_creation_input_tokens,
    Output: usage.output_tokens,
  };
  return (
    <dl class="facts">
      {Object.entries(facts).map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{typeof value === 'number' ? `${value.toLocaleString('en')} tokens` : value}</dd>
        </div>
      ))}
    </dl>
  );
}

export function Settings({ session, onClose }: { session: Session; onClose(): void }) {
  const { client } = useAccess();
  const [title, setTitle] = useState(session.title ?? '');
  const [approval, setApproval] = useState(session.approval);
  const [sure, setSure] = useState(false);
  const action = useAction();
  const save = async () => {
    await client.updateSession(session.id, { title: title.trim() || null, approval });
    onClose();
  };
  const remove = async () => {
    await client.deleteSession(session.id);
    location.hash = '';
  };
  // The second half of a double click is no confirmation.
  const onDelete = (click: MouseEvent) => (sure && click.detail < 2 ? action.run(remove) : setSure(true));
  return (
    <Dialog title="Settings" onClose={onClose}>
      <form onSubmit={submitting(() => action.run(save))}>
        <label class="field">
          Title
          <input value={title} onInput={(event) => setTitle(event.currentTarget.value)} />
        </label>
        <fieldset class="choices inline" hidden={!session.tools.length}>
          <legend>Ask before running</legend>
          {session.tools.map((name) => (
            <label key={name} class="check">
              <input type="checkbox" checked={approval.includes(name)} onChange={() => setApproval(toggled(name))} />
              {name}
            </label>
          ))}
        </fieldset>
        <Facts session={session} />
        <Alert text={action.error} />
        {sure && <Alert text="This erases the history, and the folder too if the server made it." />}
        <footer>
          <button type="button" class="quiet danger" onClick={onDelete}>
            {sure ? 'Delete for good' : 'Delete session'}
          </button>
          <button type="submit" class="primary">
            Save
          </button>
        </footer>
      </form>
    </Dialog>
  );
}
