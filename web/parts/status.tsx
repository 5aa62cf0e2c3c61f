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
