import fs from 'node:fs';
import { expect, test } from 'vitest';
import { start, startProcess } from '../../support/harness.ts';
import { folder, lifeline } from '../fixtures/host.ts';
import { configFile, everything, odd } from '../fixtures/mcp.ts';

const act = (input) => ({ name: 'mcp__o__act', input });
const lastResults = (app) => app.model.last.body.messages.at(-1).content;

test('an MCP call waits for approval, and its image reaches the model', async () => {
  const app = await start({ mcpConfig: configFile({ e: everything }) });
  const session = await app.session({ approval: ['mcp__e__get-tiny-image'] });
  app.model.script({ tools: [{ name: 'mcp__e__get-tiny-image', input: {} }] });
  const turn = await session.run();
  expect(turn.waiting_for).toMatchObject([{ name: 'mcp__e__get-tiny-image', for: 'approval' }]);
  await session.ok('POST', `/tool_calls/${turn.waiting_for[0].call_id}/approval`, { approved: true });
  expect(await session.ended(turn)).toMatchObject({ status: 'completed' });
  expect(lastResults(app)[0].content.map(({ type }) => type)).toEqual(['text', 'image', 'text']);
});

test('an interrupt cancels an MCP call, whose progress could be watched', async () => {
  const app = await start({ mcpConfig: configFile({ o: odd() }) });
  const session = await app.session();
  const events = await session.events();
  app.model.script({ tools: [act({ do: 'hang' })] }, { tools: [act({ do: 'cancelled' })] });
  await session.start();
  expect(await events.next('tool.output')).toMatchObject({ text: 'hanging\n' });
  await session.interrupt();
  await session.run();
  expect(lastResults(app)).toMatchObject([{ content: [{ text: '1' }] }]);
});

test('an MCP server that dies gives an error result, and the session keeps its tools', async () => {
  const app = await start({ mcpConfig: configFile({ o: odd() }) });
  app.model.script({ tools: [act({ do: 'exit' }), act({ do: 'name' })] });
  await (await app.session()).run();
  expect(lastResults(app)).toMatchObject([{ is_error: true }, { content: [{ text: 'act' }] }]);
  expect(app.model.last.body.tools).toEqual(app.model.requests[0].body.tools);
});

test('a session goes on after a restart at which its MCP server is not available', async () => {
  const app = await start({ mcpConfig: configFile({ o: odd() }) });
  const session = await app.session();
  app.model.script({ tools: [act({ do: 'name' })] });
  await session.run();
  await app.restart({ mcpConfig: configFile({ o: { command: 'false' } }) });
  app.model.script({ tools: [act({ do: 'name' })] });
  expect(await session.run()).toMatchObject({ status: 'completed' });
  expect(lastResults(app)).toMatchObject([{ is_error: true }]);
});

/** A server that fails to start until `comeUp` is called. */
function late(tools?) {
  const [{ command, args }, cwd] = [odd(tools), folder()];
  const config = { command: 'sh', args: ['-c', 'test -e up && exec "$@"', 'sh', command, ...args], cwd };
  return { config, comeUp: () => fs.writeFileSync(`${cwd}/up`, '') };
}

const mcpToolsOfNewSession = async (app) =>
  (await (await app.session()).get()).tools.filter((name) => name.startsWith('mcp__'));

const EVENTUALLY = { timeout: 25_000, interval: 200 };

test.for([
  ['in memory', false],
  ['that has left memory', true],
])('a server that comes up late serves new and stored sessions, but no turn %s', async ([, isEvicted]) => {
  const { config, comeUp } = late();
  const app = await start({ mcpConfig: configFile({ o: odd() }) });
  const session = await app.session({ approval: ['glob'] });
  await app.restart({ mcpConfig: configFile({ o: config }), ...(isEvicted && { idleEvictMs: 1 }) });
  app.model.script({ tools: [{ name: 'glob', input: { pattern: '*' } }] });
  const turn = await session.run();
  comeUp();
  await expect.poll(() => mcpToolsOfNewSession(app), EVENTUALLY).toContain('mcp__o__act');

  await session.ok('POST', `/tool_calls/${turn.waiting_for[0].call_id}/approval`, { approved: false });
  await session.ended(turn);
  expect(app.model.requests).toHaveLength(2);
  expect(app.model.last.body.tools).toEqual(app.model.requests[0].body.tools);

  app.model.script({ tools: [act({ do: 'name' })] });
  await session.run();
  expect(lastResults(app)).toMatchObject([{ content: [{ text: 'act' }] }]);
});

test('tools whose names collide get the same names, whichever server comes up first', async () => {
  const { config, comeUp } = late([{ name: 'b__c' }]);
  const app = await start({ mcpConfig: configFile({ a: config, a__b: odd([{ name: 'c' }]) }) });
  comeUp();
  await expect.poll(() => mcpToolsOfNewSession(app), EVENTUALLY).toHaveLength(2);
  const names = await mcpToolsOfNewSession(app);
  await app.restart();
  expect(await mcpToolsOfNewSession(app)).toEqual(names);
});

test('a busy MCP server does not outlive a kill -9 of Midturn', async () => {
  const { port, held, released } = await lifeline();
  const app = await startProcess({ MIDTURN_MCP_CONFIG: configFile({ o: odd() }) });
  app.model.script({ tools: [act({ do: 'hang', port })] });
  await (await app.session()).start();
  await held;
  await app.kill();
  await released;
});

test('a bad config file stops start-up', async () => {
  await expect(start({ mcpConfig: configFile({ o: {} }) })).rejects.toThrow(/MIDTURN_MCP_CONFIG.*server "o"/);
});

test("a server's instructions are given once, capped, with the first of its tools that a session has", async () => {
  const tools = ['a', 'b', 'c'].map((name) => ({ name, description: `Does ${name}` }));
  const servers = { o: odd(tools, { instructions: 'Be brief.' }), p: odd(tools, { instructions: 'é'.repeat(50_000) }) };
  const app = await start({ mcpConfig: configFile(servers) });
  await (await app.session({ tools: ['mcp__o__b', 'mcp__p__a', 'mcp__o__c'] })).run();
  const { tools: sent, system } = app.model.last.body;
  expect(sent.slice(0, -2).map(({ description }) => description)).toEqual([
    'Does b\n\nThe MCP server "o" gives these instructions for all its tools:\nBe brief.',
    expect.stringMatching(/^Does a\n\n.*"p".*\né{4096}\n\[… the rest is cut …]$/),
    'Does c',
  ]);
  expect(JSON.stringify(system)).not.toContain('Be brief.');
});
