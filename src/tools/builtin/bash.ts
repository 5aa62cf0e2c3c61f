import { toolEnvironment } from '../../exec/environment.ts';
import { launch } from '../../exec/launcher/launch.ts';
import type { Ending, Program } from '../../exec/launcher/messages.ts';
import { EXCESSES, kernelLimits, type Limits } from '../../exec/limits.ts';
import type { Refused } from '../../exec/network/networks.ts';
import { bashArgv } from '../../exec/programs.ts';
import type { Sandbox } from '../../exec/sandbox/sandbox.ts';
import { type DiskSettings, fileSizeLimit, NEARLY_FULL, reserveFor } from '../../workspace/disk-space.ts';
import type { Folders } from '../../workspace/layout.ts';
import { trackRepository } from '../../workspace/repository.ts';
import { checkWorkdir } from '../../workspace/workspace.ts';
import { RESULT_BUDGET } from '../budget.ts';
import { checkingInput } from '../input.ts';
import { SecretMask } from '../secret-mask.ts';
import { Terminal } from '../terminal.ts';
import type { Tool } from '../tool.ts';

const DEFAULT_TIMEOUT_MS = 600_000;
const MAX_TIMEOUT_MS = 86_400_000;

/** A cut could split a secret, which a plugin would then not know. This budget's cut falls in what the next removes. */
const FILTERED_BUDGET = 1_000_000;

export const MAX_ASKED_HOSTS = 20;

const DISK_FULL = `stopped: ${NEARLY_FULL}`;

interface BashInput {
  command: string;
  timeout_ms?: number;
}

const DESCRIPTION =
  'Run a bash command in the workdir, and get its stdout and stderr. Each call is a new shell with no stdin, so ' +
  'variables and `cd` do not carry over. Background processes are killed when the call ends: to keep a server ' +
  'running, set `background` and use no `&`. Long output loses its middle. Output is shown as a terminal would show it, ' +
  'so a lone CR overwrites its line: pipe through `cat -v` to see one.';

const SANDBOX_DESCRIPTION =
  ' It runs in a sandbox, where only files in the workdir and the home folder are kept. /tmp starts afresh for each ' +
  'call, and everything else is read-only or hidden.';

const HOSTS = {
  type: 'array',
  items: { type: 'string' },
  description:
    'The internet hosts that the command needs, each a name with an optional :port. The user is asked once about any ' +
    "that the session may not reach yet. Leave out localhost: the session's own servers are always reachable",
};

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

/** Nobody is there to answer a prompt, to page or to edit. Any other choice of an editor for git outranks EDITOR. */
const UNATTENDED = { TERM: 'dumb', PAGER: 'cat', EDITOR: 'true', GIT_TERMINAL_PROMPT: '0' };

/**
 * The command comes on stdin, as an argument has a size limit. Without its closing NUL it was cut, and is not run.
 * A plugin's variables come before it, so that they are in no command line, and affect nothing outside the sandbox.
 * If stdin has ended after it, the call was stopped or the launcher died, perhaps before the sandbox could notice.
 */
const READ_AND_RUN =
  `while IFS= read -r -d '' __command && [[ $__command ]]; do export "$__command"; done; ` +
  `IFS= read -r -d '' __command && ! read -t 0 && exec </dev/null && eval " $__command"`;

interface BashOptions {
  sandbox: Sandbox | undefined;
  /** Values that a command must not find in its environment, under any name. */
  secrets: string[];
  /** Names of further variables that commands inherit. */
  passed?: string[];
  disk?: DiskSettings & Folders;
  limits?: Limits;
  /** The time between SIGTERM and SIGKILL. */
  graceMs?: number;
  /** Gives the file of defaults for git. The sandbox shows it under another path. */
  gitConfig?(): Promise<string>;
}

export function bashTool({ sandbox, secrets, passed, disk, limits, graceMs, gitConfig }: BashOptions): Tool {
  const inherited = { ...UNATTENDED, ...toolEnvironment(secrets, passed) };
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
        background: {
          type: 'boolean',
          description: `Run it as a job, which outlives this turn, and get its id at once. timeout_ms is ${MAX_TIMEOUT_MS} by default`,
        },
        ...(sandbox && { hosts: HOSTS }),
      },
      required: ['command'],
    },
    async run({ command, timeout_ms: timeoutMs = DEFAULT_TIMEOUT_MS }, context) {
      if (command.includes('\0')) throw new Error("A command cannot hold a NUL. Use printf '\\0'.");
      if (!context.network && !sandbox) {
        throw new Error("The command was not run: this session's network is off, and that needs a sandbox.");
      }
      const { workdir, signal, networkKey } = context;
      const env = gitConfig ? { ...inherited, GIT_CONFIG_SYSTEM: await gitConfig() } : inherited;
      checkWorkdir(workdir);
      const kept = new Terminal(context.secrets ?? [], context.isFiltered ? FILTERED_BUDGET : RESULT_BUDGET);
      const mask = new SecretMask(context.secrets ?? [], (text) => {
        kept.add(text);
        context.output(text);
      });
      const output = (text: string) => mask.write(text);
      const reserve = disk && reserveFor(workdir, disk, context.home);
      const limit = fileSizeLimit(reserve);
      const variables = Object.entries(context.env ?? {}).map(([name, value]) => `${name}=${value}\0`);
      const input = `${variables.join('')}\0${command}\0`;
      const script = (limits ? kernelLimits(limits, Boolean(sandbox)) : '') + (limit?.command ?? '') + READ_AND_RUN;
      const wrapped = await sandbox?.wrap(script, context);
      const argv = wrapped?.argv ?? bashArgv(script);
      const program = {
        argv,
        cwd: workdir,
        env,
        reserve,
        graceMs,
        limits,
        tmpfs: wrapped?.tmpfs,
        hasInit: Boolean(wrapped),
      };
      const recordRepository = disk && trackRepository(workdir, disk);
      const start = (program: Program) => launch(program, { input: [input], output, signal, timeoutMs });
      const started = sandbox && networkKey ? sandbox.networks.run(networkKey, program, start) : start(program);
      const ending: Ending & Partial<Refused> = await started.finally(wrapped?.close).finally(recordRepository);
      // A command that was stopped may have been half way through printing a secret.
      if (!ending.stopped && ending.code !== null) mask.end();
      const status = limit?.wasReached(ending, kept.text) ? DISK_FULL : failureOf(ending, timeoutMs);
      if (ending.refusals) {
        // It is output, so that a job has it too.
        const lines = (/[^\n]$/.test(kept.text) ? '\n' : '') + ending.refusals;
        kept.append(lines);
        context.output(lines);
      }
      if (!status) return kept.text;
      kept.append(`${/[^\n]$/.test(kept.text) ? '\n' : ''}[${status}]`);
      return { content: kept.text, is_error: true };
    },
  };
  return checkingInput(bash, { nullIsAbsent: true });
}

function failureOf({ code, signal, stopped }: Ending, timeoutMs: number): string | undefined {
  const reasons = { aborted: 'interrupted', timeout: `timed out after ${timeoutMs} ms`, diskFull: DISK_FULL };
  if (stopped) return { ...reasons, ...EXCESSES }[stopped];
  if (code === null) return `killed by ${signal}`;
  return code === 0 ? undefined : `exit status ${code}`;
}

/** A command's result repeats what it streamed. All that is new is the last line of an error, which is its status. */
export const unstreamedPart = (result: string, isError: boolean): string =>
  isError ? result.slice(result.lastIndexOf('\n') + 1) : '';
