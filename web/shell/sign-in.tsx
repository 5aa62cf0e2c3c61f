import { useState } from 'preact/hooks';
import { Brand, ThemeSwitch } from '../parts/brand.tsx';
import { Alert, submitting, useFocus } from '../parts/forms.tsx';
import { UnsentWords } from '../session/unsent-words.tsx';
import type { Exit } from './access.ts';

export function SignIn(props: { error: string | undefined; onSubmit(token: string): void }) {
  const [token, setToken] = useState('');
  return (
    <main class="sign-in">
      <Brand href="./" />
      <h1>Sign in</h1>
      <p>
        On the server's machine, run <code>midturn token</code>, or <code>node dist/cli.js token</code> in a checkout,
        and paste what it prints. It is kept until you close the last tab.
      </p>
      <form onSubmit={submitting(() => props.onSubmit(token.trim()))}>
        <label class="field">
          Token
          <input
            ref={useFocus<HTMLInputElement>()}
            type="password"
            autocomplete="current-password"
            required
            value={token}
            onInput={(event) => setToken(event.currentTarget.value)}
          />
        </label>
        <Alert text={props.error} />
        <button type="submit" class="primary">
          Sign in
        </button>
      </form>
      <p class="muted">Were you sent a link? Open it again: the address bar does not keep its token.</p>
      <footer>
        <a href="docs">API reference</a>
        <ThemeSwitch />
      </footer>
    </main>
  );
}

export function Connecting({ outage, sessionId }: { outage: string | undefined; sessionId: string | null }) {
  return (
    <main class="splash">
      <p role="status">Connecting…</p>
      <Alert text={outage} />
      {outage && sessionId && <UnsentWords sessionId={sessionId} />}
    </main>
  );
}

export function LinkEnded({ sessionId, isOverSignIn, signOut }: Exit & { sessionId: string | null }) {
  return (
    <main class="sign-in">
      <Brand href="./" />
      <h1>This link has ended</h1>
      <p role="alert">It has expired, or been revoked. Ask whoever sent it for a new one.</p>
      {sessionId && <UnsentWords sessionId={sessionId} />}
      <footer>
        <button type="button" class="link" onClick={signOut}>
          {isOverSignIn ? 'Leave link' : 'Sign in with a token'}
        </button>
        <ThemeSwitch />
      </footer>
    </main>
  );
}
