import v8 from 'node:v8';
import { parseSettings, type SettingsInput } from '../config.ts';
import type { Server } from '../embedding.ts';
import { createLogger } from '../log.ts';
import { DEMO_MODEL } from '../providers/demo.ts';
import { startServer } from '../server.ts';
import { exportTraces } from '../traces/sdk.ts';
import { withDemoIfUnconfigured } from './first-run.ts';
import { linkPortToFolder } from './local-server.ts';

/** Serves until SIGTERM or Ctrl-C. A second signal ends the grace period. */
export async function serve(given: SettingsInput): Promise<number> {
  const { logLevel, dataDir } = parseSettings(given);
  const log = createLogger(logLevel);
  // A promise that a plugin forgot to await must not end every session. The reason may quote a user, so is not logged.
  process.on('unhandledRejection', (reason) => {
    const frames =
      reason instanceof Error ? reason.stack?.split('\n').filter((line) => /^\s+at /.test(line)) : undefined;
    log.error({ frames }, 'a promise was rejected and nobody was waiting for it');
  });
  const flushSpans = await exportTraces(log);
  const server = await startServer(withDemoIfUnconfigured(given), { ownsProcess: true });
  linkPortToFolder(server.url, dataDir);
  paceCollections();
  const closed = new Promise<void>((resolve) => {
    let firstSignalAt: number | undefined;
    const stop = (signal: string) => {
      // One Ctrl-C can arrive twice: from the terminal, and passed on by npm.
      if (firstSignalAt !== undefined && Date.now() - firstSignalAt < 500) return;
      if (firstSignalAt) log.info({ signal }, 'interrupting running turns');
      else log.info({ signal }, 'shutting down when running turns end; signal again to interrupt them');
      firstSignalAt ??= Date.now();
      resolve(server.close());
    };
    process.on('SIGTERM', stop).on('SIGINT', stop);
  });
  process.stdout.on('error', () => undefined);
  console.log(welcome(server, given, process.stdout.isTTY));
  await closed;
  await flushSpans?.();
  return 0;
}

const quoted = (word: string) => (/^[\w./:-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`);

/** What `serve` prints when it is ready. The token is shown on a terminal only, so that no log file contains it. */
export function welcome({ url, token, model }: Server, given: SettingsInput, isTerminal: boolean): string {
  const reachable = url.replace(/\/\/(0\.0\.0\.0|\[::\])/, '//localhost');
  const folder = given.dataDir ? ` --data-dir ${quoted(parseSettings(given).dataDir)}` : '';
  const midturn = ['node', ...process.execArgv, String(process.argv[1])].map(quoted).join(' ');
  const fetchToken = given.token ? '$MIDTURN_TOKEN' : `$(${midturn} token${folder})`;
  const demo = `
  *** DEMO MODEL: replies are scripted, and no AI is involved. Tools, steering and storage are real.
  *** For a real model, set ANTHROPIC_API_KEY and leave MIDTURN_MODEL unset.
`;
  return `listening on ${url}
${model === DEMO_MODEL ? demo : ''}
Open the dashboard:

  ${reachable}/${isTerminal ? `#token=${encodeURIComponent(token)}` : ''}

Or create a session, start a turn and steer it from another terminal${given.token ? ', with MIDTURN_TOKEN set' : ''}:

  AUTH="Authorization: Bearer ${fetchToken}"
  S=${reachable}/sessions/$(curl -s -H "$AUTH" -X POST ${reachable}/sessions | cut -d'"' -f4)
  curl -sN -H "$AUTH" "$S/turns?stream=true" -d '{"text":"Find out why the build is slow"}' &
  sleep 3; curl -s -H "$AUTH" "$S/steer" -d '{"text":"Look at the linker first"}'
`;
}

const LARGE_HEAP = 128 * 2 ** 20;

/**
 * V8 decides from the machine's memory how far the heap may grow before it is collected. With much, most of a busy
 * server's memory would be garbage. With little, a few large bodies have a small heap collected ten times a second, and
 * steers wait. So it goes by the heap's size here. The flag sets no limit, and `--max-old-space-size` means what it did.
 */
function paceCollections(): void {
  if (process.execArgv.some((flag) => /^--heap.growing.percent/.test(flag))) return;
  setInterval(() => {
    const percent = v8.getHeapStatistics().used_heap_size < LARGE_HEAP ? 200 : 40;
    v8.setFlagsFromString(`--heap-growing-percent=${percent}`);
  }, 1000).unref();
}
