import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { gatherSettings, parseSettings, SETTINGS } from '../src/config.ts';

const read = (env, flags = {}) => parseSettings(gatherSettings(flags, env));

describe('settings', () => {
  test('come from a flag, or else a variable, and an empty one counts as unset', () => {
    const env = { MIDTURN_PORT: '1', MIDTURN_HOST: '', MIDTURN_SANDBOX: 'off\r', MIDTURN_HOOK_TIMEOUT_MS: '9' };
    expect(read(env, { port: '0', 'hook-timeout-ms': '' })).toMatchObject({
      port: 0,
      host: '127.0.0.1',
      sandbox: 'off',
      hookTimeoutMs: 9,
    });
  });

  test('take lists with spaces and stray commas, and paths from the current folder', () => {
    expect(read({ MIDTURN_PLUGINS: 'clock, recall,', MIDTURN_DATA_DIR: 'data' })).toMatchObject({
      plugins: ['clock', 'recall'],
      dataDir: path.resolve('data'),
    });
  });

  test.for([
    ['MIDTURN_PORT', 'http', /whole number from 0 to 65535/],
    ['MIDTURN_PORT', '65536', /at most 65535/],
    ['MIDTURN_SHUTDOWN_GRACE_MS', '20s', /whole number/],
    ['MIDTURN_HEARTBEAT_MS', '0', /at least 1/],
    ['MIDTURN_MODEL_TIMEOUT_MS', '99999999999', /at most 2147483647/],
    ['MIDTURN_SANDBOX', 'true', /auto.*required.*off/],
    ['MIDTURN_NETWORK', 'true', /own.*host/],
    ['MIDTURN_PREVIEW_DOMAIN', '*.example.com', /use a domain/],
    ['MIDTURN_PREVIEW_DOMAIN', '10.0.0.5', /use a domain/],
    ['MIDTURN_SYNCHRONOUS', 'off', /full.*normal/],
    ['MIDTURN_CORS_ORIGINS', 'example.com', /https:\/\/app\.example\.com/],
    ['MIDTURN_CORS_ORIGINS', 'https://example.com/app', /origins/],
  ])('refuse %s=%s by name, and say what would do', ([variable, value, advice]) => {
    expect(() => read({ [variable]: value })).toThrow(new RegExp(`^Bad ${variable} .*${advice.source}`));
  });

  test('report every fault at once, and never quote a token', () => {
    expect(() => read({ MIDTURN_PORT: '-1', MIDTURN_TOKEN: 'my secret' })).toThrow(
      /^Bad MIDTURN_PORT .*\nBad MIDTURN_TOKEN (?!.*secret).*$/,
    );
  });

  test('refuse a misspelt option of createServer', () => {
    expect(() => parseSettings({ datadir: 'data' })).toThrow('datadir');
  });
});

test('the manual lists every setting once, with its default', () => {
  const rows = ['operations', 'limits']
    .flatMap((page) => fs.readFileSync(new URL(`../docs/${page}.md`, import.meta.url), 'utf8').split('\n'))
    .flatMap((row) => {
      const variable = /\| `(MIDTURN_\w+)` \|/.exec(row)?.[1];
      // The second cell has the default. One that is a value is written as code, and any other is described in words.
      return variable ? [[variable, /^\|[^|]+\| `([^`]+)`/.exec(row)?.[1]]] : [];
    });
  const defaults = { ...parseSettings({}), dataDir: undefined };
  const expected = SETTINGS.map(({ key, variable }) => [variable, String(defaults[key] ?? '') || undefined]);
  expect(rows.sort()).toStrictEqual(expected.sort());
});
