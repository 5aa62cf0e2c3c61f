import { getRequestListener } from '@hono/node-server';
import { Agent } from './agent/agent.ts';
import { Hub } from './agent/events/hub.ts';
import { AccessTokens } from './auth/access-tokens.ts';
import { isLoopback, parseSettings, type Settings } from './config.ts';
import { operatorToken, prepareDataFolder } from './data-folder.ts';
import { lockDataFolder, openDatabase } from './db/open.ts';
import { SqliteStore } from './db/sqlite-store.ts';
import type { Store } from './db/store.ts';
import type { Server, ServerOptions } from './embedding.ts';
import { createLogger, logEvent } from './log.ts';
import { Metrics } from './metrics.ts';
import { PluginHost } from './plugins/host.ts';
import { loadPlugins } from './plugins/load.ts';
import { type AnthropicOptions, AnthropicProvider } from './providers/anthropic/provider.ts';
import { DEMO_MODEL, demoProvider } from './providers/demo.ts';
import { createApp } from './routes/app.ts';
import { Idempotency } from './routes/idempotency.ts';
import { listen } from './routes/listen.ts';
import { now } from './time.ts';
import { gatherTools } from './tools/sources.ts';

/** What has been opened so far, to be closed in reverse: at the end, or when start-up fails halfway. */
type Closers = (() => unknown)[];

interface Hosting {
  /** Lets hono replace the global Request and Response with lighter ones. */
  ownsProcess?: boolean;
  /** Puts a store of the caller's, such as a slow one, in front of the real one. */
  wrapStore?(store: Store): Store;
}

/** Wires the parts and listens. */
export async function startServer(options: ServerOptions, hosting: Hosting = {}): Promise<Server> {
  const closers: Closers = [];
  const closeAll = async () => {
    for (const close of closers.splice(0).reverse()) await close();
  };
  try {
    const { store, token, ...services } = await assemble(options, hosting, closers);
    const { agent, settings } = services;
    const overrideGlobalObjects = hosting.ownsProcess ?? false;
    const { url, stop } = await listen(
      getRequestListener(createApp(services).fetch, { overrideGlobalObjects }),
      settings,
    );
    closers.push(stop);

    const grace = new AbortController();
    closers.push(async () => {
      const timer = setTimeout(() => grace.abort(), settings.shutdownGraceMs);
      await agent.close(grace.signal).finally(() => clearTimeout(timer));
    });
    await agent.start();
    const tidy = () => store.commit([{ type: 'delete_expired', now: now() }]).catch(() => undefined);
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

async function assemble(options: ServerOptions, { wrapStore }: Hosting, closers: Closers) {
  const { plugins: wanted, tools = [], anthropic: client = {}, ...given } = options;
  const parsed = parseSettings({ ...given, plugins: typeof wanted === 'string' ? wanted : [] });
  const settings = { ...parsed, dataDir: prepareDataFolder(parsed.dataDir), model: defaultModel(parsed, client) };
  const log = createLogger(settings.logLevel);
  const metrics = new Metrics();
  closers.push(lockDataFolder(settings.dataDir));
  const db = openDatabase(settings.dataDir, settings.synchronous);
  const sqlite = new SqliteStore(db, log, () => metrics.countCommitFailure());
  closers.push(() => sqlite.close());
  const store = wrapStore?.(sqlite) ?? sqlite;

  const token = operatorToken(settings);
  const [anthropic, demo] = [
    new AnthropicProvider(client, settings.modelTimeoutMs),
    demoProvider(settings.demoSeconds),
  ];
  const providerFor = (model: string) => (model === DEMO_MODEL ? demo : anthropic);
  const embedded = tools.length > 0 ? [{ name: 'createServer', tools }] : [];
  const loaded = await loadPlugins([...(Array.isArray(wanted) ? wanted : settings.plugins), ...embedded], { db });
  const plugins = new PluginHost(loaded, {
    timeoutMs: settings.hookTimeoutMs,
    log,
    onFailure: (failure) => metrics.countPluginFailure(failure),
  });
  const own = loaded.flatMap((plugin) => plugin.tools ?? []);
  const { toolbox, close } = await gatherTools(settings, { own, secrets: [token, ...anthropic.secrets], log });
  closers.push(close);

  const hub = new Hub();
  hub.listen((event) => metrics.observe(event));
  hub.listen((event) => logEvent(log, event));
  hub.listen((event) => plugins.notify(event));

  const agent = new Agent({ settings, log, store, hub, providerFor, toolbox, plugins, draining: false });
  metrics.gauge('midturn_live_sessions', 'Sessions in memory', () => agent.liveSessions);
  metrics.gauge('process_resident_memory_bytes', 'Resident memory', () => process.memoryUsage.rss());
  const [tokens, idempotency] = [new AccessTokens(store, token), new Idempotency(store.read)];
  return { agent, tokens, idempotency, metrics, settings, log, store, token };
}

/** The demo is only for someone who is trying Midturn on their own machine. A deployment that lacks its key must fail. */
function defaultModel({ model, host }: Settings, provider: AnthropicOptions): string {
  const { ANTHROPIC_API_KEY, ANTHROPIC_AUTH_TOKEN, ANTHROPIC_BASE_URL } = process.env;
  const signs = [
    ANTHROPIC_API_KEY?.trim(),
    ANTHROPIC_AUTH_TOKEN?.trim(),
    ANTHROPIC_BASE_URL?.trim(),
    ...Object.values(provider),
  ];
  return model ?? (signs.some(Boolean) || !isLoopback(host) ? 'claude-opus-5-6' : DEMO_MODEL);
}
