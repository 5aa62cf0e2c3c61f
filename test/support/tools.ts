// Tools and inputs for tests. `bash('ls')` and `held.call()` are calls to put in a scripted reply's `tools`.
//
//   const held = new HeldTool('deploy');              // give `held.tool` to the server; `app.hold` is one already
//   const run = await held.started(1);                // its first run, which lasts until the test ends it
//   run.context.output('50%'); run.finish('done');    // or run.fail(error)
import { randomBytes } from 'node:crypto';
import type { Tool, ToolContext, ToolOutput } from '../../src/tools/tool.ts';
import { Watch } from './gate.ts';

/** A word that is nowhere else, to look for later. */
export const canary = (name = 'canary') => `${name}${randomBytes(6).toString('hex')}`;

export const bash = (command: string) => ({ name: 'bash', input: { command } });

/** One red pixel. */
export const PNG = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC';
export const IMAGE = { type: 'image', source: { type: 'base64', media_type: 'image/png', data: PNG } } as const;

export interface Run {
  input: Record<string, unknown>;
  context: ToolContext;
  finish(output?: ToolOutput): void;
  fail(error: unknown): void;
}

export class HeldTool {
  readonly tool: Tool;
  readonly runs: Run[] = [];
  readonly #watch = new Watch();

  constructor(name = 'hold', more: Partial<Tool> = {}) {
    const run = (input, context) =>
      new Promise<ToolOutput>((resolve, fail) => {
        const finish = (output: ToolOutput = 'held output') => resolve(output);
        this.runs.push({ input, context, finish, fail });
        if ('output' in input) finish(input.output);
        this.#watch.changed();
      });
    this.tool = { name, description: 'Runs until the test ends it', input_schema: { type: 'object' }, run, ...more };
  }

  /** A call that is held. */
  call(input = {}) {
    return { name: this.tool.name, input };
  }

  /** A call that is not held, and returns `output` at once. */
  returns(output: ToolOutput) {
    return this.call({ output });
  }

  /** Waits for run `number`, from 1. By default, for the next one to start. */
  started(number = this.runs.length + 1): Promise<Run> {
    return this.#watch.until(`run ${number} of ${this.tool.name}`, () => this.runs[number - 1]);
  }
}

/** A picture of noise, which is about four times `side` squared bytes in base64. Each is another. */
export async function photo(side: number) {
  const raw = { width: side, height: side, channels: 3 } as const;
  const { default: sharp } = await import('sharp');
  const bytes = await sharp(randomBytes(side * side * 3), { raw })
    .png({ compressionLevel: 0 })
    .toBuffer();
  return {
    type: 'image',
    source: { type: 'base64', media_type: 'image/png', data: bytes.toString('base64') },
  } as const;
}
