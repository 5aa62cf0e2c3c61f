import path from 'node:path';
import { build } from 'vite';
import { expect, test } from 'vitest';

test('the client loads only its own files and the SSE parser: no server code, no zod, nothing of Node', async () => {
  const loaded: string[] = [];
  await build({
    configFile: false,
    logLevel: 'silent',
    plugins: [{ name: 'record', moduleParsed: ({ id }) => void loaded.push(path.relative('.', id)) }],
    build: { write: false, lib: { entry: 'src/client/client.ts', formats: ['es'] } },
  });
  expect(loaded).toContain('src/client/client.ts');
  expect(
    loaded.filter(
      (file) =>
        !/^src\/(client\/\w+|protocol\/(intents|retry-after|text))\.ts$|node_modules\/eventsource-parser\//.test(file),
    ),
  ).toEqual([]);
});

test('it exports the client, its error and the transcript reducer', async () => {
  expect(Object.keys(await import('../../src/client/client.ts')).sort()).toEqual([
    'EMPTY_TRANSCRIPT',
    'Midturn',
    'MidturnError',
    'activeTurn',
    'applyEvent',
    'applyHistory',
    'isLost',
    'outputOf',
  ]);
});
