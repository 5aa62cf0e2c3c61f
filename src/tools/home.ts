import fs from 'node:fs';
import path from 'node:path';
import { systemProgram } from './programs.ts';
import { isWithin } from './visible.ts';

/**
 * Not the OS user's own path, under which toolchains and the workdir are mounted. bubblewrap follows symlinks when it
 * makes a mount point, so none may lie in a folder that an earlier command could write to.
 */
const MOUNTED_AT = '/session-home';

/** Links each path before the `--` into the private home, from inside the sandbox, and then runs the rest. */
const LINK_AND_RUN = `
while [[ $1 != -- ]]; do
  link=~/$1
  [[ -e $link || -L $link ]] || { mkdir -p "\${link%/*}" && ln -sn "$0/$1" "$link"; } 2>/dev/null
  shift
done
exec "\${@:2}"`;

/**
 * Gives a command `folder` as its home. What it is `shown` of the OS user's home is linked into it, so that programs
 * still find the likes of ~/.rustup.
 */
export function privateHome(folder: string, userHome: string, shown: string[]) {
  fs.mkdirSync(folder, { recursive: true });
  const inside = userHome === '/' ? [] : shown.filter((file) => file !== userHome && isWithin(userHome, file));
  const names = inside.map((file) => `./${path.relative(userHome, file)}`).sort();
  return {
    options: ['--bind', folder, MOUNTED_AT, '--setenv', 'HOME', MOUNTED_AT],
    prelude: names.length > 0 ? [systemProgram('bash'), '--norc', '-c', LINK_AND_RUN, userHome, ...names, '--'] : [],
  };
}
