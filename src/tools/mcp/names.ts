// Gives tools and properties names that the model API accepts, and gives the server its own property names back.
import { createHash } from 'node:crypto';
import { isObject } from '../../protocol/text.ts';
import { isLegalProperty, listOf, MAX_PROPERTY_NAME, type Schema, tableOf } from '../schema.ts';
import { reachable, resolve } from './references.ts';

const MAX_TOOL_NAME = 128;
const KEYED_BY_NAME = ['properties', 'dependentSchemas', 'dependentRequired'];

/** Sessions store names, so a name is told apart by a hash of the original, and never by a counter. */
function withHash(legal: string, original: string, maxLength: number): string {
  const hash = createHash('sha256').update(original).digest('hex').slice(0, 8);
  return `${legal.slice(0, maxLength - hash.length - 1)}_${hash}`;
}

export function toolName(server: string, tool: string, taken: ReadonlySet<string>): string {
  const plain = `mcp__${server}__${tool}`;
  const legal = plain.replace(/[^\w-]/gu, '_');
  if (legal === plain && plain.length <= MAX_TOOL_NAME && !taken.has(plain)) return plain;
  return withHash(legal, `${server}\0${tool}`, MAX_TOOL_NAME);
}

/** The property names that a schema mentions itself. */
const namesIn = (schema: Schema): string[] =>
  [
    ...KEYED_BY_NAME.flatMap((keyword) => Object.keys(tableOf(schema[keyword]))),
    ...listOf(schema.required),
    ...Object.values(tableOf(schema.dependentRequired)).flat(),
  ].map(String);

/** Renames in place, and the same way throughout, so that alternatives agree. Returns the originals by new name. */
export function renameProperties(schemas: Schema[]): Map<string, string> {
  const taken = new Set(schemas.flatMap(namesIn));
  const aliases = new Map<unknown, string>();
  for (const name of [...taken].filter((name) => !isLegalProperty(name)).sort()) {
    let alias = name.replace(/[^\w.-]/gu, '_');
    while (!isLegalProperty(alias) || taken.has(alias)) alias = withHash(alias, name + alias, MAX_PROPERTY_NAME);
    taken.add(alias);
    aliases.set(name, alias);
  }
  for (const schema of schemas) rename(schema, aliases);
  return new Map([...aliases].map(([name, alias]) => [alias, String(name)]));
}

function rename(schema: Schema, aliases: Map<unknown, string>): void {
  const renamed = (name: unknown) => aliases.get(name) ?? name;
  for (const [name, property] of Object.entries(tableOf(schema.properties))) {
    // Descriptions speak of the original, and nothing may be left of a name that is not in Latin letters.
    if (aliases.has(name) && isObject(property)) property.title ??= name;
  }
  if (Array.isArray(schema.required)) schema.required = schema.required.map(renamed);
  for (const keyword of KEYED_BY_NAME.filter((keyword) => keyword in schema)) {
    const entries = Object.entries(tableOf(schema[keyword]));
    schema[keyword] = Object.fromEntries(
      entries.map(([name, value]) => [renamed(name), Array.isArray(value) ? value.map(renamed) : value]),
    );
  }
}

/** Follows the schema, so that a key of free-form data is left alone even if it looks like a new name. */
export function restoreNames(input: Schema, root: Schema, originals: ReadonlyMap<string, string>): Schema {
  function restore(value: unknown, declared: unknown[]): unknown {
    if (typeof value !== 'object' || value === null) return value;
    const schemas = applying(declared, root);
    if (Array.isArray(value)) {
      const forItem = (i: number) => schemas.flatMap((s) => [listOf(s.prefixItems)[i] ?? s.items, s.contains]);
      return value.map((item, i) => restore(item, forItem(i)));
    }
    const known = new Set(schemas.flatMap(namesIn));
    const entries = Object.entries(value).map(([key, inner]) => {
      const forKey = schemas.flatMap((schema) => schemasOfProperty(schema, key));
      return [known.has(key) ? (originals.get(key) ?? key) : key, restore(inner, forKey)];
    });
    return Object.fromEntries(entries);
  }
  return originals.size > 0 ? tableOf(restore(input, [root])) : input;
}

/** Some schemas, with all the others that may describe the same value. */
function applying(declared: unknown[], root: Schema): Schema[] {
  return reachable(declared, (schema) => {
    const conditional = [schema.if, schema.then, schema.else, Object.values(tableOf(schema.dependentSchemas))];
    return [resolve(schema.$ref, root), schema.allOf, schema.anyOf, schema.oneOf, ...conditional];
  });
}

/** A server's pattern could take for ever to run, so each is taken to match. */
function schemasOfProperty(schema: Schema, key: string): unknown[] {
  const properties = tableOf(schema.properties);
  if (Object.hasOwn(properties, key)) return [properties[key]];
  const byPattern = Object.values(tableOf(schema.patternProperties));
  return [...byPattern, schema.additionalProperties, schema.unevaluatedProperties];
}
