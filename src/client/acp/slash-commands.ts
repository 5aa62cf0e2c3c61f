// The terminal's commands that an editor offers too. They come as the start of a prompt.
import type { AvailableCommand } from '@agentclientprotocol/sdk';
import { textBlock } from '../../protocol/text.ts';
import type { SentBlock } from '../client.ts';
import { COMMANDS, type Command, readCommand } from '../commands.ts';

const NAMES = ['note', 'constraint', 'correct', 'redirect', 'finish', 'queue', 'resume', 'preview'];

export const AVAILABLE_COMMANDS: AvailableCommand[] = [...COMMANDS]
  .filter(([name]) => NAMES.includes(name))
  .map(([name, { about, takes }]) => ({ name, description: about, input: takes ? { hint: takes } : null }));

/** The command that a prompt starts with, if any, and the prompt without the command's name. */
export function commandIn(prompt: SentBlock[]): { command?: Command; content: SentBlock[] } {
  const [first, ...rest] = prompt;
  if (first?.type !== 'text' || !NAMES.includes(/^\s*\/(\w+)(\s|$)/.exec(first.text)?.[1] ?? ''))
    return { content: prompt };
  const command = readCommand(first.text, false);
  const text = command.do === 'steer' ? command.steer.text : 'text' in command && command.text;
  return { command, content: text ? [textBlock(text), ...rest] : rest };
}
