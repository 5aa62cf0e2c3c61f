// Imports run one way, types included: routes → agent → the leaves and db, and everything → protocol.
import fs from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';

const SRC = fileURLToPath(new URL('../src', import.meta.url));

/** Static, dynamic and bare imports, and re-exports. It reads the text, because a bundler drops imports of types. */
const RELATIVE_IMPORT = /\b(?:from|import)\s*\(?\s*['"](\.\.?\/[^'"]+)['"]/g;

const IMPORTS = fs
  .readdirSync(SRC, { recursive: true, encoding: 'utf8' })
  .filter((file) => file.endsWith('.ts'))
  .flatMap((file) =>
    [...fs.readFileSync(path.join(SRC, file), 'utf8').matchAll(RELATIVE_IMPORT)].map(([, target]) => ({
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

const CORE = 'agent|effects|prompt|sessions';

test.each(['providers', 'tools', 'exec', 'workspace', 'plugins', 'auth', 'content', 'db'])(
  '%s knows neither sessions nor routes',
  (leaf) => {
    expect(violations(new RegExp(`^${leaf}/`), new RegExp(`^(${CORE}|routes)/`))).toEqual([]);
  },
);

test('the core knows no routes', () => {
  expect(violations(new RegExp(`^(${CORE})/`), /^routes\//)).toEqual([]);
});

test('only the wiring and the commands know of the cluster or of PostgreSQL', () => {
  expect(violations(/^(?!(cluster|db\/postgres)\/|storage\.ts|cli\/copy\.ts)/, /^(cluster|db\/postgres)\//)).toEqual(
    [],
  );
});

test('routes reach the core only through sessions/service.ts', () => {
  expect(violations(/^routes\//, new RegExp(`^(?!sessions/service\\.ts)(${CORE})/`))).toEqual([]);
});
