// A call's input is stored in its reply. Its result is in its own row, and then in the message after the reply.
import type { Reads } from '../db/reads.ts';
import type { CallRow, MessageRow } from '../db/schema.ts';
import type { Block, InputBlock, ToolUseBlock } from '../protocol/content.ts';

/** A message's content, with each call of `run_skipped` as the call that it runs. */
export function withReruns({ content, reruns }: MessageRow): Block[] {
  if (!reruns) return content;
  const byId = new Map(reruns.map((rerun) => [rerun.id, rerun]));
  return content.map((block) => (block.type === 'tool_use' ? { ...block, ...byId.get(block.id) } : block));
}

export const callsIn = (reply: MessageRow): ToolUseBlock[] =>
  withReruns(reply).filter((block) => block.type === 'tool_use');

export const inputIn = (reply: MessageRow | undefined, callId: string): ToolUseBlock['input'] =>
  (reply && callsIn(reply).find(({ id }) => id === callId)?.input) ?? {};

export const resultIn = (message: MessageRow | undefined, callId: string): InputBlock[] | undefined =>
  message?.content.filter((block) => block.type === 'tool_result').find((block) => block.tool_use_id === callId)
    ?.content;

export async function readResult(read: Reads, row: CallRow | undefined): Promise<InputBlock[]> {
  if (!row?.outcome) return [];
  return row.result?.content ?? resultIn(await read.message(row.session_id, row.reply + 1), row.call_id) ?? [];
}
