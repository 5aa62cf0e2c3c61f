import type { SettingsInput } from './config.ts';
import type { Plugin } from './plugins/plugin.ts';
import type { ClientOptions } from './providers/choose.ts';

// The types in this file are public, so they import nothing that reaches the store's.

export interface ServerOptions extends Omit<SettingsInput, 'plugins'>, ClientOptions {
  /** Bundled names, module paths, package names or plugins, in order. */
  plugins?: string | (string | Plugin)[];
  /** Tools of your own, beside the built-in ones. */
  tools?: Plugin['tools'];
}

export interface Server {
  readonly url: string;
  /** The operator's token. */
  readonly token: string;
  /** The model of sessions that name none. */
  readonly model: string;
  /** Gives running turns their grace period, and then stops. A second call ends the grace at once. */
  close(): Promise<void>;
}

/** A server that opens no port. `Server` has no `fetch`, because `new Midturn(server)` would take it for its own. */
export interface MountableServer extends Omit<Server, 'url'> {
  /** Answers a request whose path has had the outer server's prefix taken off, as Hono's `mount` does. */
  readonly fetch: (request: Request) => Promise<Response>;
}
