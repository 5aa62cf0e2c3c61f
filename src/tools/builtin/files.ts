// `read`, `write` and `edit`: what the model is told of them, and what they share.
import { relative } from 'node:path';
import { FairSlots } from '../../slots.ts';
import type { DiskSettings } from '../../workspace/disk-space.ts';
import type { Folders } from '../../workspace/layout.ts';
import { refuseIfGuarded } from '../../workspace/repository.ts';
import { resolveInWorkdir } from '../../workspace/workspace.ts';
import type { SeenFiles } from '../seen-files.ts';
import type { Tool, ToolOutput } from '../tool.ts';
import { defineTool } from './define.ts';
import { edit } from './edit.ts';
import { read } from './read.ts';
import type { FileCall } from './text-file.ts';
import { write } from './write.ts';

const STRING = { type: 'string' };

const READ = {
  name: 'read',
  description: 'Read a text file, the text of a PDF, or a PNG, JPEG, GIF or WebP image, relative to the workdir.',
  read_only: true,
  properties: {
    view_range: {
      type: 'array',
      items: { type: 'integer' },
      maxItems: 2,
      description:
        '[start_line, end_line] 1-indexed inclusive. An end_line of -1 is the last. For a PDF, these are pages',
    },
    start_column: { type: 'integer', minimum: 1, description: 'Where to start in the first line, if it is very long' },
  },
  required: [],
};

const WRITE = {
  name: 'write',
  description:
    'Write a text file relative to the workdir, and make its folders. To replace a file, read all of it first.',
  properties: { content: STRING },
  required: ['content'],
};

const EDIT = {
  name: 'edit',
  description: 'Replace old_string with new_string in a file. old_string must be unique unless replace_all.',
  properties: { old_string: STRING, new_string: STRING, replace_all: { type: 'boolean' } },
  required: ['old_string', 'new_string'],
};

type Run<Input> = (input: Input, call: FileCall) => Promise<ToolOutput>;
type Description = Pick<Tool, 'name' | 'description' | 'read_only'> & { properties: object; required: string[] };

export function fileTools(disk: DiskSettings & Folders, seen: SeenFiles): Tool[] {
  function fileTool<Input>({ properties, required, ...definition }: Description, run: Run<Input>): Tool {
    const tool: Tool<Input & { file_path: string }> = {
      ...definition,
      input_schema: {
        type: 'object',
        properties: { file_path: STRING, ...properties },
        required: ['file_path', ...required],
      },
      async run(input, context) {
        const path = await resolveInWorkdir(context, input.file_path);
        if (!definition.read_only) refuseIfGuarded(context.workdir, relative(context.workdir, path), disk);
        return run(input, { ...context, seen, disk, name: input.file_path, path });
      },
    };
    return defineTool(tool);
  }
  return [fileTool(READ, read), fileTool(WRITE, oneAtATime(write)), fileTool(EDIT, oneAtATime(edit))];
}

const changes = new FairSlots({ perKey: 1, total: Number.POSITIVE_INFINITY });

/** Makes the changes to one file wait for each other. Sessions can share a workdir, and a moved call runs beside the next. */
function oneAtATime<Input>(change: Run<Input>): Run<Input> {
  return (input, call) => changes.run(call.path, () => change(input, call));
}
