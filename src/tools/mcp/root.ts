// The root of a tool's schema must be a plain object, so what it refers to or chooses between is merged into it.
import { isObject } from '../../protocol/text.ts';
import { listOf, type Schema, tableOf } from '../schema.ts';

/** Merges in place, and returns the alternatives that were taken off the root, if there were any. */
export function flattenRoot(root: Schema, targets: ReadonlyMap<Schema, Schema>): Schema | undefined {
  const { allOf, anyOf, oneOf } = root;
  const parts = partsOf(root, targets);
  const required = [...requiredBy(root, targets, new Map())];
  for (const keyword of ['$ref', 'allOf', 'anyOf', 'oneOf', 'required']) delete root[keyword];
  Object.assign(root, { type: 'object', properties: mergeProperties(parts) }, required.length > 0 && { required });
  return allOf || anyOf || oneOf ? { allOf, anyOf, oneOf } : undefined;
}

function partsOf(root: Schema, targets: ReadonlyMap<Schema, Schema>): Schema[] {
  const parts = new Set([root]);
  for (const part of parts) {
    for (const inner of [targets.get(part), part.allOf, part.anyOf, part.oneOf].flat()) {
      if (isObject(inner)) parts.add(inner);
    }
  }
  return [...parts];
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
