import { useState } from 'preact/hooks';
import { Brand, ThemeSwitch } from '../parts/brand.tsx';
import { Alert, submitting, useFocus } from '../parts/forms.tsx';

export function SignIn(props: { token: string; error: string | undefined; onSubmit(token: string): void }) {
  const [token, setToken] = useState(props.token);
  return (
    <main class="sign-in">
      <Brand href="./" />
      <h1>Sign in</h1>
      <p>
        Run <code>midturn token</code> on the server's machine, and paste what it prints. It is kept for this tab only.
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
      <footer>
        <a href="docs">API reference</a>
        <ThemeSwitch />
      </footer>
    </main>
  );
}
