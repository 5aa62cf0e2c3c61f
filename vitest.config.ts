import { availableParallelism } from 'node:os';
import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const source = (file: string) => fileURLToPath(new URL(`src/${file}`, import.meta.url));

export default defineConfig({
  // The examples import the package by name, and `dist` may be out of date.
  resolve: { alias: { 'midturn/client': source('client/client.ts'), midturn: source('index.ts') } },
  test: {
    alias: [{ find: /^(\.\.\/)+own-programs\.ts$/, replacement: source('../test/support/own-programs.ts') }],
    include: ['test/**/*.test.ts'],
    exclude: ['test/browser/**', 'test/postgres/**'],
    globalSetup: 'test/support/bundle.ts',
    // A quarter of the tests' time is spent waiting for timers and other processes.
    maxWorkers: availableParallelism() + 1,
    // Loading and warming up the server anew for each file would cost more than most files' tests. So files share a
    // worker's modules and globals, and a test must undo what it changes. The next options do so for all but fake timers.
    isolate: false,
    unstubEnvs: true,
    unstubGlobals: true,
    restoreMocks: true,
    testTimeout: 60_000,
    hookTimeout: 60_000,
  },
});
