import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';

async function outputOf(script: string) {
  const flags = ['--import=tsx', '--input-type=module', '-e', script];
  const options = { cwd: new URL('..', import.meta.url), timeout: 50_000 };
  return (await promisify(execFile)(process.execPath, flags, options)).stdout;
}

// Every other test has these programs bundled.
test('a server that runs from source starts its programs from source', async () => {
  const script = `
    import { launch } from './src/exec/launcher/launch.ts';
    await launch({ argv: ['/bin/echo', 'launched'], cwd: '/', env: {} }, { output: (text) => process.stdout.write(text) });`;
  expect(await outputOf(script)).toBe('launched\n');
});

test('programs that were started ahead of need do not keep a process alive', async () => {
  const script = `
    import { warmUpLauncher } from './src/exec/launcher/launch.ts';
    import { networkProcess } from './src/exec/network/networks.ts';
    warmUpLauncher();
    networkProcess();
    process.on('beforeExit', () => console.log('idle'));`;
  expect(await outputOf(script)).toBe('idle\n');
});
