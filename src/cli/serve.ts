import { parseSettings, type SettingsInput } from '../config.ts';
import { createLogger } from '../log.ts';
import { startServer } from '../server.ts';
import { withDemoIfUnconfigured } from './first-run.ts';
import { keepHeapCompact } from './heap.ts';
import { linkPortToFolder } from './local-server.ts';
import { welcome } from './welcome.ts';

/** Serves until SIGTERM or Ctrl-C. A second signal ends the grace period. */
export async function serve(given: SettingsInput): Promise<number> {
  const { logLevel, dataDir } = parseSettings(given);
  const log = createLogger(logLevel);
  // A promise that a plugin forgot to await must not end every session. Its reason may quote a user, so it stays out.
  process.on('unhandledRejection', (reason) => {
    const frames =
      reason instanceof Error ? reason.stack?.split('\n').filter((line) => /^\s+at /.test(line)) : undefined;
    log.error({ frames }, 'a promise was rejected and nobody was waiting for it');
  });
  const server = await startServer(withDemoIfUnconfigured(given), { ownsProcess: true });
  linkPortToFolder(server.url, dataDir);
  keepHeapCompact();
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
  return 0;
}
