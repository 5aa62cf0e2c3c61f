import type { Settings } from '../config.ts';
import type { Store } from '../db/store.ts';
import type { Logger } from '../log.ts';
import type { PluginHost } from '../plugins/host.ts';
import { Refusal } from '../protocol/errors.ts';
import type { ModelChoice } from '../protocol/sessions.ts';
import type { Provider } from '../providers/provider.ts';
import type { Toolbox } from '../tools/toolbox.ts';
import type { Hub } from './events/hub.ts';

/** What all the sessions of a server share. */
export interface Runtime {
  readonly settings: Settings & { model: string };
  readonly log: Logger;
  readonly store: Store;
  readonly hub: Hub;
  readonly toolbox: Toolbox;
  readonly plugins: PluginHost;
  providerFor(choice: ModelChoice): Provider;
  /** Set at shutdown. Running turns go on, and no other starts. */
  draining: boolean;
}

export function refuseIfDraining({ draining }: Pick<Runtime, 'draining'>): void {
  if (draining) throw new Refusal('unavailable', 'The server is shutting down. Try again shortly.');
}
