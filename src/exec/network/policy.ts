// What a session's settings make of its network, and how the model is told.
import type { Session } from '../../protocol/sessions.ts';

export interface Policy {
  allowed: readonly string[];
  /** How a host that is not allowed can come to be: the model asks for it, the operator adds it, or it cannot. */
  mode: 'ask' | 'fixed' | 'off';
}

export type NetworkSettings = Pick<Session, 'network' | 'allowed_hosts' | 'ask_for_hosts'>;

export function policyOf({ network, allowed_hosts, ask_for_hosts }: NetworkSettings): Policy {
  if (!network) return { allowed: [], mode: 'off' };
  return { allowed: allowed_hosts, mode: ask_for_hosts ? 'ask' : 'fixed' };
}

export const ADVICE: Record<Policy['mode'], string> = {
  ask: 'To ask the user for a host, run the command again with it in `hosts`.',
  fixed: 'This session cannot ask for hosts. Do without, or tell the user to add them to its allowed_hosts.',
  off: "This session's network is off, so do without.",
};

export const ONLY_BY_ADDRESS = "Only the operator can allow a private address, or one of the server's, by listing it.";

/** The hosts, each with its port, that a proxy has refused, by cause. */
export type Refusals = Partial<Record<RefusalCause, string[]>>;
export type RefusalCause = 'unlisted' | 'private' | 'busy';

export const MAX_PROXY_CONNECTIONS = 256;

/** One line for each cause. */
export function explainRefusals(refusals: Refusals, mode: Policy['mode']): string {
  const causes: Record<RefusalCause, string> = {
    unlisted: `not allowed. ${ADVICE[mode]}`,
    private: `not public. ${ONLY_BY_ADDRESS}`,
    busy: `the session has ${MAX_PROXY_CONNECTIONS} connections open already. Open fewer at once.`,
  };
  return Object.entries(refusals)
    .map(([cause, hosts]) => `[The proxy refused ${hosts.join(', ')}: ${causes[cause as RefusalCause]}]\n`)
    .join('');
}
