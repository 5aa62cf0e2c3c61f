import fs from 'node:fs';
import { expect, test } from 'vitest';
import { writeFile } from '../../src/workspace/file.ts';
import { folder } from '../tools/fixtures/host.ts';

test.runIf(process.getuid() === 0)('a file keeps its group when its owner cannot be kept', async () => {
  const path = folder({ a: 'old' });
  fs.chownSync(`${path}/a`, 61002, 61050);
  /** Gives the new file's handle the rights of a user who is only in the group. */
  const fill = async (handle) => {
    const chown = handle.chown.bind(handle);
    const refusal = Object.assign(new Error('not permitted'), { code: 'EPERM' });
    handle.chown = (uid, gid) => (uid === -1 ? chown(uid, gid) : Promise.reject(refusal));
  };
  await writeFile({ path, isManaged: false }, 'a', { fill, confirm: async () => undefined });
  expect(fs.statSync(`${path}/a`)).toMatchObject({ uid: 0, gid: 61050 });
});
