// How a call looks in an editor.
import path from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import type { ToolCall, ToolCallContent, ToolCallUpdate, ToolKind } from '@agentclientprotocol/sdk';
import { textBlock, wholeCharacters } from '../../protocol/text.ts';
import type { InputBlock, WaitingCall } from '../client.ts';
import { contentBlockOf } from './content.ts';

type Call = Pick<WaitingCall, 'call_id' | 'name' | 'input'>;

/** The built-in tools, each with the field of its input that says what a call is about. */
const TOOLS = new Map<string, { kind: ToolKind; subject: string }>([
  ['bash', { kind: 'execute', subject: 'command' }],
  ['read', { kind: 'read', subject: 'file_path' }],
  ['write', { kind: 'edit', subject: 'file_path' }],
  ['edit', { kind: 'edit', subject: 'file_path' }],
  ['glob', { kind: 'search', subject: 'pattern' }],
  ['grep', { kind: 'search', subject: 'pattern' }],
]);

const TITLE_CHARACTERS = 160;

/** A model's input may have any shape. */
const stringOr = (value: unknown) => (typeof value === 'string' ? value : undefined);

export function viewOf(call: Call, folder: string): ToolCall & { content: ToolCallContent[] } {
  const { call_id, name, input } = call;
  const tool = TOOLS.get(name);
  const place = tool && stringOr(input.file_path ?? input.path);
  const file = place && path.resolve(folder, place);
  return {
    toolCallId: call_id,
    name,
    title: titleOf(name, tool && stringOr(input[tool.subject])),
    kind: tool?.kind ?? 'other',
    locations: file ? [{ path: file }] : [],
    content: file ? diffOf(call, file) : [],
    rawInput: input,
  };
}

/** Whoever approves a call sees all of it, since a title may be cut. */
export function questionOf(call: WaitingCall, folder: string): ToolCallUpdate {
  const view = viewOf(call, folder);
  const command = view.kind === 'execute' ? stringOr(call.input.command) : undefined;
  const whole = view.content.length > 0 ? view.content : [fenced(command ?? JSON.stringify(call.input, null, 2))];
  return { ...view, content: call.reason ? [prose(call.reason), ...whole] : whole };
}

export const prose = (text: string): ToolCallContent => ({ type: 'content', content: textBlock(text) });

export const outputOf = (blocks: InputBlock[]): ToolCallContent[] =>
  blocks.map((block) =>
    block.type === 'text'
      ? fenced(stripVTControlCharacters(block.text))
      : { type: 'content', content: contentBlockOf(block) },
  );

/** Editors read text as Markdown. The fence is longer than any run of backticks inside it. */
function fenced(text: string): ToolCallContent {
  const longest = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = '`'.repeat(longest + 1);
  return prose(`${fence}\n${text.trimEnd()}\n${fence}`);
}

function titleOf(name: string, subject: string | undefined): string {
  const title = (name === 'bash' && subject ? subject : `${name} ${subject ?? ''}`).trim();
  return title.length > TITLE_CHARACTERS ? `${title.slice(0, wholeCharacters(title, TITLE_CHARACTERS))}…` : title;
}

function diffOf({ name, input }: Call, file: string): ToolCallContent[] {
  if (name !== 'edit' && name !== 'write') return [];
  const newText = stringOr(name === 'edit' ? input.new_string : input.content);
  const oldText = name === 'edit' ? stringOr(input.old_string) : null;
  return newText === undefined ? [] : [{ type: 'diff', path: file, oldText, newText }];
}
