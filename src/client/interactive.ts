// The settings for a person who is watching, in a terminal or an editor.
import type { CreateSession, Midturn, Session } from './client.ts';

const MAX_WAIT_MS = 2000;

/** An owner's sessions have the settings of its token. */
export async function createInteractiveSession(midturn: Midturn, settings: CreateSession): Promise<Session> {
  const choosesSettings = (await midturn.whoami()).kind === 'operator';
  return midturn.createSession({
    ...settings,
    ...(choosesSettings && { background_jobs: true, on_restart: 'resume' }),
  });
}

/** The longest that a steer waits for a tool. */
export const maxWaitOf = ({ steer_max_wait_ms }: Session): number =>
  Math.min(steer_max_wait_ms ?? MAX_WAIT_MS, MAX_WAIT_MS);
