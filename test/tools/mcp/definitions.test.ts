import { Ajv2020 } from 'ajv/dist/2020.js';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { define, ListedTool } from '../../../src/tools/mcp/definitions.ts';
import { HOLDS } from '../../../src/tools/schema.ts';
import { connect, odd, saying } from '../fixtures/mcp.ts';

const [string, number] = [{ type: 'string' }, { type: 'number' }];
const object = (properties, more = {}) => ({ type: 'object', properties, ...more });

/** Compiling checks the result against the meta-schema, and checks its references and patterns. */
function mend(inputSchema) {
  const { definition, toArguments } = define('s', ListedTool.parse({ name: 't', inputSchema }), new Set());
  const accepts = new Ajv2020({ strict: false, validateFormats: false }).compile(definition.input_schema);
  return { schema: definition.input_schema, description: definition.description, accepts, toArguments };
}

test('a schema that is valid stays as it is', () => {
  const properties = {
    id: { type: 'integer', exclusiveMinimum: 0, default: 1, 'x-unit': 'rows' },
    nullable: { type: ['string', 'null'], enum: ['a'], pattern: '^\\p{L}+$', format: 'name' },
    items: { prefixItems: [{}, true], items: false, examples: [{ id: 1, properties: { 'a b': 1 } }] },
    same: { $ref: '#/properties/id' },
    tree: { $ref: '#/definitions/tree' },
    whole: { $ref: '#' },
  };
  const schema = object(properties, { required: ['id'], definitions: { tree: object({ up: properties.tree }) } });
  expect(mend(schema).schema).toEqual(schema);
});

test.for([
  [
    { minimum: 0, exclusiveMinimum: true, maximum: 9, exclusiveMaximum: false },
    { exclusiveMinimum: 0, maximum: 9 },
  ],
  [{ exclusiveMaximum: true }, {}],
  [{ items: [{ type: 'int' }] }, { prefixItems: [{ type: 'integer' }] }],
  [
    { items: [string], additionalItems: false },
    { prefixItems: [string], items: false },
  ],
  [
    { dependencies: { a: ['b'], c: { required: ['d'] } } },
    { dependentRequired: { a: ['b'] }, dependentSchemas: { c: { required: ['d'] } } },
  ],
  [{ $schema: 'http://json-schema.org/draft-04/schema#', id: '#a', $id: '#/properties/p' }, {}],
  [
    object({ a: object({ b: { required: true } }, { required: true }), c: { required: false } }),
    object({ a: object({ b: {} }, { required: ['b'] }), c: {} }, { required: ['a'] }),
  ],
  [
    { type: 'string', enum: ['a'], nullable: true },
    { type: ['string', 'null'], enum: ['a', null] },
  ],
  [{ nullable: true }, {}],
  [{ type: ['Float', 'double', 'bool', null] }, { type: ['number', 'boolean', 'null'] }],
  [{ type: 'any', description: 'Kept' }, { description: 'Kept' }],
  [{ type: ['string', 'file'] }, {}],
  [
    { required: null, properties: [], description: null, enum: [], anyOf: [], minLength: '1', default: null },
    { default: null },
  ],
  [{ required: ['a', 'a', 1] }, { required: ['a'] }],
  [object({ a: 'str', b: null }, { items: 'number' }), object({ a: string, b: {} }, { items: number })],
  [{ pattern: '^[\\w\\_]+$', description: 'A name' }, { description: 'A name\nMust match the pattern ^[\\w\\_]+$' }],
  [{ patternProperties: { '(?P<a>.)': string }, additionalProperties: false }, {}],
  [{ $ref: '#/$defs/missing', description: 'Kept' }, { description: 'Kept' }],
  [{ $ref: 'https://example.com/other.json#/a' }, {}],
  [{ $ref: '#/properties/p' }, {}],
])('%j becomes %j, at any depth', ([given, mended]) => {
  expect(mend(object({ p: given })).schema).toEqual(object({ p: mended }));
  const deep = (inner) => object({ q: { prefixItems: [{ anyOf: [{ additionalProperties: inner }] }] } });
  expect(mend(deep(given)).schema).toEqual(deep(mended));
});

test.for([
  ['a tuple', '#/properties/a/items/0', { properties: { a: { items: [number] } } }],
  ['a renamed property', '#/properties/a~1b%20c', { properties: { 'a/b c': number } }],
  ['an id', '#n', { definitions: { n: { id: '#n', ...number } } }],
  ['an anchor', '#n', { $defs: { moved1: string, n: { $anchor: 'n', ...number } } }],
  ["the root's own URL", 'https://a.test/s#/$defs/n', { $id: 'https://a.test/s', $defs: { n: number } }],
  ['an unknown keyword', '#/components/schemas/N', { components: { schemas: { N: { type: 'float' } } } }],
  ['a name that is no URI', '#/$defs/List<100%>', { $defs: { 'List<100%>': number } }],
])('a reference through %s keeps its meaning', ([, $ref, root]) => {
  const { accepts } = mend({ ...root, properties: { ...root.properties, p: { $ref } } });
  expect([accepts({ p: 1 }), accepts({ p: 'x' })]).toEqual([true, false]);
});

test('a root that refers to itself many times is merged in one pass', () => {
  const many = { allOf: Array(50).fill({ $ref: '#/$defs/many' }), ...object({ a: string }, { required: ['a'] }) };
  const { definition } = define(
    's',
    ListedTool.parse({ name: 't', inputSchema: { ...many, $defs: { many } } }),
    new Set(),
  );
  expect(definition.input_schema).toMatchObject({ properties: { a: string }, required: ['a'] });
});

describe('property names', () => {
  test('become legal and distinct, wherever they are mentioned, and are given back', () => {
    const originals = ['a[]', 'a()', 'a__', '$top', '', '名前', '住所', 'x'.repeat(65), `${'x'.repeat(65)}y`];
    const properties = Object.fromEntries(originals.map((name) => [name, { ...string }]));
    const given = object(properties, { required: originals, dependencies: { $top: ['a[]'] } });
    const { schema, toArguments } = mend(given);
    const names = Object.keys(schema.properties);
    expect(names).toEqual(originals.map(() => expect.stringMatching(/^[\w.-]{1,64}$/)));
    expect(schema).toMatchObject({ required: names, dependentRequired: { _top: [names[0]] } });
    expect(schema.properties).toMatchObject({ a__: string, _top: { title: '$top' } });
    const input = (keys) => Object.fromEntries(keys.map((key, i) => [key, `${i}`]));
    expect(toArguments(input(names))).toEqual(input(originals));
  });

  test('are given back at any depth, and free-form data is left alone', async () => {
    const node = object({ '@type': string, children: { items: { $ref: '#/$defs/node' } }, data: { type: 'object' } });
    const tagged = { anyOf: [{ type: 'null' }, object({ $id: string })] };
    const inputSchema = {
      oneOf: [object({ 'filter[by]': { $ref: '#/$defs/node' } })],
      properties: { pair: { items: [{}, tagged] }, table: { additionalProperties: tagged } },
      $defs: { node },
    };
    const input = (filter, type, id) => ({
      [filter]: { [type]: 'a', children: [{ [type]: 'b', data: { _type: 'free' } }] },
      pair: [{ _id: 'free' }, { [id]: 'c' }],
      table: { _id: { [id]: 'd' } },
    });
    const { call, tools } = await connect({ o: odd([{ name: 't', inputSchema }]) });
    expect(tools[0].description).toContain('"filter_by_"');
    const sent = JSON.stringify(input('filter[by]', '@type', '$id'));
    expect(await call('mcp__o__t', input('filter_by_', '_type', '_id'))).toEqual(saying(sent));
  });
});

test('any jumble of keywords is mended, and not left out', () => {
  const others = ['type', 'required', 'enum', 'pattern', 'nullable', 'exclusiveMinimum', 'minimum', '$ref', '$id'];
  const words = ['int', 'object', 'a b', '(', '#', '#/properties/a b', '#/$defs/a', '#/items/0', 'constructor'];
  const { schema } = fc.letrec((tie) => ({
    schema: fc.dictionary(fc.constantFrom(...HOLDS.keys(), ...others, 'dependentRequired'), tie('value')),
    value: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom(null, true, false, 1, ...words),
      tie('schema'),
      fc.array(tie('value'), { maxLength: 3 }),
      fc.dictionary(fc.constantFrom('a', 'a b', 'a_b', '__proto__'), tie('value')),
    ),
  }));
  const ajv = new Ajv2020();
  fc.assert(
    fc.property(schema, (given) => {
      const tool = ListedTool.parse({ name: 't', inputSchema: JSON.parse(JSON.stringify(given)) });
      expect(ajv.validateSchema(define('s', tool, new Set()).definition.input_schema)).toBe(true);
    }),
    { numRuns: 500 },
  );
});
