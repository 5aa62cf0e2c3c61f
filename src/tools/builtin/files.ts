import type { BetaRunnableTool } from '@anthropic-ai/sdk/lib/tools/BetaRunnableTool';
import * as z from 'zod';
import { InputBlock } from '../../protocol/content.ts';
import { ToolDefinition } from '../../protocol/tools.ts';
import { type DiskSettings, guardWrites, reserveFor } from '../../workspace/disk-space.ts';
import type { Folders } from '../../workspace/layout.ts';
import { checkWorkdir } from '../../workspace/workspace.ts';
import { checkingInput } from '../input.ts';
import type { Tool } from '../tool.ts';
import { applyEdit, type Edit, isLiteral, MAX_EDIT_BYTES } from './edit.ts';
import { glob, grepWith } from './search/tools.ts';

type MakeTool = (context: { workdir: string }) => BetaRunnableTool;

const READ_DESCRIPTION = 'Read a UTF-8 text file, or a PNG, JPEG, GIF or WebP image, relative to the workdir.';

/** The SDK's file tools, which keep to the workdir by themselves. Those that search do so in another process. */
export async function fileTools(settings: Folders & DiskSettings): Promise<Tool[]> {
  const sdk = await import('@anthropic-ai/sdk/tools/agent-toolset/node');
  const edit: MakeTool = (at) =>
    keepingLineEnds(sdk.betaEditTool(at), sdk.betaReadTool({ ...at, maxFileBytes: MAX_EDIT_BYTES }));
  const tools: Tool[] = [
    { ...adapt(sdk.betaReadTool), read_only: true, description: READ_DESCRIPTION },
    guardingDisk(adapt(sdk.betaWriteTool), 'content', settings),
    guardingDisk(adapt(edit), 'new_string', settings),
    { ...definitionOf(sdk.betaGlobTool), read_only: true, run: glob },
    { ...definitionOf(sdk.betaGrepTool), read_only: true, run: grepWith(sdk.resolvePath, settings) },
  ];
  // The SDK trusts its input: a `write` with no content would empty the file.
  return tools.map((tool) => checkingInput(tool, { nullIsAbsent: true }));
}

const definitionOf = (make: MakeTool) => z.object(ToolDefinition.shape).parse(make({ workdir: '/' }));

function adapt(make: MakeTool): Tool {
  const definition = definitionOf(make);
  return {
    ...definition,
    async run(input, { workdir, signal }) {
      checkWorkdir(workdir);
      const toolUse = { type: 'tool_use', id: '', name: definition.name, input } as const;
      const result = await make({ workdir }).run(input, { toolUse, toolUseBlock: toolUse, signal });
      if (typeof result === 'string') return result;
      // History is for ever, and the model API would refuse every later request over one corrupt PDF.
      if (result.some((block) => block.type === 'document')) {
        throw new Error('read: PDFs are not supported. Convert it first, with pdftotext or with pdftoppm -png.');
      }
      return z.array(InputBlock).parse(result);
    },
  };
}

/** The SDK matches byte for byte. It still does the reading and writing, and so the checks on paths and encodings. */
function keepingLineEnds(edit: BetaRunnableTool, read: BetaRunnableTool): BetaRunnableTool {
  return {
    ...edit,
    async run(input: Edit, context) {
      const { file_path } = input;
      const text = await Promise.resolve(read.run({ file_path }, context)).catch(() => undefined);
      // If the file is no text, or there is nothing to look for, the SDK says why.
      if (typeof text !== 'string' || !input.old_string || isLiteral(input)) return edit.run(input, context);
      const { edited, count } = applyEdit(text, input);
      await edit.run({ file_path, old_string: text, new_string: edited }, context);
      return `edited ${file_path} (${count} replacement(s))`;
    },
  };
}

/** Refuses a call whose `field` would take the disk space that is reserved for the database. */
function guardingDisk(tool: Tool, field: string, disk: DiskSettings): Tool {
  return {
    ...tool,
    async run(input, context) {
      guardWrites(reserveFor(context.workdir, disk))(Buffer.byteLength(String(input[field])));
      return tool.run(input, context);
    },
  };
}
