// Bundles the `midturn` command. Most of its start-up would otherwise go on loading hundreds of small modules.
import { fileURLToPath } from 'node:url';
import { defineConfig, type Rolldown } from 'vite';
import manifest from './package.json' with { type: 'json' };
import { PROGRAMS } from './src/own-programs.ts';

/** The libraries of many modules that every start or first tool call needs, and the one that must share their copy of zod. */
const BUNDLED = [
  ...['@anthropic-ai/sdk', '@exodus/bytes', '@hono/node-server', '@opentelemetry/api'],
  ...['ajv', 'drizzle-orm', 'hono', 'pino', 'prom-client', 'zod'],
];

/** The commands that only call a server. */
const CLIENTS = [
  'src/cli.ts',
  'src/cli/local-server.ts',
  'src/client/acp/agent.ts',
  ...['chat', 'sessions', 'steer'].map((name) => `src/client/terminal/${name}.ts`),
];

/** The modules that are loaded with these files, before any `import()`. */
function loadedWith(files: string[], graph: Rolldown.ChunkingContext): Set<string> {
  const modules = new Set(files.map((file) => fileURLToPath(new URL(file, import.meta.url))));
  for (const id of modules) for (const imported of graph.getModuleInfo(id)?.importedIds ?? []) modules.add(imported);
  return modules;
}

/**
 * What `serve` loads goes in four chunks, so that each smaller program loads little that it does not need. Left
 * alone, the bundler cuts it into sixty, and each costs about a millisecond.
 */
function serverChunks(): Rolldown.CodeSplittingGroup {
  let layers: Record<'base' | 'helpers' | 'common' | 'server', Set<string>> | undefined;
  return {
    debugName: 'server',
    includeDependenciesRecursively: false,
    name(id, graph) {
      layers ??= {
        base: loadedWith([PROGRAMS.launcher], graph),
        helpers: loadedWith(Object.values(PROGRAMS), graph),
        common: loadedWith(CLIENTS, graph),
        server: loadedWith(['src/cli/serve.ts'], graph),
      };
      return layers.server.has(id) ? Object.entries(layers).find(([, modules]) => modules.has(id))?.[0] : undefined;
    },
  };
}

export default defineConfig({
  ssr: { noExternal: true, external: Object.keys(manifest.dependencies).filter((name) => !BUNDLED.includes(name)) },
  build: {
    ssr: true,
    target: 'node20',
    license: { fileName: 'cli-licenses.md' },
    rolldownOptions: {
      input: { cli: 'src/cli.ts', ...PROGRAMS },
      preserveEntrySignatures: 'allow-extension',
      output: {
        // Chunks lie directly in `dist`, which `packaged` counts on.
        chunkFileNames: 'cli-[name].js',
        codeSplitting: { groups: [serverChunks()] },
        comments: false,
        // One other character would have V8 hold and scan a whole chunk at two bytes for each.
        charset: 'ascii',
        // Short names are quicker to parse. Functions keep theirs, and lines stay, for the sake of stack traces.
        minify: { compress: false, mangle: { keepNames: true }, codegen: { removeWhitespace: false } },
      },
    },
  },
});
