import type { ToolDefinition } from '../protocol/tools.ts';

export const schemaFault = async (_tool: ToolDefinition): Promise<string | undefined> => undefined;
