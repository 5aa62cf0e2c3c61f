// Vitest's global setup. It bundles the `midturn` command once for all the child processes of a run, into a package
// of the run's own: `dist` may be out of date, and someone may be serving from it.
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { build } from 'vite';

export default async function setup(project) {
  const { root } = project.config;
  const copy = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'midturn-bundle-')));
  for (const name of ['package.json', 'migrations', 'node_modules'])
    fs.symlinkSync(path.join(root, name), path.join(copy, name));
  const outDir = path.join(copy, 'dist');
  const bundle = async () => {
    await build({
      root,
      configFile: path.join(root, 'vite.cli.config.ts'),
      logLevel: 'warn',
      build: { outDir, emptyOutDir: true },
    });
  };
  process.env.TEST_CLI = path.join(outDir, 'cli.js');
  project.onTestsRerun(bundle);
  await bundle();
  return () => fs.rmSync(copy, { recursive: true });
}
