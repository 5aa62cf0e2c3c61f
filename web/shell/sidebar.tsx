import { Brand, ThemeSwitch } from '../parts/brand.tsx';
import { moment } from '../parts/format.ts';
import { Icon } from '../parts/icon.tsx';
import { ForkTag, Status, titleOf } from '../parts/status.tsx';
import { useAccess } from './access.ts';
import { sessionLink } from './address.ts';
import type { useSessions } from './sessions.ts';

export function Sidebar({ list, currentId }: { list: ReturnType<typeof useSessions>; currentId: string | null }) {
  const { can, signOut } = useAccess();
  return (
    <nav class="sidebar" aria-label="Sessions">
      <header>
        <Brand href="#" />
        {can('sessions') && (
          <a class="button" href="#new" aria-label="New session">
            <Icon name="plus" />
            New
          </a>
        )}
      </header>
      <input
        type="search"
        aria-label="Search sessions"
        placeholder="Search titles and ids"
        value={list.search}
        onInput={(event) => list.setSearch(event.currentTarget.value)}
      />
      <ul>
        {list.sessions?.map((session) => (
          <li key={session.id}>
            <a href={sessionLink(session.id)} aria-current={session.id === currentId ? 'page' : undefined}>
              <strong>{titleOf(session)}</strong>
              <Status status={session.status} />
              <ForkTag session={session} />
              <time dateTime={session.updated_at}>{moment(session.updated_at)}</time>
            </a>
          </li>
        ))}
        {list.sessions?.length === 0 && (
          <li class="muted">
            {list.search
              ? 'No title or id has that in it.'
              : 'No sessions yet. Those made through the API show here too.'}
          </li>
        )}
        {list.readMore && (
          <li class="muted">
            <button type="button" class="link" onClick={list.readMore}>
              Show older sessions
            </button>
          </li>
        )}
      </ul>
      {list.error && <p class="muted">{list.error}</p>}
      <footer>
        <a href="docs">API</a>
        <ThemeSwitch />
        <button type="button" class="link" onClick={signOut}>
          Sign out
        </button>
      </footer>
    </nav>
  );
}
