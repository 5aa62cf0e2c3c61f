import fs from 'node:fs/promises';
import path from 'node:path';
import type { BetaRunnableTool } from '@anthropic-ai/sdk/lib/tools/BetaRunnableTool';
import * as z from 'zod';
import { InputBlock } from '../protocol/content.ts';
import { ToolDefinition } from '../protocol/tools.ts';
import { applyEdit, type Edit, isLiteral, MAX_EDIT_BYTES } from './edit.ts';
import { checkingInput } from './input.ts';
import type { Tool } from './tool.ts';
import { checkWorkdir } from './workspace.ts';

type MakeTool = (context: { workdir: string }) => BetaRunnableTool;

const READ_DESCRIPTION = 'Read a UTF-8 text file, or a PNG, JPEG, GIF or WebP image, relative to the workdir.';

/** The SDK's file tools, which keep to the workdir by themselves. */
export async function fileTools(): Promise<Tool[]> {
  const sdk = await import('@anthropic-ai/sdk/tools/agent-toolset/node');
  return [
    { ...adapt(sdk.betaReadTool), read_only: true, description: READ_DESCRIPTION },
    adapt(sdk.betaWriteTool),
    adapt((at) => keepingLineEnds(sdk.betaEditTool(at), sdk.betaReadTool({ ...at, maxFileBytes: MAX_EDIT_BYTES }))),
    { ...adapt(sdk.betaGlobTool), read_only: true },
    { ...withoutFifos(adapt(sdk.betaGrepTool)), read_only: true },
  ];
}

function adapt(make: MakeTool): Tool {
  const definition = z.object(ToolDefinition.shape).parse(make({ workdir: '/' }));
  const tool: Tool = {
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
  // The SDK trusts its input: a `write` with no content would empty the file.
  return checkingInput(tool, { nullIsAbsent: true });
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

/** The SDK hands `path` to ripgrep where that is installed, which would wait on a FIFO until it timed out. */
function withoutFifos(grep: Tool): Tool {
  return {
    ...grep,
    async run(input, context) {
      // If the path cannot be examined, the SDK says why.
      const stats = await fs.stat(path.resolve(context.workdir, String(input.path ?? '.'))).catch(() => undefined);
      if (stats?.isFIFO()) throw new Error(`grep: ${input.path} is a FIFO, not a file or a folder`);
      return grep.run(input, context);
    },
  };
}
