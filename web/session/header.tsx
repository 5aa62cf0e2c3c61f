import { useState } from 'preact/hooks';
import type { Session, Usage } from '../../src/client/client.ts';
import { FileBrowser } from '../files/browser.tsx';
import { useReview } from '../files/review.tsx';
import { ThemeSwitch } from '../parts/brand.tsx';
import { cost, count, inputTokens } from '../parts/format.ts';
import { ConfirmButton } from '../parts/forms.tsx';
import { Icon } from '../parts/icon.tsx';
import { ForkTag, Status, titleOf } from '../parts/status.tsx';
import { useAccess } from '../shell/access.ts';
import { sessionLink } from '../shell/address.ts';
import { NotifyButton, useAttention } from '../shell/attention.tsx';
import { HandOff } from './hand-off.tsx';
import { Settings } from './settings.tsx';

function Tokens({ usage }: { usage: Usage }) {
  const input = inputTokens(usage);
  const cache = `${usage.cache_read_input_tokens} read from the cache, ${usage.cache_creation_input_tokens} written to it`;
  return (
    <span class="usage" title={`${input} input tokens (${cache}) and ${usage.output_tokens} output tokens`}>
      <span>{count(input)} in</span> <span>{count(usage.output_tokens)} out</span>{' '}
      <span>{Math.round((100 * usage.cache_read_input_tokens) / (input || 1))}% cached</span>
    </span>
  );
}

function Budget({ session: { token_budget, usage } }: { session: Session }) {
  if (token_budget === null) return null;
  const left = Math.max(0, token_budget - inputTokens(usage) - usage.output_tokens);
  return <span class="budget">{count(left)} tokens left</span>;
}

export function SignOutOfLink() {
  const { isOverSignIn, signOut } = useAccess();
  // Whoever has only a link needs it again to get back in, so one stray tap must not sign them out.
  if (!isOverSignIn) return <ConfirmButton label="Sign out" confirmation="Forget link" onConfirm={signOut} />;
  return (
    <button type="button" onClick={signOut}>
      Leave link
    </button>
  );
}

export function SessionHeader({ session }: { session: Session }) {
  const { identity, isOperator, can } = useAccess();
  const [open, setOpen] = useState<'files' | 'hand-off' | 'settings'>();
  const close = () => setOpen(undefined);
  const review = useReview();
  const { parent } = session;
  const title = titleOf(session);
  useAttention(session);

  return (
    <header class="session-header">
      {parent && (
        <a class="button quiet" href={sessionLink(parent.session_id)} aria-label="Main session">
          <Icon name="back" />
        </a>
      )}
      {!identity.session_id && !parent && (
        <a class="button quiet back" href="#all" aria-label="All sessions">
          <Icon name="back" />
        </a>
      )}
      <div class="about">
        <h1>{title}</h1>
        <p>
          <span role="status">
            <Status status={session.status} />
          </span>
          <ForkTag session={session} />
          {parent && <span>Sub-agent</span>}
          <span class="model">{session.model === 'demo' ? 'demo (scripted)' : session.model}</span>
          <Tokens usage={session.usage} />
          {!!session.cost && <span class="cost">{cost(session.cost)}</span>}
          <Budget session={session} />
        </p>
      </div>
      {identity.session_id && <ThemeSwitch />}
      <NotifyButton />
      {review && (
        <button type="button" aria-label="All changes" onClick={() => review({ dialog: 'changes' })}>
          <Icon name="changes" />
          <span class="wide-only">All changes</span>
        </button>
      )}
      {can('files') && (
        <button type="button" aria-label="Files" onClick={() => setOpen('files')}>
          <Icon name="folder" />
          <span class="wide-only">Files</span>
        </button>
      )}
      {isOperator && !parent && (
        <button type="button" aria-label="Hand off" onClick={() => setOpen('hand-off')}>
          <Icon name="phone" />
          <span class="wide-only">Hand off</span>
        </button>
      )}
      {can('sessions') && !parent && (
        <button type="button" aria-label="Settings" onClick={() => setOpen('settings')}>
          <Icon name="settings" />
        </button>
      )}
      {identity.session_id && <SignOutOfLink />}
      {open === 'files' && <FileBrowser session={session} onClose={close} />}
      {open === 'hand-off' && <HandOff session={session} onClose={close} />}
      {open === 'settings' && <Settings session={session} onClose={close} />}
    </header>
  );
}
