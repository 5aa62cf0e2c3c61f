// A command names the hosts that it needs. Those that are new wait for an approval, which adds them to the session.
import { networkSettingsOf } from '../../../db/views.ts';
import { ADVICE, ONLY_BY_ADDRESS, policyOf } from '../../../exec/network/policy.ts';
import { isListed, isPrivateHost, mayDial, ownAddresses, parseHosts } from '../../../exec/network/rules.ts';
import { formatHost, MAX_ALLOWED_HOSTS, parseHost } from '../../../protocol/hosts.ts';
import { MAX_ASKED_HOSTS } from '../../../tools/builtin/bash.ts';
import type { Call, SessionState } from '../../state.ts';
import { changeSettings } from '../../tasks/settings.ts';

/** Returns the hosts that a call needs an approval for, or why it cannot have them. */
function judge({ settings, server }: SessionState, call: Call): { hosts: string[]; fault?: string } {
  const [network, asked] = [networkSettingsOf(settings, server.settings), call.coercedInput.hosts ?? []];
  const refuse = (why: string) => ({ hosts: [], fault: `Not run: ${why}` });
  if (!server.toolbox.sandboxed || network.network === 'host') return { hosts: [] };
  if (!Array.isArray(asked) || asked.length > MAX_ASKED_HOSTS)
    return refuse(`hosts must be a list of at most ${MAX_ASKED_HOSTS} names.`);
  if (asked.length === 0) return { hosts: [] };
  const { allowed, mode } = policyOf(network);
  const [list, own, added] = [parseHosts(allowed), ownAddresses(), new Set<string>()];
  for (const text of asked) {
    const entry = typeof text === 'string' ? parseHost(text) : undefined;
    if (!entry || entry.host.includes('*')) {
      const advice = 'Name each host in full, with an optional :port, and no scheme, path or wildcard.';
      return refuse(`hosts cannot have ${JSON.stringify(text).slice(0, 300)}. ${advice}`);
    }
    if (isPrivateHost(entry.host, own) && !mayDial(list, entry.host, entry.port, own))
      return refuse(`${text} is not public. ${ONLY_BY_ADDRESS} The session's own servers need no entry in hosts.`);
    if (!isListed(list, entry)) added.add(formatHost(entry));
  }
  const hosts = [...added];
  if (hosts.length > 0 && mode !== 'ask')
    return refuse(`the session may not reach ${hosts.join(', ')}. ${ADVICE[mode]}`);
  if (allowed.length + hosts.length > MAX_ALLOWED_HOSTS)
    return refuse(`a session's allowed_hosts hold at most ${MAX_ALLOWED_HOSTS}. Tell the user to shorten that list.`);
  return { hosts };
}

export const whyHostsAreRefused = (session: SessionState, call: Call): string | undefined => judge(session, call).fault;

export function whyHostsNeedApproval(session: SessionState, call: Call): string | undefined {
  const { hosts } = judge(session, call);
  return hosts.length > 0 ? `Approving lets this session reach ${hosts.join(', ')} from now on.` : undefined;
}

/** The settings may have changed during the wait. A host is added only if it may still be asked for, and was shown. */
export function allowHosts(session: SessionState, call: Call): void {
  const shown = call.row.reason?.split(/[\s,]+/) ?? [];
  const hosts = judge(session, call).hosts.filter((host) => shown.includes(host));
  if (hosts.length === 0) return;
  const { allowed_hosts } = networkSettingsOf(session.settings, session.server.settings);
  changeSettings(session, { allowed_hosts: [...allowed_hosts, ...hosts] });
}
