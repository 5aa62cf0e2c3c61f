// Keeps each `$ref` pointing at the same schema while repairs move and rename what is on its path, and flattens the root.
import { unescape as percentDecode } from 'node:querystring';
import { isObject } from '../../protocol/text.ts';
import { listOf, type Schema, subschemas, tableOf } from '../schema.ts';

/** Follows a reference such as `#/$defs/a`. */
export function resolve(reference: unknown, root: unknown): Schema | undefined {
  if (typeof reference !== 'string' || !/^#(\/|$)/.test(reference)) return undefined;
  let node = root;
  for (const step of reference.split('/').slice(1)) {
    // Unlike `decodeURIComponent`, this leaves a stray "%" as it is.
    const key = percentDecode(step).replaceAll('~1', '/').replaceAll('~0', '~');
    if (typeof node !== 'object' || node === null || !Object.hasOwn(node, key)) return undefined;
    node = Reflect.get(node, key);
  }
  return isObject(node) ? node : undefined;
}

/** Some schemas, and all that `next` leads to from them. `next` may return lists, and values that are no schemas. */
export function reachable(start: unknown[], next: (schema: Schema) => unknown[]): Schema[] {
  const found = new Set(start.filter(isObject));
  for (const schema of found) for (const other of next(schema).flat().filter(isObject)) found.add(other);
  return [...found];
}

/** Every schema in use, the inner ones first, and what those with a `$ref` point at. A useless `$ref` is removed. */
export function findTargets(root: Schema): { schemas: Set<Schema>; targets: Map<Schema, Schema> } {
  const schemas = subschemas(root);
  const named = new Map<unknown, Schema>([['', root]]);
  for (const schema of schemas) {
    const { $id, id, $anchor } = schema;
    for (const name of [$id, id, $anchor && `#${$anchor}`]) if (name) named.set(`${name}`.replace(/#$/, ''), schema);
  }
  const targets = new Map<Schema, Schema>();
  for (const schema of schemas) {
    const reference = schema.$ref;
    if (typeof reference !== 'string') continue;
    const [base, pointer = ''] = reference.split('#');
    const target = named.get(reference) ?? resolve(`#${pointer}`, named.get(base));
    if (target && !leadsTo(target, schema, targets)) targets.set(schema, target);
    else delete schema.$ref;
    // A target may lie under an unknown keyword, such as OpenAPI's `components`. This loop goes on to what is added.
    subschemas(target, schemas);
  }
  return { schemas, targets };
}

/** A circle of nothing but references describes no value, and overflows a validator's stack. */
function leadsTo(start: Schema, end: Schema, targets: Map<Schema, Schema>): boolean {
  for (let at: Schema | undefined = start; at; at = targets.get(at)) if (at === end) return true;
  return false;
}

/** A target that its reference no longer reaches is added to `$defs`. */
export function repoint(root: Schema, targets: Map<Schema, Schema>): void {
  const inPlace = subschemas(root);
  const $defs = tableOf(root.$defs);
  const added = new Map<Schema, string>([[root, '#']]);
  let count = 0;
  for (const [schema, target] of targets) {
    if (inPlace.has(target) && resolve(schema.$ref, root) === target && isUri(schema.$ref)) continue;
    while (!added.has(target)) {
      const name = `moved${++count}`;
      if (name in $defs) continue;
      root.$defs = Object.assign($defs, { [name]: target });
      added.set(target, `#/$defs/${name}`);
    }
    schema.$ref = added.get(target);
  }
}

const isUri = (reference: unknown): boolean => /^#([\w$/~.:@-]|%[\da-f]{2})*$/i.test(`${reference}`);

/**
 * The root must be a plain object, so what it refers to or chooses between is merged into it, in place. Returns the
 * alternatives that were taken off it, if there were any.
 */
export function flattenRoot(root: Schema, targets: ReadonlyMap<Schema, Schema>): Schema | undefined {
  const { allOf, anyOf, oneOf } = root;
  const parts = reachable([root], (part) => [targets.get(part), part.allOf, part.anyOf, part.oneOf]);
  const required = [...requiredBy(root, targets, new Map())];
  for (const keyword of ['$ref', 'allOf', 'anyOf', 'oneOf', 'required']) delete root[keyword];
  Object.assign(root, { type: 'object', properties: mergeProperties(parts) }, required.length > 0 && { required });
  return allOf || anyOf || oneOf ? { allOf, anyOf, oneOf } : undefined;
}

/** The names that a schema requires whichever alternative is chosen. `seen` ends circles, and repeated work. */
function requiredBy(schema: unknown, targets: ReadonlyMap<Schema, Schema>, seen: Map<Schema, Set<unknown>>) {
  if (!isObject(schema)) return new Set();
  const known = seen.get(schema);
  if (known) return known;
  const names = new Set(listOf(schema.required));
  seen.set(schema, names);
  const inner = (list: unknown): Set<unknown>[] => listOf(list).map((part) => requiredBy(part, targets, seen));
  for (const part of inner([targets.get(schema), ...listOf(schema.allOf)])) for (const name of part) names.add(name);
  for (const choices of [inner(schema.anyOf), inner(schema.oneOf)]) {
    for (const name of choices[0] ?? []) if (choices.every((choice) => choice.has(name))) names.add(name);
  }
  return names;
}

function mergeProperties(parts: Schema[]): Schema {
  const variants = new Map<string, Map<string, unknown>>();
  for (const [name, variant] of parts.flatMap(({ properties }) => Object.entries(tableOf(properties)))) {
    variants.set(name, (variants.get(name) ?? new Map()).set(JSON.stringify(variant), variant));
  }
  return Object.fromEntries(
    [...variants].map(([name, byText]) => {
      const anyOf = [...byText.values()];
      return [name, anyOf.length > 1 ? { anyOf } : anyOf[0]];
    }),
  );
}
