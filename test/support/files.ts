// What the tests of the file routes share.
import fs from 'node:fs';
import path from 'node:path';
import { expect } from 'vitest';
import { start } from './harness.ts';

export const UPLOADS = '.midturn-uploads';

export const at = (file: string) => `/files/${file.split('/').map(encodeURIComponent).join('/')}`;

export const eventually = (probe) => expect.poll(probe, { timeout: 40_000, interval: 10 });

/** Everything in a folder, hidden or not. */
export const treeOf = (folder: string) => fs.readdirSync(folder, { recursive: true, encoding: 'utf8' }).sort();

/** What this process holds open in a folder. Only Linux says. */
export function openIn(folder: string): string[] {
  const targetOf = (fd: string) => {
    try {
      return fs.readlinkSync(`/proc/self/fd/${fd}`);
    } catch {
      return '';
    }
  };
  const fds = fs.existsSync('/proc/self/fd') ? fs.readdirSync('/proc/self/fd') : [];
  return fds.map(targetOf).filter((target) => target.startsWith(folder));
}

export async function withSession(options = {}) {
  const app = await start({ sandbox: 'off', ...options });
  const session = await app.session();
  const inside = (file: string) => path.join(session.workdir, file);
  return { app, session, inside, read: (file: string) => fs.readFileSync(inside(file), 'utf8') };
}

/** Starts an upload of unknown length, and resolves once its first bytes are on the disk. */
export async function beginUpload(app, session, file: string, token = app.token) {
  const abort = new AbortController();
  const { readable, writable } = new TransformStream();
  const writer = writable.getWriter();
  const send = (text: string) => void writer.write(Buffer.from(text)).catch(() => undefined);
  const init = { method: 'PUT', body: readable, duplex: 'half', signal: abort.signal };
  const answer = fetch(app.url + session.path + at(file), { ...init, headers: { authorization: `Bearer ${token}` } })
    .then(async (response) => ({ status: response.status, body: await response.json() }))
    .catch(() => 'cut');
  const staged = () =>
    treeOf(session.workdir).filter(
      (name) => name.includes(`${UPLOADS}/`) && fs.statSync(path.join(session.workdir, name)).size > 0,
    ).length;
  const before = staged();
  send('new');
  await eventually(staged).toBe(before + 1);
  const finish = () => {
    writer.close().catch(() => undefined);
    return answer;
  };
  return { send, answer, finish, hangUp: () => abort.abort() };
}
