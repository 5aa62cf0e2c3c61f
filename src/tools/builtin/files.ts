// `read`, `write` and `edit` are the SDK's tools, which keep to the workdir by themselves.
import type { BetaRunnableTool } from '@anthropic-ai/sdk/lib/tools/BetaRunnableTool';
import * as z from 'zod';
import { InputBlock } from '../../protocol/content.ts';
import { ToolDefinition } from '../../protocol/tools.ts';
import { type DiskSettings, guardWrites, reserveFor } from '../../workspace/disk-space.ts';
import { checkWorkdir } from '../../workspace/workspace.ts';
import { checkingInput } from '../input.ts';
import type { Tool } from '../tool.ts';
import { keepingLineEnds, MAX_EDIT_BYTES } from './edit.ts';

type MakeTool = (context: { workdir: string }) => BetaRunnableTool;

const READ_DESCRIPTION = 'Read a UTF-8 text file, or a PNG, JPEG, GIF or WebP image, relative to the workdir.';

export async function fileTools(disk: DiskSettings): Promise<Tool[]> {
  const sdk = await import('@anthropic-ai/sdk/tools/agent-toolset/node');
  const edit: MakeTool = (at) =>
    keepingLineEnds(sdk.betaEditTool(at), sdk.betaReadTool({ ...at, maxFileBytes: MAX_EDIT_BYTES }));
  return [
    { ...adapt(sdk.betaReadTool, disk), read_only: true, description: READ_DESCRIPTION },
    adapt(sdk.betaWriteTool, disk, 'content'),
    adapt(edit, disk, 'new_string'),
  ];
}

/** `written` is the field of the input that the tool puts on the disk. */
function adapt(make: MakeTool, disk: DiskSettings, written?: string): Tool {
  const definition = z.object(ToolDefinition.shape).parse(make({ workdir: '/' }));
  const run: Tool['run'] = async (input, { workdir, signal }) => {
    checkWorkdir(workdir);
    if (written) guardWrites(reserveFor(workdir, disk))(Buffer.byteLength(String(input[written])));
    const toolUse = { type: 'tool_use', id: '', name: definition.name, input } as const;
    const result = await make({ workdir }).run(input, { toolUse, toolUseBlock: toolUse, signal });
    if (typeof result === 'string') return result;
    // History is for ever, and the model API would refuse every later request over one corrupt PDF.
    if (result.some((block) => block.type === 'document')) {
      throw new Error('read: PDFs are not supported. Convert it first, with pdftotext or with pdftoppm -png.');
    }
    return z.array(InputBlock).parse(result);
  };
  // The SDK trusts its input: a `write` with no content would empty the file.
  return checkingInput({ ...definition, run }, { nullIsAbsent: true });
}
