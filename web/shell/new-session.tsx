import { Icon } from '../parts/icon.tsx';
import { useAccess } from './access.ts';
import { StartForm } from './start-form.tsx';

export function NewSession() {
  const { can } = useAccess();
  return (
    <main class="welcome">
      <div>
        <a class="button quiet back" href="#all">
          <Icon name="back" />
          Sessions
        </a>
        <h1>Talk to it while it works.</h1>
        <ol class="line" aria-label="How a steer works">
          <li class="row prompt">You start a turn.</li>
          <li class="row call">The agent gets to work, and you watch.</li>
          <li class="row steer" data-status="delivered">
            <p class="sign">You steer. Nothing is interrupted.</p>
          </li>
          <li class="row end steered">It reads your words at once.</li>
        </ol>
        {can('sessions') ? (
          <StartForm />
        ) : (
          <p class="muted">This token cannot make sessions. Choose one from the list.</p>
        )}
      </div>
    </main>
  );
}
