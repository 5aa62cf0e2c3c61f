import path from 'node:path';
import { expect, test } from 'vitest';
import { readMcpConfig } from '../../../src/tools/mcp/config.ts';
import { folder, setVariables } from '../fixtures/host.ts';
import { configFile, recordingLog } from '../fixtures/mcp.ts';

const reference = (inner) => `\${${inner}}`;
const read = (file) => readMcpConfig(file, recordingLog().log);
const saved = (data) => `${folder({ 'mcp.json': data })}/mcp.json`;
const CLEAN = JSON.stringify({ mcpServers: { a: { command: 'run', args: ['é二', 'http://a//b'] } } }, null, 2);

test.for([
  ['a BOM', `\ufeff${CLEAN}`],
  ['CRLF', CLEAN.replaceAll('\n', '\r\n')],
  ['UTF-16', Buffer.from(`\ufeff${CLEAN}`, 'utf16le')],
  ['big-endian UTF-16', Buffer.from(`\ufeff${CLEAN}`, 'utf16le').swap16()],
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

test('a default may be a variable, which counts only when it is needed', async () => {
  setVariables({ KEY: 'k', UNSET: undefined });
  const args = [`UNSET:-${reference('KEY')}/a`, `KEY:-${reference('UNSET')}`].map(reference);
  expect(await read(configFile({ a: { command: 'run', args } }))).toMatchObject([{ args: ['k/a', 'k'] }]);
});

test.for(['$KEY', 'Bearer $KEY', '%APPDATA%', '{env:KEY}', '${KEY'])('%s is passed on with a warning', async (text) => {
  const { log, lines } = recordingLog();
  const [server] = await readMcpConfig(configFile({ a: { command: 'run', env: { A: text } } }), log);
  expect(server.env).toEqual({ A: text });
  expect(lines).toMatchObject([{ server: 'a', msg: expect.stringContaining('looks like a variable') }]);
});

/** Reads a file in a project that is also the home folder. */
async function readIn(name, document, files = {}) {
  const root = folder({ [name]: JSON.stringify(document), ...files });
  setVariables({ HOME: root, KEY: 'k', UNSET: undefined });
  const { log, lines } = recordingLog();
  return { root, lines, servers: await readMcpConfig(`${root}/${name}`, log) };
}

const inputs = [{ type: 'promptString', id: 'region', default: 'eu' }];
const VARIABLES = ['workspaceFolder', 'workspaceFolderBasename', 'userHome', 'pathSeparator', '/', 'env:KEY'];

test.for([
  ['.vscode/mcp.json', (servers) => ({ inputs, servers })],
  ['.vscode/settings.json', (servers) => ({ 'editor.tabSize': 2, mcp: { inputs, servers } })],
  ['.vscode/settings.json', (servers) => ({ 'mcp.inputs': inputs, 'mcp.servers': servers })],
  ['.cursor/mcp.json', (mcpServers) => ({ inputs, mcpServers })],
  ['.mcp.json', (mcpServers) => ({ inputs, mcpServers })],
])("an editor's variables in %s are those of the project, where the server runs", async ([name, documentOf]) => {
  const server = { type: 'stdio', command: '~/run', args: [...VARIABLES, 'input:region'].map(reference) };
  const { root, servers, lines } = await readIn(name, documentOf({ a: server }));
  const args = [root, path.basename(root), root, '/', '/', 'k', 'eu'];
  expect(servers).toEqual([{ name: 'a', command: `${root}/run`, args, env: {}, cwd: root, required: false }]);
  expect(lines).toEqual([]);
});

test("a file in VS Code's user profile has no project", async () => {
  const servers = { a: { command: 'run', args: [reference('workspaceFolder')] } };
  await expect(readIn('.config/Code/User/mcp.json', { servers })).rejects.toThrow('names no folder');
});

test.for([
  [{ args: ['server.js'] }, ''],
  [{ cwd: 'app' }, '/app'],
  [{ cwd: `${reference('workspaceFolder')}/app` }, '/app'],
  [{ args: ['../server.js'] }, '/.vscode'],
  [{ cwd: '../app' }, '/app'],
  [{ cwd: '..' }, ''],
])('a server in .vscode with %j runs where its paths lead somewhere', async ([fields, cwd]) => {
  const document = { servers: { a: { command: 'node', ...fields } } };
  const { root, servers } = await readIn('.vscode/mcp.json', document, { 'server.js': '', 'app/a': '' });
  expect(servers[0].cwd).toBe(root + cwd);
});

test("an envFile is read beneath env, without Midturn's own variables", async () => {
  const files = { '.env': '\ufeffA=1\r\n# note\r\nexport B="two words"\r\nC=3\r\nANTHROPIC_API_KEY=SECRET\r\n' };
  const document = { servers: { a: { command: 'run', envFile: '.env', env: { C: 'own' } } } };
  const { servers, lines } = await readIn('.vscode/mcp.json', document, files);
  expect(servers[0].env).toEqual({ A: '1', B: 'two words', C: 'own' });
  expect(lines).toMatchObject([{ server: 'a', variables: ['ANTHROPIC_API_KEY'] }]);
});

test.for([
  ['1', (mcp) => ({ mcp })],
  ['2', (servers) => ({ mcp: { timeout: {}, servers } })],
])("opencode %s's servers and variables are read", async ([, documentOf]) => {
  const document = documentOf({
    local: { type: 'local', command: ['npx', '{env:KEY}'], environment: { A: '{file:key}' }, enabled: true },
    servers: { type: 'remote', url: 'http://a.test/{env:KEY}', headers: { A: 'Bearer {file:~/token}' } },
  });
  const { root, servers, lines } = await readIn('app/opencode.json', document, {
    'app/key': '{env:KEY}\n',
    token: 't\r\n',
  });
  expect(servers).toEqual([
    { name: 'local', command: 'npx', args: ['k'], env: { A: '{env:KEY}' }, cwd: `${root}/app`, required: false },
    { name: 'servers', url: 'http://a.test/k', headers: { A: 'Bearer t' }, required: false },
  ]);
  expect(lines).toEqual([]);
});

test.for([
  ['{env:UNSET}', 'the variable UNSET is not set'],
  ['{env:MIDTURN_TOKEN}', "MIDTURN_TOKEN is Midturn's own"],
  ['{file:/no/such}', 'the file /no/such does not exist'],
])("opencode's %s is refused", async ([text, cause]) => {
  await expect(readIn('opencode.json', { mcp: { a: { type: 'local', command: ['run', text] } } })).rejects.toThrow(
    cause,
  );
});

test.for([
  [{ disabled: true }, {}],
  [{ enabled: false }, {}],
  [{}, { disabledMcpServers: ['off'] }],
  [{}, { disabledMcpjsonServers: ['off'] }],
  [{}, { tools: { 'off*': false } }],
  [{}, { tools: { '*': false, 'on_*': true } }],
  [{}, { permission: { 'off_*': 'deny' } }],
])('a server is turned off by %j or %j, and its variables do not matter', async ([fields, settings]) => {
  const off = { command: [reference('UNSET'), '{file:none}'], envFile: 'none', ...fields };
  const { servers } = await readIn('opencode.json', { mcp: { off, on: { command: ['run'] } }, ...settings });
  expect(servers.map(({ name }) => name)).toEqual(['on']);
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
  ['url: the variable UNSET is not set', { url: reference('env:UNSET') }],
  ['the variable UNSET is not set', { command: reference(`UNSET:-${reference('UNSET')}`) }],
  ['the variable toString is not set', { command: reference('toString') }],
  [`${reference('input:key')} has no default`, { command: 'a', env: { A: reference('input:key') } }],
  [`${reference('config:a.b')} is not a variable that Midturn knows`, { command: reference('config:a.b') }],
  ['envFile: the file /no/such does not exist', { command: 'a', envFile: '/no/such' }],
  ['enabled: use true or false', { command: 'a', enabled: 'false' }],
  ['command: name a program', { type: 'local', command: [] }],
  ['"sse" transport is not supported', { type: 'sse', url: 'http://a.test' }],
])('a bad server is refused, with no value quoted: %s', async ([cause, server]) => {
  setVariables({ UNSET: undefined, ANTHROPIC_API_KEY: 'SECRET' });
  const message = await read(configFile({ mine: server })).catch((error) => error.message);
  expect(message).toMatch(/^Bad MIDTURN_MCP_CONFIG .*mcp\.json: server "mine"/);
  expect(message).toContain(cause);
  expect(message).not.toContain('SECRET');
});

test('a file that is missing or is no config says so', async () => {
  await expect(read(`${folder()}/none.json`)).rejects.toThrow(/none\.json does not exist/);
  await expect(read(saved('{\n  "a" 1}'))).rejects.toThrow('not valid JSON (ColonExpected at line 2, column 7)');
  await expect(read(saved(''))).rejects.toThrow('not valid JSON');
  await expect(read(saved('[]'))).rejects.toThrow('needs an "mcpServers" object');
  for (const bytes of [Buffer.from(CLEAN, 'latin1'), Buffer.from('{"mcpServers": {}}', 'utf16le')]) {
    await expect(read(saved(bytes))).rejects.toThrow('save it as UTF-8');
  }
});
