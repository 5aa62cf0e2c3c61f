// Turns what an MCP server lists into definitions that the model API accepts.
import * as z from 'zod';
import { measureJson } from '../../protocol/json.ts';
import { wellFormed } from '../../protocol/text.ts';
import type { ToolDefinition } from '../../protocol/tools.ts';
import { type Schema, schemaFault } from '../schema.ts';
import { liftRequired, repairKeywords } from './keywords.ts';
import { renameProperties, restoreNames, toolName } from './names.ts';
import { findTargets, flattenRoot, repoint } from './references.ts';

const MAX_NAME_BYTES = 1024;
const MAX_DESCRIPTION_BYTES = 32 * 1024;
const MAX_SCHEMA_BYTES = 256 * 1024;
const MAX_SCHEMA_DEPTH = 100;

/** The start of a server's text. The decoder of a stream holds back a character that the cut has split. */
export function firstBytes(text: string, limit: number): string {
  const bytes = Buffer.from(text.slice(0, limit + 1));
  if (bytes.length <= limit) return bytes.toString();
  return `${new TextDecoder().decode(bytes.subarray(0, limit), { stream: true })}\n[… the rest is cut …]`;
}

function isBounded(schema: Schema): boolean {
  try {
    const text = JSON.stringify(schema);
    return Buffer.byteLength(text) <= MAX_SCHEMA_BYTES && measureJson(text).depth <= MAX_SCHEMA_DEPTH;
  } catch {
    // The schema is deep enough to overflow the stack.
    return false;
  }
}

const TOO_LARGE = `the schema has more than ${MAX_SCHEMA_BYTES} bytes or ${MAX_SCHEMA_DEPTH} levels`;

export const ListedTool = z.object({
  name: z.string().refine((name) => Buffer.byteLength(name) <= MAX_NAME_BYTES, `more than ${MAX_NAME_BYTES} bytes`),
  description: z
    .string()
    .catch('')
    .transform((text) => firstBytes(text, MAX_DESCRIPTION_BYTES)),
  inputSchema: z.record(z.string(), z.unknown()).catch({}).refine(isBounded, TOO_LARGE),
  annotations: z.object({ readOnlyHint: z.boolean() }).catch({ readOnlyHint: false }),
  execution: z.object({ taskSupport: z.enum(['required']).optional() }).catch({}),
});
export type ListedTool = z.infer<typeof ListedTool>;

/** A tool as the model sees it, and the way from the model's input to the server's. Throws if it cannot be repaired. */
export function define(server: string, tool: ListedTool, taken: ReadonlySet<string>) {
  const root = structuredClone(tool.inputSchema);
  const { schemas, targets } = findTargets(root);
  [...schemas].reverse().forEach(liftRequired);
  schemas.forEach(repairKeywords);
  const originals = renameProperties([...schemas]);
  const alternatives = flattenRoot(root, targets);
  targets.delete(root);
  repoint(root, targets);
  if (!isBounded(root)) throw new Error(TOO_LARGE);

  const rule = alternatives && `The input must also satisfy this JSON Schema: ${JSON.stringify(alternatives)}`;
  const description = [tool.description, rule].filter(Boolean).join('\n\n');
  const definition: ToolDefinition = wellFormed({
    name: toolName(server, tool.name, taken),
    ...(description && { description }),
    input_schema: { ...root, type: 'object' },
  });
  const fault = schemaFault(definition);
  if (fault) throw new Error(fault);
  return { definition, toArguments: (input: Schema) => restoreNames(input, { ...root, ...alternatives }, originals) };
}
