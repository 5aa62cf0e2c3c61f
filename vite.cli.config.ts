// Bundles the `midturn` command. Most of its start-up would otherwise go on loading hundreds of small modules.
import { defineConfig } from 'vite';
import manifest from './package.json' with { type: 'json' };

/** The libraries of many modules that every start or first tool call needs, and the one that must share their copy of zod. */
const BUNDLED = [
  ...['@anthropic-ai/sdk', '@exodus/bytes', '@hono/node-server', '@opentelemetry/api'],
  ...['ajv', 'drizzle-orm', 'hono', 'pino', 'prom-client', 'zod'],
];

export default defineConfig({
  ssr: { noExternal: true, external: Object.keys(manifest.dependencies).filter((name) => !BUNDLED.includes(name)) },
  build: {
    ssr: true,
    target: 'node20',
    license: { fileName: 'cli-licenses.md' },
    rolldownOptions: {
      // The library starts the other programs as well.
      input: {
        cli: 'src/cli.ts',
        launcher: 'src/exec/launcher/main.ts',
        network: 'src/exec/network/main.ts',
        pdf: 'src/content/pdf/main.ts',
        checkpoints: 'src/checkpoints/worker/main.ts',
      },
      // Chunks lie directly in `dist`, which `packaged` counts on.
      output: { chunkFileNames: 'cli-[name].js', comments: false },
    },
  },
});
