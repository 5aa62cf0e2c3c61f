import type { Settings } from '../config.ts';
import type { Store } from '../db/store.ts';
import type { Logger } from '../log.ts';
import type { PluginHost } from '../plugins/host.ts';
import { Refusal } from '../protocol/errors.ts';
import type { ModelChoice } from '../protocol/sessions.ts';
import type { Provider } from '../providers/provider.ts';
import type { Toolbox } from '../tools/toolbox.ts';
import type { Hub } from './events/hub.ts';
import type { Membership } from './membership.ts';

/** What all the sessions of a server share. */
export interface Runtime {
  readonly settings: Settings & { model: string };
  readonly log: Logger;
  readonly store: Store;
  readonly hub: Hub;
  readonly toolbox: Toolbox;
  readonly plugins: PluginHost;
  providerFor(choice: ModelChoice): Provider;
  /** Undefined on SQLite, where every session is this server's. */
  readonly cluster?: Membership | undefined;
  /** Set at shutdown. Running turns go on or are handed over, and no other starts here. */
  draining: boolean;
}

type Leaving = Pick<Runtime, 'draining' | 'cluster'>;

/** The node that takes over, if this one is shutting down and there is one. */
export const successorOf = ({ draining, cluster }: Leaving): string | undefined =>
  draining ? cluster?.successor() : undefined;

export const shuttingDown = (): Refusal =>
  new Refusal('unavailable', 'The server is shutting down. Try again shortly.');

/** Refuses new work that nobody would do. */
export function refuseIfDraining(server: Leaving): void {
  if (server.draining && !successorOf(server)) throw shuttingDown();
}
