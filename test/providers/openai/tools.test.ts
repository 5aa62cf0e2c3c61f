import { describe, expect, test } from 'vitest';
import { startChat } from '../../support/chat.ts';
import { expectProblem } from '../../support/harness.ts';

const toolsIn = ({ body }) => body.tools.map((tool) => tool.function ?? tool);
const clientTools = (length: number) =>
  Array.from({ length }, (_, i) => ({ name: `tool_${i}`, input_schema: { type: 'object' } }));

describe.for(['openai', 'openai-responses'])('with %s', (provider) => {
  test('long names that differ only at the end are shortened for the model alone', async () => {
    const names = ['a', 'b'].map((end) => `${'long_'.repeat(20)}${end}`);
    const tools = names.map((name) => ({ name, description: name, input_schema: { type: 'object' }, run: () => name }));
    const { app, chat } = await startChat({ provider, tools });
    const session = await app.session({ tools: names });
    chat.script((request) => ({
      tools: toolsIn(request)
        .slice(0, 2)
        .map(({ name }) => ({ name })),
    }));
    await session.run();
    const [, reply, results] = (await session.list('/messages')).map(({ content }) => content);
    expect([reply.flatMap(({ name }) => name ?? []), results.map(({ content }) => content[0].text)]).toEqual([
      names,
      names,
    ]);
  });

  test('an array with no items gets some at any depth, for the model alone', async () => {
    const { app, chat } = await startChat({ provider });
    const schemaWith = (more) => {
      const [bare, nullable] = ['array', ['array', 'null']].map((type) => ({ type, ...more }));
      const properties = { items: bare, a: { anyOf: [nullable] }, b: { type: 'array', items: bare } };
      return { type: 'object', properties, $defs: { c: bare } };
    };
    const session = await app.session({ tools: [], client_tools: [{ name: 'sort', input_schema: schemaWith({}) }] });
    await session.run();
    expect(toolsIn(chat.last)[0].parameters).toEqual(schemaWith({ items: {} }));
    expect((await session.get()).client_tools[0].input_schema).toEqual(schemaWith({}));
  });

  test('128 tools are sent, and a session with more is refused when it is made, changed or forked', async () => {
    const { app, chat } = await startChat({ provider });
    await (await app.session({ tools: [], client_tools: clientTools(126) })).run();
    expect(chat.last.body.tools).toHaveLength(128);
    const [fields, choice] = [
      { tools: ['hold'], client_tools: clientTools(126) },
      { provider, model: 'local' },
    ];
    const other = await app.session({ ...fields, provider: 'anthropic', model: 'local' });
    await other.run();
    for (const answer of [
      await app.call('POST', '/sessions', fields),
      await other.call('PATCH', '', choice),
      await other.post('/fork', choice),
    ])
      expect(expectProblem(answer, 400, 'invalid_request').detail).toMatch(/takes 128 tools, and this session has 129/);
  });
});
