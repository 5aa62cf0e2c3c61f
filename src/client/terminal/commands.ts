import type { Approval, Intent, SendSteer } from '../client.ts';

/** What a line asks for. */
export type Command =
  | { do: 'prompt'; text: string }
  | { do: 'steer'; steer: SendSteer }
  | { do: 'interrupt'; clearQueue: boolean }
  | { do: 'answer'; approval: Approval }
  | { do: 'kill'; jobId: string }
  | { do: 'now' | 'jobs' | 'retract' | 'pause' | 'resume' | 'help' | 'quit' }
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

const COMMANDS = new Map<string, Entry>([
  ['steer', steer(undefined, 'have the model read this before it goes on')],
  ['note', steer('note', 'tell it at its next step, and disturb nothing')],
  ['constraint', steer('constraint', 'set a rule, for later turns too')],
  ['correct', steer('correction', 'tell it that it is heading the wrong way')],
  ['redirect', steer('redirect', 'also kill the calls that are running')],
  ['finish', steer('stop', 'end the turn with one last reply', 'Stop here, and say where things stand.')],
  ['now', bare({ do: 'now' }, 'steer with the line that you queued last, instead')],
  ['retract', bare({ do: 'retract' }, 'take back your last steer, if it is still pending')],
  [
    'stop',
    {
      takes: '[all]',
      about: 'interrupt the turn; "all" also clears the queue',
      read: (rest) => (['', 'all'].includes(rest) ? { do: 'interrupt', clearQueue: rest === 'all' } : undefined),
    },
  ],
  ['pause', bare({ do: 'pause' }, 'start nothing more until /resume')],
  ['resume', bare({ do: 'resume' }, 'go on after /pause')],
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
  ['help', bare({ do: 'help' }, 'show this')],
  ['quit', bare({ do: 'quit' }, 'leave (or Ctrl-D); the session goes on')],
]);

const usageOf = (name: string, { takes }: Entry) => (takes ? `/${name} ${takes}` : `/${name}`);

export const help = (): string =>
  [
    'A plain line starts a turn, or is queued behind the one that runs.',
    ...[...COMMANDS].map(([name, entry]) => `  ${usageOf(name, entry).padEnd(18)}${entry.about}`),
    "Put --persist before a steer's text to keep it for later turns, or --no-persist not to.",
    'Ctrl-C interrupts. Alt-Enter adds a line. // starts a prompt with a slash.',
  ].join('\n');

/** `asking` is whether an approval is on the screen. Only then are "y" and "n" answers. */
export function readCommand(line: string, asking: boolean): Command {
  const text = line.trim();
  if (asking && /^(y|yes|n|no)$/i.test(text)) return answer(/^y/i.test(text));
  // A path, such as /etc/hosts, is not a command.
  const [, name, rest = ''] = /^\/([a-z]+)(?:\s+(.*))?$/is.exec(text) ?? [];
  if (!name) return { do: 'prompt', text: text.startsWith('//') ? text.slice(1) : line };
  const entry = COMMANDS.get(name.toLowerCase());
  if (!entry) return { do: 'refuse', why: `There is no command /${name}. See /help, or write //${name} to send it.` };
  return entry.read(rest) ?? { do: 'refuse', why: `Usage: ${usageOf(name, entry)}` };
}
