// Turns what an MCP server lists into definitions that the model API accepts.
import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod';
import { isObject, wellFormed } from '../../protocol/text.ts';
import type { ToolDefinition } from '../../protocol/tools.ts';

export const ListedTool = z.object({
  name: z.string(),
  description: z.string().catch(''),
  inputSchema: z.record(z.string(), z.unknown()).catch({}),
  annotations: z.object({ readOnlyHint: z.boolean() }).catch({ readOnlyHint: false }),
  execution: z.object({ taskSupport: z.string() }).catch({ taskSupport: 'forbidden' }),
});
export type ListedTool = z.infer<typeof ListedTool>;

type Schema = Record<string, unknown>;

const MAX_NAME = 128;
const MAX_DEPTH = 8;
const COMBINATORS = ['allOf', 'anyOf', 'oneOf'];

export function define(server: string, tool: ListedTool, taken: ReadonlySet<string>): ToolDefinition {
  const { input_schema, rule } = adaptSchema(tool.inputSchema);
  const description = [tool.description, rule].filter(Boolean).join('\n\n');
  return wellFormed({ name: legalName(server, tool.name, taken), ...(description && { description }), input_schema });
}

/** Sessions store tool names, so a name that has to change gets a hash of the original, and never a counter. */
function legalName(server: string, tool: string, taken: ReadonlySet<string>): string {
  const plain = `mcp__${server}__${tool}`;
  const legal = plain.replace(/[^\w-]/gu, '_');
  if (legal === plain && plain.length <= MAX_NAME && !taken.has(plain)) return plain;
  const hash = createHash('sha256').update(`${server}\0${tool}`).digest('hex').slice(0, 8);
  return `${legal.slice(0, MAX_NAME - hash.length - 1)}_${hash}`;
}

/** The root must be a plain object. Alternatives are merged into one, and the model is told of them in words. */
function adaptSchema(given: Schema): { input_schema: ToolDefinition['input_schema']; rule: string } {
  const { $schema, $ref, allOf, anyOf, oneOf, required: _, ...rest } = given;
  const { properties, required } = fieldsOf(given, given, MAX_DEPTH);
  const schema = { ...rest, type: 'object' as const, properties, ...(required.length > 0 && { required }) };
  if (!COMBINATORS.some((key) => key in given)) return { input_schema: schema, rule: '' };

  const rule = `The input must also satisfy this JSON Schema: ${JSON.stringify({ allOf, anyOf, oneOf })}`;
  // References into what was taken off the root need it kept somewhere.
  const $defs = { ...(isObject(given.$defs) && given.$defs), merged: { allOf, anyOf, oneOf } };
  const text = JSON.stringify({ ...schema, $defs });
  const moved = text.replace(/"\$ref":"#\/(?=(all|any|one)Of\/)/g, (start) => `${start}$defs/merged/`);
  return { input_schema: moved === text ? schema : JSON.parse(moved), rule };
}

interface Fields {
  properties: Record<string, Schema | boolean>;
  required: string[];
}

/** Every field that a schema allows, and those that it always requires. */
function fieldsOf(schema: unknown, root: Schema, depth: number): Fields {
  if (!isObject(schema) || depth === 0) return { properties: {}, required: [] };
  const inner = (list: unknown) => listOf(list).map((part) => fieldsOf(part, root, depth - 1));
  const parts = inner([resolve(schema.$ref, root), ...listOf(schema.allOf)]);
  const choices = [inner(schema.anyOf), inner(schema.oneOf)];
  const required = [
    ...listOf(schema.required).filter((name) => typeof name === 'string'),
    ...parts.flatMap((part) => part.required),
    ...choices.flatMap(requiredByAll),
  ];
  const own = isObject(schema.properties) ? schema.properties : {};
  const others = [...parts, ...choices.flat()].map((part) => part.properties);
  return { properties: mergeProperties([own, ...others]), required: [...new Set(required)] };
}

const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

const requiredByAll = (choices: Fields[]): string[] =>
  choices[0]?.required.filter((name) => choices.every(({ required }) => required.includes(name))) ?? [];

function mergeProperties(sources: Schema[]): Fields['properties'] {
  const variants = new Map<string, (Schema | boolean)[]>();
  for (const [name, given] of sources.flatMap((source) => Object.entries(source))) {
    const variant = isObject(given) || typeof given === 'boolean' ? given : {};
    const known = variants.get(name) ?? [];
    if (!known.some((other) => isDeepStrictEqual(other, variant))) variants.set(name, [...known, variant]);
  }
  return Object.fromEntries(
    [...variants].map(([name, all]) => [name, all.length > 1 ? { anyOf: all } : (all[0] ?? {})]),
  );
}

function resolve(reference: unknown, root: Schema): unknown {
  if (typeof reference !== 'string' || !reference.startsWith('#/')) return undefined;
  const steps = reference.split('/').slice(1);
  return steps.reduce<unknown>((node, step) => (isObject(node) ? node[step] : undefined), root);
}
