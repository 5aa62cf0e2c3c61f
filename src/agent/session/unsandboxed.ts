// With no sandbox a command can read every session's history, so a person decides whether it runs.
import { Refusal } from '../../protocol/errors.ts';
import { DEMO_MODEL } from '../../providers/demo.ts';
import type { Call } from '../turn/state.ts';
import { choiceOf, type SessionState } from './state.ts';

export const NO_SANDBOX =
  "There is no working sandbox, so this command can do whatever the server's OS user can, such as read every " +
  "session's history. The server's log says how to get one.";

/** The demo model's one command is fixed, and harmless. */
export function waitsForLackOfSandbox(session: SessionState, { row }: Call): boolean {
  const { settings, server } = session;
  const isAccepted = server.settings.sandbox === 'off' || settings.may_run_unsandboxed;
  const isBareShell = row.name === 'bash' && server.toolbox.givesBareShell(settings);
  return isBareShell && !isAccepted && choiceOf(session).model !== DEMO_MODEL;
}

/** The session's own `approval` list, and what plugins ask, still hold. */
export function rememberApproval(session: SessionState, call: Call): void {
  if (!waitsForLackOfSandbox(session, call)) {
    const advice = "Leave it out. To stop asking about a tool, take it off the session's approval list.";
    throw new Refusal('invalid_request', `remember: this call does not wait for lack of a sandbox. ${advice}`);
  }
  session.settings = { ...session.settings, may_run_unsandboxed: true };
}
