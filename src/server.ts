import { getHeapStatistics } from 'node:v8';
import { AccessTokens } from './auth/access-tokens.ts';
import { Checkpoints } from './checkpoints/checkpoints.ts';
import { parseSettings } from './config.ts';
import { operatorToken, prepareDataFolder, prepareWorkspacesFolder, recordAddress } from './data-folder.ts';
import type { Store } from './db/store.ts';
import type { MountableServer, Server, ServerOptions } from './embedding.ts';
import { createLogger, logEvent, TurnRequests } from './log.ts';
import { Metrics } from './metrics.ts';
import { Plugins } from './plugins/hooks.ts';
import { loadPlugins } from './plugins/load.ts';
import { createProviders, defaultModel } from './providers/choose.ts';
import { loadPrices } from './providers/prices.ts';
import { createApp } from './routes/app.ts';
import type { Services } from './routes/route.ts';
import type { Handler } from './routes/transport/connection.ts';
import { InFlight } from './routes/transport/in-flight.ts';
import { listen, listenerFor } from './routes/transport/listen.ts';
import { mount } from './routes/transport/mount.ts';
import { Places } from './routes/transport/places.ts';
import { servePreviews } from './routes/transport/preview.ts';
import { MemoryBudget } from './sessions/budget.ts';
import { Hub } from './sessions/events/hub.ts';
import { readStoredEvent } from './sessions/events/replay.ts';
import { SessionService } from './sessions/service.ts';
import { openStorage, type Storage } from './storage.ts';
import { now } from './time.ts';
import { gatherTools, sandboxFor } from './tools/sources.ts';
import { Traces } from './traces/traces.ts';
import { endpointOf } from './webhooks/endpoint.ts';
import { Webhooks } from './webhooks/webhooks.ts';

/** What has been opened so far, to be closed in reverse: at the end, or when start-up fails halfway. */
type Closers = (() => unknown)[];

interface Internals {
  /** Lets hono replace the global Request and Response with lighter ones. */
  ownsProcess?: boolean;
  /** Puts a store of the caller's, such as a slow one, in front of the real one. */
  wrapStore?(store: Store): Store;
}

/** How requests reach the app, and how to stop them. */
type Entrance = { url?: string; stop(): Promise<void> };

/** Wires the parts and listens. */
export const startServer = (options: ServerOptions, internals: Internals = {}): Promise<Server> =>
  start(options, internals, (handle, parts) => {
    const { settings, node, inFlight } = parts;
    const listener = listenerFor(handle, inFlight, !!internals.ownsProcess);
    return listen(servePreviews(parts, node?.listener(listener, inFlight) ?? listener), settings);
  });

/** Wires the parts, for another server to pass requests to. */
export async function startMountable(options: ServerOptions): Promise<MountableServer> {
  // The other nodes call a node back while it starts, which is before its handler can have been mounted.
  if (options.databaseUrl)
    throw new Error(
      'databaseUrl cannot be used with listen: false, because nodes call each other on a port of their own. ' +
        'Let this one listen, and proxy your prefix to it.',
    );
  return start(options, {}, async (handle) => mount(handle));
}

async function start<Opened extends Entrance>(
  options: ServerOptions,
  internals: Internals,
  open: (handle: Handler, parts: Pick<Storage, 'node'> & Services) => Promise<Opened>,
) {
  const closers: Closers = [];
  const closeAll = async () => {
    for (const close of closers.splice(0).reverse()) await close();
  };
  try {
    const { store, node, leftOpen, token, webhooks, ...services } = await assemble(options, internals, closers);
    const { sessions, settings } = services;
    const { stop, ...entrance } = await open(createApp(services).fetch, { ...services, node });
    closers.push(stop);
    if (entrance.url) closers.push(recordAddress(settings.dataDir, entrance.url, services.log));

    const grace = new AbortController();
    closers.push(async () => {
      const timer = setTimeout(() => grace.abort(), settings.shutdownGraceMs);
      node?.stopTakingWork();
      await sessions.close(grace.signal).finally(() => clearTimeout(timer));
      await webhooks?.close();
      await node?.leave();
    });
    if (entrance.url) await node?.join(entrance.url);
    // A node that has the wrong token fails to join, and so ends nobody's tokens.
    await services.tokens.start();
    if (leftOpen) await sessions.recover(leftOpen);
    const purge = () => store.commit([{ type: 'delete_expired', now: now() }]).catch(() => undefined);
    const purging = setInterval(purge, 600_000).unref();
    closers.push(() => clearInterval(purging));
    void store.scrub();
    sessions.sweep();
    webhooks?.start();

    let closing: Promise<void> | undefined;
    const close = () => {
      if (closing) grace.abort();
      closing ??= closeAll();
      return closing;
    };
    return { ...entrance, token, model: settings.model, close };
  } catch (error) {
    await closeAll();
    throw error;
  }
}

async function assemble(options: ServerOptions, { wrapStore }: Internals, closers: Closers) {
  const { plugins: wanted, tools = [], anthropic, openai, ...given } = options;
  const clients = { anthropic, openai };
  const parsed = parseSettings({ ...given, plugins: typeof wanted === 'string' ? wanted : [] });
  const endpoint = endpointOf(parsed);
  const workspacesDir = parsed.workspacesDir && prepareWorkspacesFolder(parsed.workspacesDir);
  const settings = {
    ...parsed,
    dataDir: prepareDataFolder(parsed.dataDir),
    workspacesDir,
    model: defaultModel(parsed),
  };
  const prices = await loadPrices(settings.prices);
  const turnRequests = new TurnRequests();
  const log = createLogger(settings.logLevel, turnRequests.fieldsFor);
  // The sandbox is tried in another process while the database is opened. Its failure is thrown where it is awaited.
  const sandbox = sandboxFor(settings, log);
  sandbox.catch(() => undefined);
  const metrics = new Metrics();
  const storage = await openStorage({
    settings,
    log,
    onCommitFailure: () => metrics.commitFailures.inc(),
    onClose: (close) => closers.push(close),
  });
  const { node, leftOpen } = storage;
  const store = wrapStore?.(storage.store) ?? storage.store;

  const token = operatorToken(settings, { make: true });
  const { providerFor, secrets } = createProviders(settings, clients);
  const embedded = tools.length > 0 ? [{ name: 'createServer', tools }] : [];
  const loaded = await loadPlugins([...(Array.isArray(wanted) ? wanted : settings.plugins), ...embedded], storage);
  for (const { name, hooks } of loaded) metrics.addPlugin(name, Object.keys(hooks ?? {}));
  const onFailure = (failure: object) => metrics.hookFailures.inc({ ...failure });
  const plugins = new Plugins(loaded, { timeoutMs: settings.hookTimeoutMs, log, onFailure });
  const own = loaded.flatMap((plugin) => plugin.tools ?? []);
  const { toolbox, close } = await gatherTools(settings, {
    sandbox: await sandbox,
    own,
    secrets: [token, ...secrets, ...storage.secrets, ...(endpoint?.secrets ?? [])],
    log,
  });
  closers.push(close);

  const checkpoints = new Checkpoints(settings);
  closers.push(() => checkpoints.close());

  const hub = new Hub((event) => {
    metrics.observe(event);
    logEvent(log, event);
    turnRequests.observe(event);
    plugins.notify(event);
  });

  const readEvent = readStoredEvent.bind(undefined, store.read);
  const webhooks = endpoint && new Webhooks({ endpoint, settings, store, readEvent, metrics, log });
  metrics.gauge('midturn_webhook_backlog', 'Webhooks that wait, on all nodes', () => webhooks?.backlog ?? 0);

  const tokens = new AccessTokens(store, token, node && (() => node.tellPeers()));
  const budget = new MemoryBudget(settings.maxSessionBytes ?? getHeapStatistics().heap_size_limit / 4);
  const parts = { budget, store, hub, providerFor, toolbox, plugins, checkpoints, webhooks, traces: new Traces() };
  const sessions = new SessionService(
    { ...parts, settings, prices, log, cluster: node, isShuttingDown: false },
    node && ((local) => node.attach({ ...local, hub, tokens })),
  );
  metrics.gauge('midturn_open_streams', 'Event streams open', () => metrics.openStreams);
  metrics.gauge('midturn_live_sessions', 'Sessions in memory', () => sessions.liveSessions);
  metrics.gauge(
    'midturn_unrecoverable_sessions',
    'Sessions whose open work could not be loaded',
    () => sessions.unrecoverableSessions,
  );
  metrics.gauge('midturn_session_bytes', 'Histories, prompts, context and steers in memory', () => budget.bytes);
  metrics.gauge('midturn_running_jobs', 'Jobs running', () => sessions.runningJobs);
  metrics.gauge('midturn_unreachable_nodes', 'Other nodes that do not answer', () => node?.unreachableNodes ?? 0);
  const inFlight = new InFlight(settings);
  metrics.gauge('midturn_bytes_in_flight', 'Large bodies and events that wait for clients', () => inFlight.bytes);
  metrics.gauge('process_resident_memory_bytes', 'Resident memory', () => process.memoryUsage.rss());
  const places = new Places(settings.maxStreamsPerToken);
  return {
    sessions,
    places,
    tokens,
    metrics,
    inFlight,
    settings,
    log,
    turnRequests,
    store,
    node,
    leftOpen,
    token,
    webhooks,
  };
}
