import type { Settings } from '../config.ts';
import type { Store } from '../db/store.ts';
import type { Logger } from '../log.ts';
import type { PluginHost } from '../plugins/host.ts';
import type { Toolbox } from '../tools/toolbox.ts';
import type { Hub } from './events/hub.ts';
import type { Models } from './model/models.ts';

/** What all the sessions of a server share. */
export interface Runtime {
  readonly settings: Settings & { model: string };
  readonly log: Logger;
  readonly store: Store;
  readonly hub: Hub;
  readonly models: Models;
  readonly toolbox: Toolbox;
  readonly plugins: PluginHost;
  /** Set at shutdown. Running turns go on, and no other starts. */
  draining: boolean;
}
