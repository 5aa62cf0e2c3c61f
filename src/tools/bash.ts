import type { ToolDefinition } from '../protocol/tools.ts';
import { HeadAndTail, RESULT_BUDGET } from './budget.ts';
import { toolEnvironment } from './environment.ts';
import { type ProcessGroup, startGroup } from './group.ts';
import { checkingInput } from './input.ts';
import { systemProgram } from './programs.ts';
import type { Sandbox } from './sandbox.ts';
import type { Tool, ToolContext, ToolOutput } from './tool.ts';
import { checkWorkdir } from './workspace.ts';

const DEFAULT_TIMEOUT_MS = 600_000;
const MAX_TIMEOUT_MS = 86_400_000;

/** A cut could split a secret, which a plugin would then not know. This one falls in the part that the next removes. */
const FILTERED_BUDGET = 1_000_000;

interface BashInput {
  command: string;
  timeout_ms?: number;
}

const FOREGROUND_ONLY = 'start a server and use it in the same call.';

const DESCRIPTION =
  'Run a bash command in the workdir, and get its stdout and stderr. Each call is a new shell with no stdin, so ' +
  `variables and \`cd\` do not carry over. Background processes are killed when the call ends: ${FOREGROUND_ONLY} ` +
  'Long output loses its middle.';

const SANDBOX_DESCRIPTION =
  ' It runs in a sandbox, where only files in the workdir and the home folder are kept. /tmp starts afresh for each ' +
  'call, and everything else is read-only or hidden.';

const BACKGROUND = {
  type: 'boolean',
  description: `Run it as a job, which outlives this turn, and get its id at once. timeout_ms is ${MAX_TIMEOUT_MS} by default`,
};

/** The definition of bash in a session with `background_jobs`. */
export const withBackground = ({ name, description, input_schema }: ToolDefinition): ToolDefinition => ({
  name,
  description: description?.replace(FOREGROUND_ONLY, 'to keep a server running, set `background` and use no `&`.'),
  input_schema: { ...input_schema, properties: { ...input_schema.properties, background: BACKGROUND } },
});

/** A call whose input does not fit is left in the foreground, where it gets its error at once. */
export function isBackground({ background, command, timeout_ms }: Record<string, unknown>): boolean {
  const ms = timeout_ms ?? MAX_TIMEOUT_MS;
  return (
    background === true && typeof command === 'string' && typeof ms === 'number' && ms >= 1 && ms <= MAX_TIMEOUT_MS
  );
}

export const backgroundInput = (input: Record<string, unknown>) => ({
  ...input,
  timeout_ms: input.timeout_ms ?? MAX_TIMEOUT_MS,
});

/** Nobody is there to answer a prompt or to page. */
const UNATTENDED = { TERM: 'dumb', PAGER: 'cat', GIT_TERMINAL_PROMPT: '0' };

/**
 * The command comes on stdin, as an argument has a size limit. Without its closing NUL it was cut, and is not run.
 * A plugin's variables come before it, so that they are in no command line, and affect nothing outside the sandbox.
 */
const READ_AND_RUN =
  `while IFS= read -r -d '' __command && [[ $__command ]]; do export "$__command"; done; ` +
  `IFS= read -r -d '' __command && exec </dev/null && eval " $__command"`;

interface BashOptions {
  sandbox: Sandbox | undefined;
  /** Values that a command must not find in its environment, under any name. */
  secrets: string[];
  /** Names of further variables that commands inherit. */
  passed?: string[];
}

export function bashTool({ sandbox, secrets, passed }: BashOptions): Tool {
  const env = { ...UNATTENDED, ...toolEnvironment(secrets, passed) };
  const shell = [systemProgram('bash'), '--norc', '-c', READ_AND_RUN, 'bash'];
  const bash: Tool<BashInput> = {
    name: 'bash',
    description: sandbox ? DESCRIPTION + SANDBOX_DESCRIPTION : DESCRIPTION,
    input_schema: {
      type: 'object',
      properties: {
        command: { type: 'string' },
        timeout_ms: {
          type: 'number',
          minimum: 1,
          maximum: MAX_TIMEOUT_MS,
          description: `The command is killed after this. Default ${DEFAULT_TIMEOUT_MS}`,
        },
      },
      required: ['command'],
    },
    async run({ command, timeout_ms = DEFAULT_TIMEOUT_MS }, context) {
      if (command.includes('\0')) throw new Error("A command cannot hold a NUL. Use printf '\\0'.");
      if (!context.network && !sandbox) {
        throw new Error("The command was not run: this session's network is off, and that needs a sandbox.");
      }
      checkWorkdir(context.workdir);
      const wrapped = sandbox?.wrap(shell, context);
      try {
        const group = await startGroup(wrapped?.argv ?? shell, { cwd: context.workdir, env, joinOutput: true });
        const variables = Object.entries(context.env ?? {}).map(([name, value]) => `${name}=${value}\0`);
        if (!context.signal.aborted) group.stdin.end(`${variables.join('')}\0${command}\0`);
        return await collect(group, timeout_ms, context);
      } finally {
        wrapped?.close();
      }
    },
  };
  return checkingInput(bash, { nullIsAbsent: true });
}

async function collect(group: ProcessGroup, timeoutMs: number, context: ToolContext): Promise<ToolOutput> {
  const kept = new HeadAndTail(context.isFiltered ? FILTERED_BUDGET : RESULT_BUDGET);
  for (const output of [group.stdout, group.stderr]) {
    output.setEncoding('utf8').on('data', (text: string) => {
      kept.add(text);
      context.output(text);
    });
  }
  let whyStopped: string | undefined;
  const stop = (why: string) => {
    whyStopped ??= why;
    group.signal('SIGKILL');
  };
  const interrupt = () => stop('interrupted');
  const timer = setTimeout(stop, timeoutMs, `timed out after ${timeoutMs} ms`);
  context.signal.addEventListener('abort', interrupt);
  if (context.signal.aborted) interrupt();
  const { code, signal } = await group.ended;
  clearTimeout(timer);
  context.signal.removeEventListener('abort', interrupt);

  if (code === 0) return kept.text;
  const status = code === null ? (whyStopped ?? `killed by ${signal}`) : `exit status ${code}`;
  kept.add(`${/[^\n]$/.test(kept.text) ? '\n' : ''}[${status}]`);
  return { content: kept.text, is_error: true };
}

/** A command's result repeats what it streamed. All that is new is the last line of an error, which is its status. */
export const unstreamedPart = (result: string, isError: boolean): string =>
  isError ? result.slice(result.lastIndexOf('\n') + 1) : '';
