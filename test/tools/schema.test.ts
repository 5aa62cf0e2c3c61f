import { expect, test } from 'vitest';
import { loadPlugins } from '../../src/plugins/load.ts';
import { schemaFault } from '../../src/tools/schema.ts';
import { Toolbox } from '../../src/tools/toolbox.ts';
import { expectProblem, start } from '../support/harness.ts';

const tool = (properties, more = {}) => ({ name: 'find', input_schema: { type: 'object', properties, ...more } });

test.for([
  [{ $top: {} }, 'has a property named "$top". Use 1 to 64'],
  [{ a: { anyOf: [{ items: { properties: { 'b[]': {} } } }] } }, 'has a property named "b[]"'],
  [{ ['x'.repeat(65)]: {} }, 'has a property named "xxx'],
  [
    { a: { type: 'int' } },
    'is not JSON Schema 2020-12: /properties/a/type must be equal to one of the allowed values (array',
  ],
  [{ a: { exclusiveMinimum: true } }, 'is not JSON Schema 2020-12: /properties/a/exclusiveMinimum must be number'],
  [{ a: { items: [{}] } }, 'is not JSON Schema 2020-12: /properties/a/items must be object'],
  [{ a: { required: true } }, 'is not JSON Schema 2020-12: /properties/a/required must be array'],
])('a client or plugin tool with the properties %j is refused, with the place of the fault', async ([given, fault]) => {
  const message = `the input_schema of find ${fault}`;
  const app = await start();
  const response = await app.call('POST', '/sessions', { client_tools: [tool(given)] });
  expect(expectProblem(response, 400, 'invalid_request').detail).toContain(`client_tools: ${message}`);
  await expect(loadPlugins([{ name: 'p', tools: [{ ...tool(given), run: () => '' }] }], {})).rejects.toThrow(message);
});

test('what the meta-schema allows is no fault', () => {
  const properties = {
    'a.b-c': { type: 'string', nullable: true, format: 'unknown', pattern: '^\\_$', 'x-mine': { type: 'int' } },
    properties: { default: { properties: { 'not a name': 1 } }, $ref: '#/definitions/a b' },
  };
  const more = { $schema: 'http://json-schema.org/draft-07/schema#', definitions: { 'a b': {} } };
  expect(schemaFault(tool(properties, more))).toBeUndefined();
});

test("a stored session's bad schema is sent as text, and its other tools as they are", () => {
  const [bad, good] = [{ ...tool({ $top: { type: 'int' } }), description: 'Finds' }, tool({ top: {} })];
  const session = { tools: [], client_tools: [bad, good] };
  const description = `Finds\n\nThe input must satisfy this JSON Schema: ${JSON.stringify(bad.input_schema)}`;
  expect(new Toolbox(false).definitionsFor(session).slice(0, 2)).toEqual([
    { name: 'find', description, input_schema: { type: 'object' } },
    good,
  ]);
});
