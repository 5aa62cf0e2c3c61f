// Models often write a number or a boolean as a string, such as "5000". Where the schema leaves no doubt, it is converted.
import { isObject } from '../protocol/text.ts';
import { listOf, type Schema, tableOf } from './schema.ts';

const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$/;

/** Returns a copy of the input. A string is converted only where no string is allowed, and nothing else ever is. */
export function coerceInput(input: Record<string, unknown>, root: Schema): Record<string, unknown> {
  function coerce(value: unknown, schemas: unknown[]): unknown {
    if (typeof value === 'string') return coerceString(value, () => alternativesOf(schemas, root));
    if (typeof value !== 'object' || value === null) return value;
    const fitting = alternativesOf(schemas, root).filter((one) => allows(one, isObject(value) ? 'object' : 'array'));
    const coerceAt = (key: string | number, inner: unknown) =>
      coerce(
        inner,
        fitting.map((schema) => schemaAt(schema, key)),
      );
    if (Array.isArray(value)) return value.map((item, index) => coerceAt(index, item));
    return Object.fromEntries(Object.entries(value).map(([name, field]) => [name, coerceAt(name, field)]));
  }
  return tableOf(coerce(input, [root]));
}

function coerceString(text: string, alternatives: () => Schema[]): unknown {
  const isBoolean = text === 'true' || text === 'false';
  // A longer number would lose digits.
  if (!isBoolean && !(NUMBER.test(text) && Math.abs(Number(text)) <= Number.MAX_SAFE_INTEGER)) return text;
  const schemas = alternatives();
  const isAllowed = (type: string) => schemas.some((schema) => allows(schema, type));
  if (isAllowed('string')) return text;
  if (isBoolean) return isAllowed('boolean') ? text === 'true' : text;
  return isAllowed('number') || (isAllowed('integer') && Number.isInteger(Number(text))) ? Number(text) : text;
}

const allows = ({ type }: Schema, wanted: string): boolean => type === undefined || [type].flat().includes(wanted);

function schemaAt(schema: Schema, key: string | number): unknown {
  if (typeof key === 'number') return listOf(schema.prefixItems)[key] ?? schema.items;
  return tableOf(schema.properties)[key] ?? (schema.patternProperties ? undefined : schema.additionalProperties);
}

/** The schemas that a value may have to fit. One with no `type` stands for its branches, or else allows anything. */
function alternativesOf(schemas: unknown[], root: Schema, visited = new Set<unknown>()): Schema[] {
  return schemas.flatMap((given) => {
    if (given === false || visited.has(given)) return [];
    visited.add(given);
    const schema = tableOf(given);
    if (schema.type !== undefined) return [schema];
    const branches = [schema.anyOf, schema.oneOf, schema.allOf].flatMap(listOf);
    if (typeof schema.$ref === 'string') branches.push(targetOf(schema.$ref, root));
    return branches.length > 0 ? alternativesOf(branches, root, visited) : [schema];
  });
}

function targetOf(reference: string, root: Schema): unknown {
  const [document, ...names] = reference.split('/');
  return document === '#' ? names.reduce<unknown>((schema, name) => tableOf(schema)[name], root) : undefined;
}
