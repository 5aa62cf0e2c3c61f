import { getRequestListener } from '@hono/node-server';
import { Hub } from './agent/events/hub.ts';
import { DEMO_MODEL } from './agent/model/demo.ts';
import { Models, type ProviderOptions } from './agent/model/models.ts';
import { Records } from './agent/records.ts';
import type { Runtime } from './agent/runtime.ts';
import { Sessions } from './agent/sessions.ts';
import { Tokens } from './auth/access-tokens.ts';
import { isLoopback, parseSettings, type Settings, type SettingsInput } from './config.ts';
import { operatorToken, prepareDataFolder } from './data-folder.ts';
import { lockDataFolder, openDatabase } from './db/open.ts';
import { Store } from './db/store.ts';
import { createLogger, logEvent } from './log.ts';
import { Metrics } from './metrics.ts';
import { PluginHost } from './plugins/host.ts';
import { loadPlugins } from './plugins/load.ts';
import type { Plugin } from './plugins/plugin.ts';
import { createApp } from './routes/app.ts';
import { listen } from './routes/listen.ts';
import type { Services } from './routes/route.ts';
import { now } from './time.ts';
import { gatherTools } from './tools/sources.ts';
import type { Tool } from './tools/tool.ts';

export interface ServerOptions extends Omit<SettingsInput, 'plugins'> {
  /** Bundled names, module paths, package names or plugins, in order. */
  plugins?: string | (string | Plugin)[];
  /** Tools of your own, beside the built-in ones. */
  tools?: Plugin['tools'];
  /** For the model's client. What is left out is read from the environment, as the SDK does. */
  anthropic?: ProviderOptions;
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

/** What has been opened so far, to be closed in reverse: at the end, or when start-up fails halfway. */
type Closers = (() => unknown)[];

/** Wires the parts and listens. `ownsProcess` lets hono replace the global Request and Response with lighter ones. */
export async function startServer(options: ServerOptions, ownsProcess: boolean): Promise<Server> {
  const closers: Closers = [];
  const closeAll = async () => {
    for (const close of closers.splice(0).reverse()) await close();
  };
  try {
    const { services, token } = await assemble(options, closers);
    const { runtime, sessions } = services;
    const { settings, store } = runtime;
    const listener = getRequestListener(createApp(services).fetch, { overrideGlobalObjects: ownsProcess });
    const { url, stop } = await listen(listener, settings);
    closers.push(stop);

    const grace = new AbortController();
    closers.push(async () => {
      const timer = setTimeout(() => grace.abort(), settings.shutdownGraceMs);
      await sessions.close(grace.signal).finally(() => clearTimeout(timer));
    });
    await sessions.recoverAll();
    const tidy = () =>
      store.write((journal) => journal.perform({ type: 'delete_expired', now: now() })).catch(() => undefined);
    const tidying = setInterval(tidy, 600_000).unref();
    closers.push(() => clearInterval(tidying));
    void store.scrub();

    let closing: Promise<void> | undefined;
    const close = () => {
      if (closing) grace.abort();
      closing ??= closeAll();
      return closing;
    };
    return { url, token, model: settings.model, close };
  } catch (error) {
    await closeAll();
    throw error;
  }
}

async function assemble(options: ServerOptions, closers: Closers): Promise<{ services: Services; token: string }> {
  const { plugins: wanted, tools = [], anthropic = {}, ...given } = options;
  const parsed = parseSettings({ ...given, plugins: typeof wanted === 'string' ? wanted : [] });
  const settings = { ...parsed, dataDir: prepareDataFolder(parsed.dataDir), model: defaultModel(parsed, anthropic) };
  const log = createLogger(settings.logLevel);
  closers.push(lockDataFolder(settings.dataDir));
  const store = new Store(openDatabase(settings.dataDir, settings.synchronous), log);
  closers.push(() => store.close());

  const token = operatorToken(settings);
  const models = new Models(anthropic, settings);
  const metrics = new Metrics();
  store.onFailure = () => metrics.countCommitFailure();
  const embedded = tools.length > 0 ? [{ name: 'createServer', tools }] : [];
  const loaded = await loadPlugins([...(Array.isArray(wanted) ? wanted : settings.plugins), ...embedded], { store });
  const plugins = new PluginHost(loaded, {
    timeoutMs: settings.hookTimeoutMs,
    log,
    onFailure: (failure) => metrics.countPluginFailure(failure),
  });
  const own: Tool[] = loaded.flatMap((plugin) => plugin.tools ?? []);
  const { toolbox, close } = await gatherTools(settings, { own, secrets: [token, ...models.secrets], log });
  closers.push(close);

  const hub = new Hub();
  hub.listen((event) => metrics.observe(event));
  hub.listen((event) => logEvent(log, event));
  hub.listen((event) => plugins.notify(event));

  const runtime: Runtime = { settings, log, store, hub, models, toolbox, plugins, draining: false };
  const sessions = new Sessions(runtime);
  metrics.gauge('midturn_live_sessions', 'Sessions in memory', () => sessions.size);
  metrics.gauge('process_resident_memory_bytes', 'Resident memory', () => process.memoryUsage.rss());
  return {
    services: { runtime, sessions, records: new Records(sessions), tokens: new Tokens(store, token), metrics },
    token,
  };
}

/** The demo is only for someone who is trying Midturn on their own machine. A deployment that lacks its key must fail. */
function defaultModel({ model, host }: Settings, provider: ProviderOptions): string {
  const { ANTHROPIC_API_KEY, ANTHROPIC_AUTH_TOKEN, ANTHROPIC_BASE_URL } = process.env;
  const signs = [
    ANTHROPIC_API_KEY?.trim(),
    ANTHROPIC_AUTH_TOKEN?.trim(),
    ANTHROPIC_BASE_URL?.trim(),
    ...Object.values(provider),
  ];
  return model ?? (signs.some(Boolean) || !isLoopback(host) ? 'claude-opus-5-6' : DEMO_MODEL);
}
