import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { delta, FakeChat, startChat } from '../../support/chat.ts';
import { gate } from '../../support/gate.ts';
import { prepare, startProcess } from '../../support/harness.ts';
import { startProxy } from '../../support/proxy.ts';
import { bash, canary } from '../../support/tools.ts';

const OPENAI = { provider: 'openai', model: 'local' };

async function spawn(variables = {}) {
  const [chat, key] = [await FakeChat.start(), canary('sk-openai-')];
  return { chat, key, app: await startProcess({ OPENAI_BASE_URL: chat.url, OPENAI_API_KEY: key, ...variables }) };
}

test('a key in the environment switches nothing, and is used by a session that asks for the provider', async () => {
  const { app, chat, key } = await spawn({ ANTHROPIC_API_KEY: undefined, ANTHROPIC_BASE_URL: undefined });
  expect(await (await app.session()).get()).toMatchObject({ provider: 'anthropic', model: 'claude-opus-5-6' });
  expect((await (await app.session({ model: 'gpt-5' })).get()).provider).toBe('anthropic');
  await (await app.session(OPENAI)).run();
  expect(chat.requests.map(({ headers }) => headers.authorization)).toEqual([`Bearer ${key}`]);
});

test('MIDTURN_PROVIDER is the default, needs a model, and needs no key for a server that takes none', async () => {
  const { app, chat } = await spawn({ MIDTURN_PROVIDER: 'openai', MIDTURN_MODEL: 'local', OPENAI_API_KEY: undefined });
  expect((await (await app.session()).run()).output).toBe('ok');
  expect(chat.last.headers).not.toHaveProperty('authorization');
  await expect(app.restart({ MIDTURN_MODEL: undefined })).rejects.toThrow('set MIDTURN_MODEL');
});

test.for([
  [{ apiKey: '', baseURL: '' }, /needs OPENAI_API_KEY, or OPENAI_BASE_URL/],
  [{ apiKey: 'dummy', baseURL: 'localhost:8080/v1' }, /OPENAI_BASE_URL must be an http or https URL/],
])('the endpoint %j fails a turn at once, with the cause', async ([openai, cause]) => {
  const { app } = await startChat({ openai });
  const { error } = await (await app.session()).run();
  expect(error).toEqual({ code: 'client_error', message: expect.stringMatching(cause) });
});

describe('the key reaches', () => {
  test.for([
    [undefined, false],
    ['OPENAI_API_KEY', true],
  ])('a command, with MIDTURN_TOOL_ENV %s: %s', async ([MIDTURN_TOOL_ENV, isPassed]) => {
    const { app, chat, key } = await spawn({ MIDTURN_TOOL_ENV });
    chat.script({ tools: [bash('env')] });
    await (await app.session(OPENAI)).run();
    const { content } = chat.last.messages.at(-1);
    expect([content.includes('PATH='), content.includes(key)]).toEqual([true, isPassed]);
  });

  test('the MCP server whose entry names it, and no other', async () => {
    const [chat, app, key] = [await FakeChat.start(), await prepare(), canary('sk-openai-')];
    const args = [path.resolve('node_modules/@modelcontextprotocol/server-everything/dist/index.js')];
    const plain = { command: process.execPath, args };
    // biome-ignore lint/suspicious/noTemplateCurlyInString: the config file's own syntax
    const named = { ...plain, env: { OPENAI_API_KEY: '${OPENAI_API_KEY}' } };
    const config = path.join(app.dir, 'mcp.json');
    fs.writeFileSync(config, JSON.stringify({ mcpServers: { plain, named } }));
    await app.spawn({ OPENAI_BASE_URL: chat.url, OPENAI_API_KEY: key, MIDTURN_MCP_CONFIG: config });
    chat.script({ tools: ['plain', 'named'].map((server) => ({ name: `mcp__${server}__get-env` })) });
    await (await app.session(OPENAI)).run();
    const seen = chat.last.messages.slice(-2).map(({ content }) => [content.includes('PATH'), content.includes(key)]);
    expect(seen.join(' ')).toBe('true,false true,true');
  });
});

test('the package is loaded only when a session uses it', async () => {
  const [chat, app] = [await FakeChat.start(), await prepare()];
  const [hooks, register, mark] = ['hooks.mjs', 'register.mjs', 'loaded'].map((name) => path.join(app.dir, name));
  const note = `if (name === 'openai') (await import('node:fs')).writeFileSync(${JSON.stringify(mark)}, '');`;
  fs.writeFileSync(hooks, `export async function resolve(name, context, next) { ${note} return next(name, context); }`);
  fs.writeFileSync(register, `(await import('node:module')).register('./hooks.mjs', import.meta.url);`);
  await app.spawn({ OPENAI_BASE_URL: chat.url, OPENAI_API_KEY: 'dummy', NODE_OPTIONS: `--import ${register}` });
  await (await app.session()).run();
  expect(fs.existsSync(mark)).toBe(false);
  await (await app.session(OPENAI)).run();
  expect(fs.existsSync(mark)).toBe(true);
});

test('a proxy carries the turn, and silence and size have their limits there too', async () => {
  const { seen, url } = await startProxy();
  const { app, chat } = await spawn({ HTTP_PROXY: url, MIDTURN_MODEL_TIMEOUT_MS: '1500' });
  const session = await app.session(OPENAI);
  chat.script({ chunks: [delta({ content: 'Half' }), () => gate()] });
  expect((await session.run()).output).toBe('ok');
  expect((await session.event('model.retrying')).error.code).toBe('connection_error');
  expect(seen).toContain(`POST ${chat.url}/chat/completions`);
  chat.script({ chunks: ['x'.repeat(9 * 2 ** 20)] });
  expect((await session.run()).error.code).toBe('response_too_large');
});
