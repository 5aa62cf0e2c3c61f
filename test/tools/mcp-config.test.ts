import path from 'node:path';
import { expect, test } from 'vitest';
import { readMcpConfig } from '../../src/tools/mcp/config.ts';
import { folder, setVariables } from './fixtures/host.ts';
import { configFile, recordingLog } from './fixtures/mcp.ts';

const reference = (inner) => `\${${inner}}`;
const read = (file) => readMcpConfig(file, recordingLog().log);
const saved = (data) => `${folder({ 'mcp.json': data })}/mcp.json`;
const CLEAN = JSON.stringify({ mcpServers: { a: { command: 'run', args: ['é二', 'http://a//b'] } } }, null, 2);

test.for([
  ['a BOM', `\ufeff${CLEAN}`],
  ['CRLF', CLEAN.replaceAll('\n', '\r\n')],
  ['UTF-16', Buffer.from(`\ufeff${CLEAN}`, 'utf16le')],
  ['big-endian UTF-16', Buffer.from(`\ufeff${CLEAN}`, 'utf16le').swap16()],
  ['UTF-16 and no BOM', Buffer.from(CLEAN, 'utf16le')],
  ['comments and a trailing comma', `// servers\n${CLEAN.replace(']', '], /* more */')}`],
  ["VS Code's key", CLEAN.replace('mcpServers', 'servers')],
  ['nulls', CLEAN.replace('"command"', '"url": null, "env": {"A": null}, "command"')],
])('a file with %s reads as the clean one does', async ([, data]) => {
  const file = saved(data);
  expect(await read(file)).toEqual([
    { name: 'a', command: 'run', args: ['é二', 'http://a//b'], env: {}, cwd: path.dirname(file), required: false },
  ]);
});

test('variables are put in as they are, and numbers become text', async () => {
  setVariables({ KEY: `$&"${reference('HOME')}`, EMPTY: '', UNSET: undefined });
  const args = [...['KEY', 'env:KEY', 'UNSET:-b', 'EMPTY:-c', 'EMPTY'].map(reference), '$KEY', 80];
  const [server] = await read(configFile({ a: { command: 'run', args } }));
  expect(server.args).toEqual([process.env.KEY, process.env.KEY, 'b', 'c', '', '$KEY', '80']);
});

test('servers are sorted, disabled ones are not even checked, and unknown fields are reported', async () => {
  const { log, lines } = recordingLog();
  const file = configFile({
    z: { command: 'z', autoApprove: [] },
    off: { disabled: true },
    b: { url: 'http://b.test' },
  });
  expect((await readMcpConfig(file, log)).map(({ name }) => name)).toEqual(['b', 'z']);
  expect(lines).toMatchObject([{ server: 'z', fields: ['autoApprove'] }]);
});

test.for([
  ['either "command" or "url"', {}],
  ['either "command" or "url"', { command: 'a', url: 'http://a.test' }],
  ['args: use a list of strings', { command: 'a', args: 'SECRET' }],
  ['env.A: the variable UNSET is not set', { command: 'a', env: { A: reference('UNSET') } }],
  ["ANTHROPIC_API_KEY is Midturn's own", { command: 'a', env: { A: reference('ANTHROPIC_API_KEY') } }],
  ['url: use an http or https URL', { url: 'localhost:80/SECRET' }],
  ['put credentials in "headers"', { url: 'http://me:SECRET@a.test' }],
  ['headers.A: a header is one line', { url: 'http://a.test', headers: { A: 'SECRET\nB: c' } }],
  ['"sse" transport is not supported', { type: 'sse', url: 'http://a.test' }],
])('a bad server is refused, with no value quoted: %s', async ([cause, server]) => {
  setVariables({ UNSET: undefined, ANTHROPIC_API_KEY: 'SECRET' });
  const message = await read(configFile({ mine: server })).catch((error) => error.message);
  expect(message).toMatch(/^Bad MIDTURN_MCP_CONFIG .*mcp\.json: server "mine"/);
  expect(message).toContain(cause);
  expect(message).not.toContain('SECRET');
});

test('a file that is missing or is no config says so', async () => {
  await expect(read(`${folder()}/none.json`)).rejects.toThrow(/none\.json: ENOENT/);
  await expect(read(saved('{\n  "a" 1}'))).rejects.toThrow('not valid JSON (ColonExpected at line 2, column 7)');
  await expect(read(saved(''))).rejects.toThrow('not valid JSON');
  await expect(read(saved('[]'))).rejects.toThrow('needs an "mcpServers" object');
  await expect(read(saved(Buffer.from(CLEAN, 'latin1')))).rejects.toThrow('save it as UTF-8');
});
