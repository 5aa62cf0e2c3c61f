// The commands of the terminal. Editors have a few of them.
import type { Approval, Intent, SendSteer } from './client.ts';

/** What a line asks for. */
export type Command =
  | { do: 'say' | 'queue'; text: string }
  | { do: 'steer'; steer: SendSteer }
  | { do: 'interrupt'; clearQueue: boolean }
  | { do: 'answer'; approval: Approval }
  | { do: 'kill'; jobId: string }
  | { do: 'diff'; of?: number | 'all' | undefined; path?: string | undefined }
  | { do: 'undo'; step?: number | undefined; text?: string | undefined }
  | { do: 'open'; number: number }
  | { do: 'preview'; port: number }
  | { do: 'now' | 'jobs' | 'retract' | 'resend' | 'redo' | 'back' | 'pause' | 'resume' | 'help' | 'quit' }
  | { do: 'refuse'; why: string };

interface Entry {
  takes?: string;
  about: string;
  /** Returns nothing if the rest of the line does not fit. */
  read(rest: string): Command | undefined;
}

const steer = (intent: Intent | undefined, about: string, fallback = ''): Entry => ({
  takes: fallback ? '[TEXT]' : 'TEXT',
  about,
  read(rest) {
    const [flag = '', no] = /^--(no-)?persist(?:\s+|$)/.exec(rest) ?? [];
    const text = rest.slice(flag.length) || fallback;
    return text ? { do: 'steer', steer: { text, intent, persist: flag ? !no : undefined } } : undefined;
  },
});

const answer = (approved: boolean, reason?: string): Command => ({ do: 'answer', approval: { approved, reason } });

const bare = (command: Command, about: string): Entry => ({ about, read: (rest) => (rest ? undefined : command) });

/** Splits off a first word that is a number from 1. */
function numbered(rest: string): [number | undefined, string | undefined] {
  const [first = '', digits] = /^([1-9]\d{0,8})(?:\s+|$)/.exec(rest) ?? [];
  return [digits ? Number(digits) : undefined, rest.slice(first.length) || undefined];
}

const withNumber = (takes: string, about: string, read: (number: number) => Command | undefined): Entry => ({
  takes,
  about,
  read(rest) {
    const [number, more] = numbered(rest);
    return number && !more ? read(number) : undefined;
  },
});

function readDiff(rest: string): Command {
  const [all] = /^all(?:\s+|$)/.exec(rest) ?? [];
  const [step, path] = numbered(rest);
  return all ? { do: 'diff', of: 'all', path: rest.slice(all.length) || undefined } : { do: 'diff', of: step, path };
}

function readUndo(rest: string): Command {
  const [step, text] = numbered(rest);
  return { do: 'undo', step, text };
}

const MAX_PORT = 65_535;

export const COMMANDS = new Map<string, Entry>([
  ['steer', steer(undefined, 'tell the agent now, as a plain line does')],
  ['note', steer('note', 'tell the agent at its next step, without disturbing it')],
  ['constraint', steer('constraint', 'set a rule, for later turns too')],
  ['correct', steer('correction', 'tell the agent that it is heading the wrong way')],
  ['redirect', steer('redirect', 'correct the agent, and kill what it is running')],
  ['finish', steer('stop', 'have the agent stop, with one last reply', 'Stop here, and say where things stand.')],
  [
    'queue',
    {
      takes: 'TEXT',
      about: 'keep this for a turn of its own',
      read: (text) => (text ? { do: 'queue', text } : undefined),
    },
  ],
  ['now', bare({ do: 'now' }, 'steer with the line that you queued last, instead')],
  ['retract', bare({ do: 'retract' }, 'take back your last steer, if it is still pending')],
  ['resend', bare({ do: 'resend' }, 'send again your steers that a restart lost')],
  ['diff', { takes: '[STEP|all] [PATH]', about: 'show what the last turn changed', read: readDiff }],
  ['undo', { takes: '[STEP] [TEXT]', about: 'put its files back, and say what to do instead', read: readUndo }],
  ['redo', bare({ do: 'redo' }, 'take back the last undo')],
  [
    'stop',
    {
      takes: '[all]',
      about: 'interrupt the turn; "all" also clears the queue',
      read: (rest) => (['', 'all'].includes(rest) ? { do: 'interrupt', clearQueue: rest === 'all' } : undefined),
    },
  ],
  ['pause', bare({ do: 'pause' }, 'start nothing more until /resume')],
  ['resume', bare({ do: 'resume' }, 'go on after a pause')],
  ['approve', bare(answer(true), 'allow the call that is waiting (or y)')],
  [
    'always',
    bare(
      { do: 'answer', approval: { approved: true, remember: true } },
      'allow it, and later commands that have no sandbox',
    ),
  ],
  ['deny', { takes: '[REASON]', about: 'refuse it (or n)', read: (rest) => answer(false, rest || undefined) }],
  ['jobs', bare({ do: 'jobs' }, 'list the jobs that run in the background')],
  [
    'kill',
    { takes: 'JOB', about: 'kill one', read: (jobId) => (/^\w+$/.test(jobId) ? { do: 'kill', jobId } : undefined) },
  ],
  ['open', withNumber('NUMBER', 'watch and steer one sub-agent', (number) => ({ do: 'open', number }))],
  ['back', bare({ do: 'back' }, 'return from it')],
  [
    'preview',
    withNumber('PORT', "get a link to the agent's dev server", (port) =>
      port <= MAX_PORT ? { do: 'preview', port } : undefined,
    ),
  ],
  ['help', bare({ do: 'help' }, 'show this')],
  ['quit', bare({ do: 'quit' }, 'leave (or Ctrl-D); the session goes on')],
]);

const usageOf = (name: string, { takes }: Entry) => (takes ? `/${name} ${takes}` : `/${name}`);

export const help = (): string =>
  [
    'A plain line starts a turn. During one, the agent reads it at once.',
    ...[...COMMANDS].map(([name, entry]) => `  ${usageOf(name, entry).padEnd(24)}${entry.about}`),
    "Put --persist before a steer's text to keep it for later turns, or --no-persist not to.",
    'Ctrl-C interrupts, or clears what you typed, which Ctrl-Y brings back.',
    'Up recalls a line. Alt-Enter adds one. // starts your words with a slash.',
  ].join('\n');

export const yesOrNo = (line: string): boolean | undefined =>
  /^\s*(y|yes|n|no)\s*$/i.test(line) ? /y/i.test(line) : undefined;

/** `asking` is whether an approval is on the screen. Only then are "y" and "n" answers. */
export function readCommand(line: string, asking: boolean): Command {
  const text = line.trim();
  const approved = asking ? yesOrNo(text) : undefined;
  if (approved !== undefined) return answer(approved);
  // A path, such as /etc/hosts, is not a command.
  const [, name, rest = ''] = /^\/([a-z]+)(?:\s+(.*))?$/is.exec(text) ?? [];
  if (!name) return { do: 'say', text: text.startsWith('//') ? text.slice(1) : line };
  const entry = COMMANDS.get(name.toLowerCase());
  if (!entry) return { do: 'refuse', why: `There is no command /${name}. See /help, or write //${name} to send it.` };
  return entry.read(rest) ?? { do: 'refuse', why: `Usage: ${usageOf(name, entry)}` };
}
