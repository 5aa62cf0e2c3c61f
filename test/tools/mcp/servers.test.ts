import { once } from 'node:events';
import http from 'node:http';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { describe, expect, onTestFinished, test } from 'vitest';
import { PNG } from '../../support/tools.ts';
import { lifeline, setVariables } from '../fixtures/host.ts';
import { connect, everything, everythingOverHttp, odd, saying, text } from '../fixtures/mcp.ts';

const LONG_OPERATION = ['mcp__e__trigger-long-running-operation', { duration: 1000, steps: 100_000 }] as const;

describe.for([
  ['stdio', async () => everything],
  ['streamable HTTP', async () => ({ url: (await everythingOverHttp()).url })],
])('server-everything over %s', ([, server]) => {
  test('gives sorted tools whose text, images, links and errors pass through', async () => {
    const { tools, names, call } = await connect({ e: await server() });
    expect(names).toEqual(names.toSorted());
    expect(names).not.toContain('mcp__e__simulate-research-query');
    expect(tools.find(({ name }) => name === 'mcp__e__echo').read_only).toBe(true);
    expect(await call('mcp__e__echo', { message: '二🙂' })).toEqual(saying('Echo: 二🙂'));
    expect((await call('mcp__e__get-tiny-image')).content[1]).toEqual({
      type: 'image',
      source: { type: 'base64', media_type: 'image/png', data: expect.stringMatching(/^iVBOR/) },
    });
    expect((await call('mcp__e__get-resource-links', { count: 1 })).content[1].text).toMatch(/^\[link to .*demo:/);
    expect(await call('mcp__e__get-sum', { a: 'one' })).toMatchObject({ is_error: true });
  });

  test('shows progress, and serves the next call after an interrupt', async () => {
    const { begin, call } = await connect({ e: await server() });
    const long = await begin(...LONG_OPERATION);
    expect(long.chunks[0]).toBe('1/100000\n');
    long.abort();
    expect(await long.failure).toMatch(/abort/i);
    expect(await call('mcp__e__echo', { message: 'next' })).toEqual(saying('Echo: next'));
  });
});

describe('an HTTP server', () => {
  test('that dies fails its calls, and is used again once it is back', async () => {
    const server = await everythingOverHttp();
    const { begin, call } = await connect({ e: { url: server.url } });
    const long = await begin(...LONG_OPERATION);
    await server.kill();
    expect(await long.failure).toMatch(/^The call to MCP server "e" failed/);
    await expect(call('mcp__e__echo', { message: 'down' })).rejects.toThrow('ECONNREFUSED');
    await everythingOverHttp(server.port);
    expect(await call('mcp__e__echo', { message: 'back' })).toEqual(saying('Echo: back'));
  });

  test('gets its headers, and a call that it refused for a forgotten session runs once in a new one', async () => {
    const seen = { session: 0, calls: 0, keys: new Set() };
    const server = http.createServer(async (request, response) => {
      if (request.method !== 'POST') return response.writeHead(405).end();
      const { id, method, params } = JSON.parse(Buffer.concat(await request.toArray()).toString());
      seen.keys.add(request.headers.authorization);
      if (method === 'initialize') seen.session++;
      else if (request.headers['mcp-session-id'] !== `${seen.session}`) return response.writeHead(404).end();
      if (id === undefined) return response.writeHead(202).end();
      if (method === 'tools/call') seen.calls++;
      const greeting = { ...params, capabilities: { tools: {} }, serverInfo: { name: 'h', version: '1' } };
      const result = { initialize: greeting, 'tools/list': { tools: [{ name: 'a' }] } }[method] ?? { content: [] };
      response.writeHead(200, { 'content-type': 'application/json', 'mcp-session-id': seen.session });
      response.end(JSON.stringify({ jsonrpc: '2.0', id, result }));
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void server.close());
    const url = `http://127.0.0.1:${server.address().port}`;
    const { call } = await connect({ h: { url, headers: { Authorization: 'Bearer key' } } });
    seen.session = 10;
    expect(await call('mcp__h__a')).toEqual({ content: [], is_error: false });
    expect(seen).toEqual({ session: 11, calls: 1, keys: new Set(['Bearer key']) });
  });
});

describe('a stdio server', () => {
  test("gets its own variables, and none of Midturn's", async () => {
    setVariables({ ANTHROPIC_API_KEY: 'SECRET', MIDTURN_TOKEN: 'SECRET', DATABASE_URL: 'SECRET' });
    const { call } = await connect({ e: { ...everything, env: { OWN: 'yes' } } });
    const [{ text: env }] = (await call('mcp__e__get-env')).content;
    expect(JSON.parse(env)).toMatchObject({ OWN: 'yes', PATH: process.env.PATH });
    expect(env).not.toContain('SECRET');
  });

  test('is told when a call is interrupted', async () => {
    const { begin, call } = await connect({ o: odd() });
    const hung = await begin('mcp__o__act', { do: 'hang' });
    hung.abort();
    await hung.failure;
    expect(await call('mcp__o__act', { do: 'cancelled' })).toEqual(saying('1'));
  });

  test.for(['exit', 'flood'])('that is lost (%s) fails its call, and the next call starts it again', async (how) => {
    const { call, lines } = await connect({ o: odd() });
    await expect(call('mcp__o__act', { do: how })).rejects.toThrow('The call to MCP server "o" failed');
    const next = await Promise.all([1, 2].map(() => call('mcp__o__act', { do: 'name' })));
    expect(next).toEqual([saying('act'), saying('act')]);
    expect(lines).toMatchObject([{ server: 'o', msg: expect.stringContaining('was lost') }]);
  });

  test('is stopped on close, even when busy and behind a launcher, and stays stopped', async () => {
    const { port, held, released } = await lifeline();
    const launched = { command: 'sh', args: ['-c', '"$0" "$@"; true', odd().command, ...odd().args] };
    const { begin, call, close } = await connect({ o: launched });
    await begin('mcp__o__act', { do: 'hang', port });
    await held;
    await close();
    await released;
    await expect(call('mcp__o__act', { do: 'name' })).rejects.toThrow('shutting down');
  });

  test('that will not start is logged and left out, unless it is required', async () => {
    const broken = { command: 'no-such-program' };
    const { names, lines } = await connect({ broken, o: odd() });
    expect(names).toEqual(['mcp__o__act']);
    expect(lines).toMatchObject([{ server: 'broken', cause: expect.stringMatching(/no-such-program: not found/) }]);
    await expect(connect({ broken: { ...broken, required: true } })).rejects.toThrow(/"broken".*not found/);
  });
});

test('names are legal and distinct, reach the right tool, and do not depend on their neighbours', async () => {
  const originals = ['a.b', 'a/b', 'a_b', 'taken', 'x'.repeat(200), `${'x'.repeat(200)}y`, '検索'];
  const listing = (names) => ({ o: odd(names.map((name) => ({ name }))) });
  const all = await connect(listing([...originals.toReversed(), 'a_b']), ['mcp__o__taken']);
  expect(new Set([...all.names, 'mcp__o__taken']).size).toBe(originals.length + 1);
  expect(await Promise.all(all.names.map((name) => all.call(name, { do: 'name' })))).toEqual(originals.map(saying));
  expect((await connect(listing(['a/b', 'a_b']))).names).toEqual([all.names[1], 'mcp__o__a_b']);
});

test('schemas that the model API refuses are adapted, and still accept what they did', async () => {
  const [string, number] = [{ type: 'string' }, { type: 'number' }];
  const byId = { properties: { kind: { const: 'id' }, id: number }, required: ['kind', 'id'] };
  const byName = { properties: { kind: { const: 'name' }, name: string, near: { $ref: '#/anyOf/0/properties/id' } } };
  const schemas = [
    { anyOf: [byId, { ...byName, required: ['kind'] }] },
    { type: 'object', allOf: [{ $ref: '#/$defs/id' }, { required: ['more'] }], $defs: { id: byId } },
    { type: ['object', 'null'], properties: null, required: null, $schema: 'http://json-schema.org/draft-07/schema#' },
    { $ref: '#/$defs/loop', $defs: { loop: { $ref: '#/$defs/loop' } } },
    'nonsense',
  ];
  const { tools } = await connect({ o: odd(schemas.map((inputSchema, i) => ({ name: `t${i}`, inputSchema }))) });
  const [union, intersection, ...plain] = tools.map((tool) => tool.input_schema);
  const accepts = new Ajv2020({ strict: false }).compile(union);
  const inputs = [{ kind: 'id', id: 1 }, { kind: 'name', near: 2 }, { kind: 'name', near: 'x' }, { kind: 'other' }, {}];
  expect(inputs.map((input) => accepts(input))).toEqual([true, true, false, false, false]);
  expect(tools[0].description).toContain('"required":["kind","id"]');
  expect(intersection).toMatchObject({ properties: byId.properties, required: ['kind', 'id', 'more'] });
  expect(plain).toMatchObject(Array(3).fill({ type: 'object', properties: {} }));
});

test('content that is not text, an image or a PDF is named, and the rest of the result is kept', async () => {
  const { call } = await connect({ o: odd() });
  const returned = async (result) => (await call('mcp__o__act', { do: 'return', result })).content;
  const resource = (fields) => ({ type: 'resource', resource: { uri: 'file:///a', ...fields } });
  const content = [
    { type: 'audio', mimeType: 'audio/wav', data: 'AAAA' },
    resource({ mimeType: 'application/pdf', blob: 'AAAA' }),
    resource({ mimeType: 'application/json', text: '{}' }),
    resource({ mimeType: 'text/plain', blob: btoa('hi') }),
    resource({ mimeType: 'image/png', blob: PNG }),
  ];
  expect(await returned({ content })).toMatchObject([
    text(expect.stringContaining('3 bytes of audio/wav left out')),
    { type: 'document', source: { data: 'AAAA' } },
    text('[file:///a]\n{}'),
    text('[file:///a]\nhi'),
    { type: 'image', source: { data: PNG } },
  ]);
  expect(await returned({ content: [], structuredContent: { a: 1 } })).toEqual([text('{"a":1}')]);
});

test.for([
  ['is added to a summary', 'Found 1', { orders: [7] }, ['{"orders":[7]}']],
  ['is added to other JSON', '{"count":1}', { orders: [7] }, ['{"orders":[7]}']],
  ['is added to the text of one of its fields', 'Done', { result: 'Done', id: 7 }, ['{"result":"Done","id":7}']],
  ['is not repeated', '{\n  "b": 2,\n  "a": 1\n}', { a: 1, b: 2 }, []],
  ['is not repeated when it wraps the text', 'A file', { content: 'A file' }, []],
  ['is not repeated when it wraps the JSON', '[1, 2]', { result: [1, 2] }, []],
  ['may be null', 'Done', null, []],
])('structured content %s', async ([, words, structuredContent, added]) => {
  const { call } = await connect({ o: odd() });
  const { content } = await call('mcp__o__act', {
    do: 'return',
    result: { content: [text(words)], structuredContent },
  });
  expect(content).toEqual([words, ...added].map(text));
});

describe('a list of tools', () => {
  const page = (name, nextCursor?) => ({ tools: [{ name }], nextCursor });

  test.for([
    ['goes on after an empty cursor', { first: page('a', ''), '': page('b', null) }],
    ['ends if an empty cursor starts it again', { first: page('a', 'x'), x: page('b', ''), '': page('a', 'x') }],
    ['ends if an empty cursor is refused', { first: page('a', 'x'), x: page('b', '') }],
    ['ends if a cursor repeats its page', { first: page('a', 'x'), x: page('b', 'x') }],
  ])('%s', async ([, pages]) => {
    expect(await connect({ o: odd([], { pages }) })).toMatchObject({ names: ['mcp__o__a', 'mcp__o__b'], lines: [] });
  });

  test('has a limit in pages', async () => {
    const { names, lines } = await connect({ o: odd(Array.from({ length: 101 }, (_, i) => ({ name: `t${i}` }))) });
    expect(names).toEqual([]);
    expect(lines).toMatchObject([{ cause: expect.stringContaining('more than 100 pages') }]);
  });

  test('has a limit in bytes', async () => {
    const tools = Array(80).fill({ name: 'a', inputSchema: { description: 'x'.repeat(250_000) } });
    const { lines } = await connect({ o: odd([], { pages: { first: { tools, nextCursor: 'first' } } }) });
    expect(lines).toMatchObject([{ cause: expect.stringContaining('more than 33554432 bytes') }]);
  });

  test.for([false, true])('loses only its unusable tools, with a warning for each (modern: %s)', async (modern) => {
    const deep = JSON.parse(`${'{"not":'.repeat(200)}{}${'}'.repeat(200)}`);
    const tools = [
      { name: 'wordy', description: '語'.repeat(100_000), inputSchema: null },
      { name: 'deep', inputSchema: deep },
      { name: 'large', inputSchema: { enum: Array(100_000).fill('abc') } },
      { name: 7 },
    ];
    const { lines, ...kept } = await connect({ o: odd(tools, { modern }) });
    expect(kept.tools).toMatchObject([{ description: `${'語'.repeat(10_922)}\n[… the rest is cut …]` }]);
    expect(lines).toMatchObject(['deep', 'large', null].map((tool) => ({ server: 'o', tool, level: 40 })));
  });
});

test('a stdio server that speaks only the 2026-07-28 protocol is used, and started again when it is lost', async () => {
  const { call, tools } = await connect({ o: odd(undefined, { modern: true, instructions: 'Be brief.' }) });
  expect(tools[0].instructions).toContain('Be brief.');
  await expect(call('mcp__o__act', { do: 'exit' })).rejects.toThrow('failed');
  expect(await call('mcp__o__act', { do: 'name' })).toEqual(saying('act'));
});
