import { useEffect, useState } from 'preact/hooks';
import { Alert, isSendKey, submitting, useAction, useFocus, useOnce } from '../parts/forms.tsx';
import { Icon } from '../parts/icon.tsx';
import { useStored } from '../parts/storage.ts';
import { useAccess } from './access.ts';
import { sessionLink } from './address.ts';

/** Harmless and slow with any model, which leaves time to steer it. */
const EXAMPLE = 'Count to twenty in the shell, one number a second, then tell me how it went.';
const TITLE_LENGTH = 80;

function titleFrom(prompt: string): string {
  const letters = [...(prompt.trim().split('\n')[0] ?? '')];
  return letters.length > TITLE_LENGTH ? `${letters.slice(0, TITLE_LENGTH).join('')}…` : letters.join('');
}

function StartForm() {
  const { client } = useAccess();
  const [text, setText] = useStored('sessionStorage', 'first prompt', '');
  const [workdir, setWorkdir] = useState('');
  const [careful, setCareful] = useState(false);
  const action = useAction();
  const once = useOnce();

  const start = (prompt: string) =>
    action.run(async () => {
      const settings = {
        title: titleFrom(prompt),
        workdir: workdir.trim() || undefined,
        approval: careful ? ['bash', 'write', 'edit'] : undefined,
      };
      // One key covers both requests, so that trying again after the second has failed makes no second session.
      const id = await once([settings, prompt], async (key) => {
        const session = await client.createSession(settings, key);
        await client.startTurn(session.id, { text: prompt, platform: 'dashboard' }, key);
        return session.id;
      });
      setText((now) => (now === prompt ? '' : now));
      location.hash = sessionLink(id);
    });
  const submit = submitting(() => text.trim() && start(text));

  return (
    <form onSubmit={submit}>
      <div class="box">
        <textarea
          ref={useFocus<HTMLTextAreaElement>()}
          aria-label="First prompt"
          placeholder="What should the agent do?"
          value={text}
          onInput={({ currentTarget }) => setText(() => currentTarget.value)}
          onKeyDown={(event) => isSendKey(event) && submit(event)}
        />
        <div class="controls">
          <button type="button" class={text ? undefined : 'steer'} onClick={() => start(EXAMPLE)}>
            <Icon name="steer" />
            Try a turn you can steer
          </button>
          <button type="submit" class="primary send" disabled={!text.trim()} aria-busy={action.busy}>
            Start
          </button>
        </div>
      </div>
      <Alert text={action.error} />
      <details class="options">
        <summary>Folder and approvals</summary>
        <label class="field">
          Folder to work in
          <input
            placeholder="An absolute path on the server. By default, a new folder"
            value={workdir}
            onInput={(event) => setWorkdir(event.currentTarget.value)}
          />
        </label>
        <label class="check">
          <input type="checkbox" checked={careful} onChange={(event) => setCareful(event.currentTarget.checked)} />
          Ask before running a command or changing a file
        </label>
      </details>
    </form>
  );
}

export function NewSession() {
  const { isOperator } = useAccess();
  useEffect(() => {
    document.title = 'Midturn';
  }, []);
  return (
    <main class="welcome">
      <div>
        <a class="button quiet back" href="#all">
          <Icon name="back" />
          Sessions
        </a>
        <h1>Talk to it while it works.</h1>
        <ol class="line" aria-label="How a steer works">
          <li class="stop prompt">You start a turn.</li>
          <li class="stop call">The agent gets to work, and you watch.</li>
          <li class="stop steer" data-status="delivered">
            <p class="sign">You steer. Nothing is interrupted.</p>
          </li>
          <li class="stop end steered">It reads your words at its next step.</li>
        </ol>
        {isOperator ? (
          <StartForm />
        ) : (
          <p class="aside">This token can watch every session. Choose one from the list.</p>
        )}
      </div>
    </main>
  );
}
