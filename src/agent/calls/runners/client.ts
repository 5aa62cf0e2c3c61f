// A call of one of the session's `client_tools`. The caller runs it, and posts its result before the call's deadline.

import type { Runner, SessionState } from '../../state.ts';
import { waitForAnswer } from '../answers.ts';
import { CLIENT_UNKNOWN } from '../jobs.ts';
import { finishCall } from '../results.ts';

export function clientRunner({ settings }: SessionState, name: string): Runner | undefined {
  const definition = settings.client_tools.find((tool) => tool.name === name);
  if (!definition) return undefined;
  return {
    runsOn: 'client',
    definition,
    start: (session, turn, call) => waitForAnswer(session, turn, call, 'running'),
    endWait: (session, turn, call) => finishCall(session, turn, call, 'denied', noResultInTime(session)),
  };
}

/** A client that never answered may have run its call all the same. */
export const noResultInTime = ({ settings }: SessionState): string =>
  `No result came within ${settings.wait_timeout_seconds} seconds. ${CLIENT_UNKNOWN}`;
