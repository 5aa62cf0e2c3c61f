import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { UPLOADS } from '../../src/workspace/paths.ts';
import { copyWorkspace, removeWorkspace } from '../../src/workspace/workspace.ts';
import { folder } from '../tools/fixtures/host.ts';

const shell = (cwd: string, command: string) => String(execFileSync('bash', ['-c', command], { cwd }));

test('a copy keeps modes, times, links and holes, has no pipe or upload, and can be removed though read-only', async () => {
  const [dataDir, outside] = [folder({ 'workspaces/a/-in $x/.file': 'text' }), folder({ kept: '' })];
  const [from, to] = [`${dataDir}/workspaces/a`, `${dataDir}/workspaces/b`];
  shell(from, `ln -s ${outside} far; truncate -s 1G sparse; touch -d 2001-02-03 sparse; chmod 640 sparse`);
  shell(`${from}/-in $x`, `mkfifo 'a pipe'; mkdir ${UPLOADS}; touch ${UPLOADS}/half; chmod 555 .`);
  await copyWorkspace(from, to);
  expect(shell(to, 'find . | LC_ALL=C sort')).toBe('.\n./-in $x\n./-in $x/.file\n./far\n./sparse\n');
  expect(shell(to, "stat -c '%a %b' sparse; date -r sparse +%F; stat -c %a ./-in*; readlink far")).toBe(
    `640 0\n2001-02-03\n555\n${outside}\n`,
  );

  for (const id of ['a', 'b', 'never made']) await removeWorkspace({ id, workdir: null }, { dataDir });
  expect([fs.readdirSync(`${dataDir}/workspaces`), fs.readdirSync(outside)]).toEqual([[], ['kept']]);
});

test('a copy that fails says why', async () => {
  await expect(copyWorkspace(folder({ 'a/b': '' }), folder({ a: '' }))).rejects.toThrow('cannot overwrite');
});
