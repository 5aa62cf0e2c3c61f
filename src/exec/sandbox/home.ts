import fs from 'node:fs';
import path from 'node:path';
import { isWithin } from '../../workspace/paths.ts';

/**
 * Not the OS user's own path, under which toolchains and the workdir are mounted. bubblewrap follows symlinks when it
 * makes a mount point, so none may lie in a folder that an earlier command could write to.
 */
const MOUNTED_AT = '/session-home';

/** One line of bash for inside the sandbox, which links paths, given from the first argument, into the private home. */
const LINK =
  `for __name in "\${@:2}"; do __link=~/$__name; [[ -e $__link || -L $__link ]] || ` +
  `{ [[ -d \${__link%/*} ]] || mkdir -p "\${__link%/*}" && ln -sn "$1/$__name" "$__link"; } 2>/dev/null; done; set --; `;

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
    prelude: LINK,
    args: [userHome, ...names],
  };
}
