import { onTestFinished, vi } from 'vitest';
import { chat } from '../../../src/client/terminal/chat.ts';
import { start } from '../../support/harness.ts';
import { Terminal } from './terminal.ts';

/** A chat in a terminal. With no session, it makes one. */
export async function attach(app, session, { url = app.url, token = app.token } = {}) {
  vi.stubEnv('TERM', 'xterm');
  const terminal = new Terminal(100, 30);
  const left = chat({ url, token, sessionId: session?.id }, terminal);
  onTestFinished(async () => {
    terminal.emit('SIGTERM');
    await Promise.allSettled([left]);
  });
  await terminal.shows(/ · .*\n>$/s);
  return { terminal, left };
}

export async function open(fields = {}, options = {}) {
  const app = await start(options);
  const session = await app.session(fields);
  return { app, session, ...(await attach(app, session)) };
}
