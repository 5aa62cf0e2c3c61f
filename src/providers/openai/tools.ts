// Tools and calls as both of OpenAI's APIs take them.
import { digest } from '../../ids.ts';
import type { ToolUseBlock } from '../../protocol/content.ts';
import type { ToolDefinition } from '../../protocol/tools.ts';
import { type Schema, subschemas } from '../../tools/schema.ts';
import { withoutControlTokens } from './content.ts';

const MAX_NAME = 64;

const fitName = (name: string): string =>
  name.length <= MAX_NAME ? name : `${name.slice(0, MAX_NAME - 9)}_${digest(name).slice(0, 8)}`;

/** Returns a function that gives a tool's own name for the one that the model was shown. */
export const realNames =
  (tools: ToolDefinition[]) =>
  (shown: string): string =>
    (shown.length === MAX_NAME && tools.find(({ name }) => fitName(name) === shown)?.name) || shown;

export const functionOf = ({ name, description, input_schema }: ToolDefinition) => ({
  name: fitName(name),
  description,
  parameters: fitSchema(input_schema),
});

export const callOf = ({ name, input }: ToolUseBlock) => ({
  name: fitName(name),
  arguments: withoutControlTokens(JSON.stringify(input)),
});

const fitted = new WeakMap<Schema, Schema>();

/** OpenAI refuses a root that has no `properties`, and an array that has no `items`. */
function fitSchema(schema: Schema): Schema {
  const known = fitted.get(schema);
  if (known) return known;
  const copy = { properties: {}, ...structuredClone(schema) };
  for (const inner of subschemas(copy)) if ([inner.type].flat().includes('array')) inner.items ??= {};
  fitted.set(schema, copy);
  return copy;
}
