// How a call looks in an editor.
import path from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import type { ToolCall, ToolCallContent, ToolCallUpdate, ToolKind } from '@agentclientprotocol/sdk';
import { textBlock, wholeCharacters } from '../../protocol/text.ts';
import { taskSubjectOf } from '../calls.ts';
import type { CallPhase, CallState, InputBlock } from '../client.ts';
import { contentBlockOf } from './content.ts';

/** The `content` of a view is the change that the call asks for, if it is an edit or a write. */
export type View = ToolCall & { content: ToolCallContent[] };

/** The built-in tools, each with the field of its input that says what a call is about. */
const TOOLS = new Map<string, { kind: ToolKind; subject: string }>([
  ['bash', { kind: 'execute', subject: 'command' }],
  ['read', { kind: 'read', subject: 'file_path' }],
  ['write', { kind: 'edit', subject: 'file_path' }],
  ['edit', { kind: 'edit', subject: 'file_path' }],
  ['glob', { kind: 'search', subject: 'pattern' }],
  ['grep', { kind: 'search', subject: 'pattern' }],
  ['ask_user', { kind: 'other', subject: 'question' }],
  ['plan', { kind: 'think', subject: '' }],
]);

const TITLE_CHARACTERS = 160;

/** A model's input may have any shape. */
const stringOr = (value: unknown) => (typeof value === 'string' ? value : undefined);

export function viewOf(call: CallState, folder: string): View {
  const { call_id, name, input, child_id } = call;
  const tool = TOOLS.get(name);
  const place = tool && stringOr(input.file_path ?? input.path);
  const file = place && path.resolve(folder, place);
  const title = titleOf(name, tool ? stringOr(input[tool.subject]) : taskSubjectOf(call)?.replace(/\s+/g, ' '));
  return {
    toolCallId: call_id,
    name,
    title: child_id ? `Sub-agent: ${title}` : title,
    kind: tool?.kind ?? 'other',
    locations: file ? [{ path: file }] : [],
    content: file ? askedChangeOf(call, file) : [],
    rawInput: input,
  };
}

/** Whoever approves a call sees all of it, since a title may be cut. */
export function permissionOf(call: CallState, view: View): ToolCallUpdate {
  const command = view.kind === 'execute' ? stringOr(call.input.command) : undefined;
  const whole = view.content.length > 0 ? view.content : [fenced(command ?? JSON.stringify(call.input, null, 2))];
  return { ...view, content: call.reason ? [prose(call.reason), ...whole] : whole };
}

export function endingOf({ title, content }: View, phase: CallPhase, result: InputBlock[]): Partial<ToolCallUpdate> {
  if (phase === 'ok')
    return { status: 'completed', title, content: content.length > 0 ? content : outputContent(result) };
  // The protocol has one status for every way of not succeeding.
  const why = phase === 'error' || phase === 'unsuccessful' ? '' : ` (${phase})`;
  return { status: 'failed', title: title + why, content: outputContent(result) };
}

export function mayHaveWritten({ name, phase }: CallState): boolean {
  const kind = TOOLS.get(name)?.kind ?? 'execute';
  return kind === 'edit' ? phase === 'ok' : kind === 'execute' && phase !== 'skipped' && phase !== 'denied';
}

export const prose = (text: string): ToolCallContent => ({ type: 'content', content: textBlock(text) });

export const outputContent = (blocks: InputBlock[]): ToolCallContent[] =>
  blocks.map((block) =>
    block.type === 'text'
      ? fenced(stripVTControlCharacters(block.text))
      : { type: 'content', content: contentBlockOf(block) },
  );

/** Editors read text as Markdown. The fence is longer than any run of backticks inside it. */
export function fenced(text: string): ToolCallContent {
  const longest = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = '`'.repeat(longest + 1);
  return prose(`${fence}\n${text.trimEnd()}\n${fence}`);
}

function titleOf(name: string, subject: string | undefined): string {
  const title = (name === 'bash' && subject ? subject : `${name} ${subject ?? ''}`).trim();
  return title.length > TITLE_CHARACTERS ? `${title.slice(0, wholeCharacters(title, TITLE_CHARACTERS))}…` : title;
}

/** A write does not say what it replaces, so its text is no diff. */
function askedChangeOf({ name, input }: CallState, file: string): ToolCallContent[] {
  const newText = stringOr(name === 'edit' ? input.new_string : input.content);
  if (newText === undefined) return [];
  if (name === 'edit') return [{ type: 'diff', path: file, oldText: stringOr(input.old_string), newText }];
  return name === 'write' ? [fenced(newText)] : [];
}
