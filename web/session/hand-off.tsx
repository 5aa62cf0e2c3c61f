import { useState } from 'preact/hooks';
import { MidturnError, type Scope, type Session, type Token } from '../../src/client/client.ts';
import { messageOf } from '../../src/protocol/text.ts';
import { CodeBlock } from '../parts/code-block.tsx';
import { Dialog } from '../parts/dialog.tsx';
import { moment } from '../parts/format.ts';
import { Alert, submitting, toggled, useAction } from '../parts/forms.tsx';
import { QrCode } from '../parts/qr-code.tsx';
import { useStored } from '../parts/storage.ts';
import { useAccess } from '../shell/access.ts';
import { serverUrl } from '../shell/address.ts';

const SCOPES: Partial<Record<Scope, string>> = {
  read: 'Watch',
  steer: 'Steer, pause and interrupt',
  approve: 'Approve tool calls',
  turns: 'Start turns',
  files: 'Read and change files',
};
const LIFETIMES = { 'An hour': 3600, 'A day': 86_400, 'A week': 604_800 };

/** The API lists no tokens, so this browser remembers those that it made, without their secrets, to revoke them. */
type Issued = Omit<Token, 'token'>;

const isLoopback = (url: string) =>
  /^https?:\/\/(([^/]*\.)?localhost|127\.[\d.]+|0\.0\.0\.0|\[::1?\])(:|\/|$)/i.test(url);

function explain(error: unknown): string {
  if (!(error instanceof MidturnError && error.code === 'sandbox_required')) return messageOf(error);
  return (
    "This session's shell has no sandbox, so whoever can instruct it can act as the server's user. Make a link that " +
    'only watches, install bubblewrap on the server, or accept the risk by starting it with MIDTURN_SANDBOX=off.'
  );
}

function GrantForm({ onSubmit }: { onSubmit(scopes: Scope[], seconds: number): void }) {
  const [scopes, setScopes] = useState<Scope[]>(['read', 'steer']);
  const [seconds, setSeconds] = useState(LIFETIMES['A day']);
  return (
    <form onSubmit={submitting(() => onSubmit(scopes, seconds))}>
      <fieldset class="choices">
        <legend>Whoever has the link can, in this session only</legend>
        {(Object.keys(SCOPES) as Scope[]).map((scope) => (
          <label key={scope} class="check">
            <input
              type="checkbox"
              checked={scopes.includes(scope)}
              disabled={scope === 'read'}
              onChange={() => setScopes(toggled(scope))}
            />
            {SCOPES[scope]}
          </label>
        ))}
      </fieldset>
      <footer>
        <label class="field">
          Lasts for
          <select value={seconds} onChange={(event) => setSeconds(Number(event.currentTarget.value))}>
            {Object.entries(LIFETIMES).map(([name, value]) => (
              <option key={name} value={value}>
                {name}
              </option>
            ))}
          </select>
        </label>
        <button type="submit" class="primary">
          Make link
        </button>
      </footer>
    </form>
  );
}

function Ticket({ sessionId, token }: { sessionId: string; token: string }) {
  const [address, setAddress] = useState(serverUrl);
  const root = address
    .trim()
    .replace(/^(?!https?:\/\/)/i, 'http://')
    .replace(/\/*$/, '/');
  const link = `${root}#${new URLSearchParams({ session: sessionId, token })}`;
  return (
    <div class="ticket">
      <QrCode text={link} />
      <CodeBlock label="Shown only this once" text={link} />
      <label class="field">
        This server's address, as the phone sees it
        <input
          inputMode="url"
          maxLength={300}
          value={address}
          onInput={(event) => setAddress(event.currentTarget.value)}
        />
      </label>
      {isLoopback(root) && (
        <p class="caution">
          A phone cannot reach this address: it means "this machine". Start the server with <code>--host 0.0.0.0</code>{' '}
          or put it behind a proxy or tunnel, then enter that address above.
        </p>
      )}
      {!isLoopback(root) && /^http:/i.test(root) && (
        <p class="caution">This address is not encrypted. Use it only on a network that you trust.</p>
      )}
    </div>
  );
}

export function HandOff({ session, onClose }: { session: Session; onClose(): void }) {
  const { client } = useAccess();
  const [made, setMade] = useState<Token>();
  const [issued, update] = useStored<Issued[]>('localStorage', `links ${session.id}`, []);
  const action = useAction(explain);
  const isLive = (link: Issued) => Date.parse(link.expires_at) > Date.now();

  const make = async (scopes: Scope[], ttl_seconds: number) => {
    const { token, ...link } = await client.createSessionToken(session.id, { scopes, ttl_seconds });
    update((links) => [link, ...links.filter(isLive)]);
    setMade({ ...link, token });
  };
  const revoke = async (id: string) => {
    await client.revokeSessionToken(session.id, id).catch((error) => {
      if (!(error instanceof MidturnError && error.code === 'not_found')) throw error;
    });
    update((links) => links.filter((link) => link.id !== id));
    if (made?.id === id) setMade(undefined);
  };

  return (
    <Dialog title="Hand off to a phone" onClose={onClose}>
      {made ? (
        <Ticket sessionId={session.id} token={made.token} />
      ) : (
        <GrantForm onSubmit={(scopes, seconds) => action.run(() => make(scopes, seconds))} />
      )}
      <Alert text={action.error} />
      <ul class="issued" aria-label="Links made in this browser">
        {issued.filter(isLive).map(({ id, scopes, expires_at }) => (
          <li key={id}>
            <span>
              <b>{scopes.join(', ')}</b> until {moment(expires_at)}
            </span>
            <button type="button" class="quiet danger" onClick={() => action.run(() => revoke(id))}>
              Revoke
            </button>
          </li>
        ))}
      </ul>
    </Dialog>
  );
}
