// The model API's rules for an input schema. One tool that breaks them fails every request that lists it.
import { createRequire } from 'node:module';
import type { ValidateFunction } from 'ajv';
import { isObject } from '../protocol/text.ts';
import type { ToolDefinition } from '../protocol/tools.ts';

export type Schema = Record<string, unknown>;

export const MAX_PROPERTY_NAME = 64;
export const isLegalProperty = (name: string): boolean => name.length <= MAX_PROPERTY_NAME && /^[\w.-]+$/.test(name);

/** The keywords that hold schemas, in any draft: one, a list of them, or a table of them by name. */
export const HOLDS = new Map<string, 'one' | 'list' | 'table'>([
  ['items', 'one'],
  ['additionalItems', 'one'],
  ['unevaluatedItems', 'one'],
  ['contains', 'one'],
  ['additionalProperties', 'one'],
  ['unevaluatedProperties', 'one'],
  ['propertyNames', 'one'],
  ['contentSchema', 'one'],
  ['not', 'one'],
  ['if', 'one'],
  ['then', 'one'],
  ['else', 'one'],
  ['prefixItems', 'list'],
  ['allOf', 'list'],
  ['anyOf', 'list'],
  ['oneOf', 'list'],
  ['properties', 'table'],
  ['patternProperties', 'table'],
  ['dependentSchemas', 'table'],
  ['dependencies', 'table'],
  ['$defs', 'table'],
  ['definitions', 'table'],
]);

export const tableOf = (value: unknown): Schema => (isObject(value) ? value : {});
export const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

/** Adds a schema and all those in it to `found`, the inner ones first. Data, such as a `default`, is not entered. */
export function subschemas(schema: unknown, found = new Set<Schema>()): Set<Schema> {
  if (!isObject(schema) || found.has(schema)) return found;
  for (const [keyword, value] of Object.entries(schema)) {
    if (!HOLDS.has(keyword)) continue;
    const inner = HOLDS.get(keyword) === 'table' ? Object.values(tableOf(value)) : [value].flat();
    for (const one of inner) subschemas(one, found);
  }
  return found.add(schema);
}

let fitsMetaSchema: ValidateFunction | undefined;

/** Why a value is not JSON Schema 2020-12, whatever its `$schema` says. The schema is not compiled, so the time is linear. */
export function draftFault(schema: unknown): string | undefined {
  if (!fitsMetaSchema) {
    // Ajv is loaded on first use, to keep it out of start-up, and synchronously, because a session's step cannot wait.
    const { Ajv2020 }: typeof import('ajv/dist/2020.js') = createRequire(import.meta.url)('ajv/dist/2020.js');
    const ajv = new Ajv2020({ validateSchema: false, validateFormats: false });
    fitsMetaSchema = ajv.compile({ $ref: 'https://json-schema.org/draft/2020-12/schema' });
  }
  const [first] = fitsMetaSchema(schema) ? [] : (fitsMetaSchema.errors ?? []);
  if (!first) return undefined;
  const allowed = listOf(first.params.allowedValues).join(', ');
  return `${first.instancePath.slice(0, 500)} ${first.message}${allowed && ` (${allowed})`}`;
}

/** Why the model API would refuse a tool's schema, if it would. `ToolDefinition` has the rules for the root. */
export function schemaFault({ name, input_schema }: ToolDefinition): string | undefined {
  const fault = draftFault(input_schema);
  if (fault) return `the input_schema of ${name} is not JSON Schema 2020-12: ${fault}`;
  const illegal = [...subschemas(input_schema)]
    .flatMap(({ properties }) => Object.keys(tableOf(properties)))
    .find((property) => !isLegalProperty(property));
  if (illegal === undefined) return undefined;
  const advice = `Use 1 to ${MAX_PROPERTY_NAME} letters, digits, "_", "." or "-".`;
  return `the input_schema of ${name} has a property named ${JSON.stringify(illegal.slice(0, 200))}. ${advice}`;
}
