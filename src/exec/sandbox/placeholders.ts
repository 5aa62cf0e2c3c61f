// Only what exists can be mounted read-only. So while commands run, an entry that a git folder lacks gets a placeholder,
// which to git is the same as none.
import fs from 'node:fs';
import path from 'node:path';
import { attempt, readHead } from '../../workspace/best-effort.ts';
import { isStillReal } from '../../workspace/paths.ts';

/** The files, with their text. Any other name is a folder. libgit2 takes a path as relative only if it has the slash. */
const FILES: Record<string, string> = { commondir: './\n', config: '', 'config.worktree': '' };

/** How many commands use each placeholder. Removing it sooner would undo their mounts. */
const users = new Map<string, number>();

export const isPlaceholder = (at: string): boolean => users.has(at);

/** Makes those of `entries` that are missing, if it can. Returns the function that removes them. */
export function holdPlaceholders(entries: string[]): () => void {
  const held = entries.filter((at) => make(at) || users.has(at) || isLeftOver(at));
  for (const at of held) users.set(at, (users.get(at) ?? 0) + 1);
  return () => held.forEach(release);
}

/** Returns false if the entry is there already, or could not be made. */
function make(at: string): boolean {
  if (attempt(() => fs.lstatSync(at, { throwIfNoEntry: false }))) return false;
  const text = FILES[path.basename(at)];
  if (text === undefined) return attempt(() => fs.mkdirSync(at) ?? true) ?? false;
  // git stops at an empty commondir, so the file has to appear whole, even on a full disk.
  const draft = `${at}.new`;
  attempt(() => {
    fs.rmSync(draft, { force: true });
    fs.writeFileSync(draft, text, { flag: 'wx' });
    fs.renameSync(draft, at);
  });
  attempt(() => fs.unlinkSync(draft));
  return fs.existsSync(at);
}

/** What a server that crashed has left. git makes an empty `hooks` or `config` itself, and none of the others. */
const isLeftOver = (at: string): boolean => !['hooks', 'config'].includes(path.basename(at)) && isBlank(at);

function isBlank(at: string): boolean {
  const text = FILES[path.basename(at)];
  if (!isStillReal(at)) return false;
  if (text === undefined) return attempt(() => fs.readdirSync(at))?.length === 0;
  return attempt(() => fs.statSync(at).size) === text.length && readHead(at) === text;
}

/** What the user has put there meanwhile stays. */
function release(at: string): void {
  const left = (users.get(at) ?? 0) - 1;
  if (left > 0) return void users.set(at, left);
  users.delete(at);
  if (isBlank(at)) attempt(() => (path.basename(at) in FILES ? fs.unlinkSync(at) : fs.rmdirSync(at)));
}
