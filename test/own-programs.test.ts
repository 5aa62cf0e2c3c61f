import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';

// Every other test has these programs bundled.
test('a server that runs from source starts its programs from source', async () => {
  const script = `
    import { launch } from './src/exec/launcher/launch.ts';
    await launch({ argv: ['/bin/echo', 'launched'], cwd: '/', env: {} }, { output: (text) => process.stdout.write(text) });`;
  const flags = ['--import=tsx', '--input-type=module', '-e', script];
  const { stdout } = await promisify(execFile)(process.execPath, flags, { cwd: new URL('..', import.meta.url) });
  expect(stdout).toBe('launched\n');
});
