import type { Session, SessionStatus } from '../../src/client/client.ts';

export const STATUS_NAMES: Record<SessionStatus, string> = {
  idle: 'Idle',
  running: 'Running',
  paused: 'Paused',
  waiting: 'Waiting',
};

export const titleOf = (session: Session): string => session.title?.trim() || session.id;

export function Status({ status }: { status: SessionStatus }) {
  return (
    <span class="status" data-status={status}>
      {STATUS_NAMES[status] ?? status}
    </span>
  );
}

/** A fork has its source's title. */
export function ForkTag({ session }: { session: Session }) {
  return session.forked_from && <span class="fork">{session.shares_workdir ? 'Fork, same files' : 'Fork'}</span>;
}
