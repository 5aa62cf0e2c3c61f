// Imports run one way, types included: routes → sessions → agent → effects → prompt → the leaves and db, and everything → protocol.
import fs from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';

const SRC = fileURLToPath(new URL('../src', import.meta.url));

/** Static, dynamic and bare imports, and re-exports. It reads the text, because a bundler drops imports of types. */
const RELATIVE_IMPORT = /\b(?:from|import)\s*\(?\s*['"](\.\.?\/[^'"]+)['"]/g;

const FILES = fs.readdirSync(SRC, { recursive: true, encoding: 'utf8' }).filter((file) => file.endsWith('.ts'));

const sourceOf = (file: string) => fs.readFileSync(path.join(SRC, file), 'utf8');

const IMPORTS = FILES.flatMap((file) =>
  [...sourceOf(file).matchAll(RELATIVE_IMPORT)].map(([, target]) => ({
    file,
    target: path.join(path.dirname(file), target),
  })),
);

/** What the files that match import, of the targets that are `forbidden`. */
function violations(files: RegExp, forbidden: RegExp): string[] {
  const imports = IMPORTS.filter(({ file }) => files.test(file));
  expect(imports, `imports in the files that match ${files}`).not.toEqual([]);
  return imports.filter(({ target }) => forbidden.test(target)).map(({ file, target }) => `${file} → ${target}`);
}

test('protocol imports nothing of ours outside itself', () => {
  expect(violations(/^protocol\//, /^(?!protocol\/)/)).toEqual([]);
});

const CORE = 'agent|effects|prompt|sessions|traces';

test.each(['providers', 'tools', 'exec', 'workspace', 'checkpoints', 'plugins', 'auth', 'content', 'webhooks', 'db'])(
  '%s knows neither sessions nor routes',
  (leaf) => {
    expect(violations(new RegExp(`^${leaf}/`), new RegExp(`^(${CORE}|routes)/`))).toEqual([]);
  },
);

test.each([
  ['prompt', 'effects|agent|traces|sessions|routes'],
  ['effects', 'agent|traces|sessions|routes'],
  ['agent', 'traces|sessions|routes'],
  ['traces', 'sessions|routes'],
  ['sessions', 'routes'],
])('%s imports none of %s', (folder, above) => {
  expect(violations(new RegExp(`^${folder}/`), new RegExp(`^(${above})/`))).toEqual([]);
});

test('agent describes effects, and starts none', () => {
  expect(violations(/^agent\//, /^effects\/(?!effect\.ts$)/)).toEqual([]);
});

test.each(['agent', 'prompt'])('nothing in %s waits', (folder) => {
  const files = FILES.filter((file) => file.startsWith(`${folder}/`));
  const waits = /\b(await|async|Promise|setTimeout|setImmediate|queueMicrotask|nextTick)\b|\.then\(/;
  const codeOf = (file: string) => sourceOf(file).replace(/\/\*.*?\*\/|^\s*\/\/[^\n]*/gms, '');
  expect(files).not.toEqual([]);
  expect(files.filter((file) => waits.test(codeOf(file)))).toEqual([]);
});

test('only the wiring and the commands know of the cluster or of PostgreSQL', () => {
  expect(violations(/^(?!(cluster|db\/postgres)\/|storage\.ts|cli\/copy\.ts)/, /^(cluster|db\/postgres)\//)).toEqual(
    [],
  );
});

test('routes reach the core only through sessions/service.ts', () => {
  expect(violations(/^routes\//, new RegExp(`^(?!sessions/service\\.ts|traces/span-refs\\.ts)(${CORE})/`))).toEqual([]);
});
