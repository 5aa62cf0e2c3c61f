import { useRef, useState } from 'preact/hooks';
import { type Midturn, MidturnError, type Scope, type Session, type Token } from '../../src/client/client.ts';
import { describeError } from '../../src/client/error.ts';
import { useAction } from '../parts/action.ts';
import { backwards } from '../parts/backwards.ts';
import { CodeBlock } from '../parts/code-block.tsx';
import { Dialog } from '../parts/dialog.tsx';
import { moment } from '../parts/format.ts';
import { Alert, Checkbox, submitting, TextField, toggled } from '../parts/forms.tsx';
import { QrCode } from '../parts/qr-code.tsx';
import { useReading } from '../parts/reading.ts';
import { useAccess } from '../shell/access.ts';
import { serverUrl } from '../shell/address.ts';

type LinkScope = Exclude<Scope, 'sessions'>;

interface Grant {
  scopes: LinkScope[];
  ttl_seconds: number;
  label: string | undefined;
}

const SCOPES: Record<LinkScope, string> = {
  read: 'Watch',
  steer: 'Steer, pause and interrupt, and start a turn if none is running',
  approve: 'Approve tool calls',
  turns: 'Start, queue and cancel turns',
  files: 'Read and change files',
};
const LIFETIMES = { 'An hour': 3600, 'A day': 86_400, 'A week': 604_800 };

const isLoopback = (url: string) =>
  /^https?:\/\/(([^/]*\.)?localhost|127\.[\d.]+|0\.0\.0\.0|\[::1?\])(:|\/|$)/i.test(url);

function explain(error: unknown): string {
  if (!(error instanceof MidturnError && error.code === 'sandbox_required')) return describeError(error);
  return (
    "This session's shell has no sandbox, so whoever can instruct it can act as the server's user. Make a link that " +
    'only watches, install bubblewrap on the server, or accept the risk by starting it with MIDTURN_SANDBOX=off.'
  );
}

const readLinks = (client: Midturn, sessionId: string, signal?: AbortSignal) =>
  backwards((cursor) => client.listSessionTokens(sessionId, { order: 'desc', cursor, signal }))();

/** A link's secret is given only once, so a link whose answer was lost is of no use. The next try revokes it. */
function useMakeLink(sessionId: string) {
  const { client } = useAccess();
  const unanswered = useRef<{ label: string | null; linksBefore: string[] }>(undefined);
  return async (grant: Grant): Promise<Token> => {
    const links = await readLinks(client, sessionId);
    const last = unanswered.current;
    const orphan = last && links.find(({ id, label }) => label === last.label && !last.linksBefore.includes(id));
    if (orphan) await client.revokeSessionToken(sessionId, orphan.id);
    unanswered.current = { label: grant.label ?? null, linksBefore: links.map(({ id }) => id) };
    const link = await client.createSessionToken(sessionId, grant);
    unanswered.current = undefined;
    return link;
  };
}

function GrantForm({ onSubmit }: { onSubmit(grant: Grant): void }) {
  const [scopes, setScopes] = useState<LinkScope[]>(['read', 'steer']);
  const [seconds, setSeconds] = useState(LIFETIMES['A day']);
  const [label, setLabel] = useState('');
  return (
    <form onSubmit={submitting(() => onSubmit({ scopes, ttl_seconds: seconds, label: label.trim() || undefined }))}>
      <TextField label="Label" placeholder="Whom or what it is for" maxLength={256} value={label} onInput={setLabel} />
      <fieldset class="choices">
        <legend>Whoever has the link can, in this session only</legend>
        {(Object.keys(SCOPES) as LinkScope[]).map((scope) => (
          <Checkbox
            key={scope}
            label={SCOPES[scope]}
            checked={scopes.includes(scope)}
            disabled={scope === 'read'}
            onChange={() => setScopes(toggled(scope))}
          />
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
      <TextField
        label="This server's address, as the phone sees it"
        inputMode="url"
        maxLength={300}
        value={address}
        onInput={setAddress}
      />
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

/** The links are read from the server, so that any browser can revoke any link. `newest` is the last that was made here. */
function IssuedLinks({
  sessionId,
  newest,
  onRevoked,
}: {
  sessionId: string;
  newest?: string;
  onRevoked(id: string): void;
}) {
  const { client } = useAccess();
  const action = useAction();
  const [revoked, setRevoked] = useState<string[]>([]);
  const { value: links = [], error } = useReading((signal) => readLinks(client, sessionId, signal), newest);
  const revoke = async (id: string) => {
    await client.revokeSessionToken(sessionId, id).catch((refusal) => {
      if (!(refusal instanceof MidturnError && refusal.code === 'not_found')) throw refusal;
    });
    setRevoked((ids) => [...ids, id]);
    onRevoked(id);
  };
  const live = links.filter(({ id, expires_at }) => !revoked.includes(id) && Date.parse(expires_at) > Date.now());
  return (
    <>
      <Alert text={action.error ?? error} />
      <ul class="rows" aria-label="Links">
        {live.toReversed().map(({ id, label, scopes, expires_at }) => (
          <li key={id}>
            <span>
              <b>{label ?? 'No label'}</b>{' '}
              <span class="muted">
                {scopes.join(', ')} until {moment(expires_at)}
              </span>
            </span>
            <button type="button" class="quiet danger" onClick={() => action.run(() => revoke(id))}>
              Revoke
            </button>
          </li>
        ))}
      </ul>
    </>
  );
}

export function HandOff({ session, onClose }: { session: Session; onClose(): void }) {
  const makeLink = useMakeLink(session.id);
  const [made, setMade] = useState<Token>();
  const action = useAction(undefined, explain);
  const make = (grant: Grant) => action.run(() => makeLink(grant).then(setMade));
  return (
    <Dialog title="Hand off to a phone" onClose={onClose}>
      {made ? <Ticket sessionId={session.id} token={made.token} /> : <GrantForm onSubmit={make} />}
      <Alert text={action.error} />
      <IssuedLinks sessionId={session.id} newest={made?.id} onRevoked={(id) => id === made?.id && setMade(undefined)} />
    </Dialog>
  );
}
