// Makes the calls that a server sent fit to be run, stored and sent back.
import { randomUUID } from 'node:crypto';
import type { ToolUseBlock } from '../../protocol/content.ts';
import { wellFormed } from '../../protocol/text.ts';
import { parseObject } from './call-input.ts';

/** Some gateways keep a signature in a call's id. The id still has to fit in a URL. */
const MAX_ID_LENGTH = 4000;

export interface SentCall {
  start: ToolUseBlock;
  json: string;
}

export interface ReadCall {
  call: ToolUseBlock;
  isMalformed: boolean;
  /** Whether `call` is in the form that it came in. */
  isIntact: boolean;
}

/** Gives each call its final form, or undefined if it only repeats another. `isTaken` knows the history's ids. */
export function readCalls(sent: SentCall[], isTaken: (id: string) => boolean): (ReadCall | undefined)[] {
  const [ids, seen] = [new Set<string>(), new Set<string>()];
  return sent.map((one, i) => {
    if ([sent[i - 1], sent[i + 1]].some((other) => other && isBeginningOf(one, other))) return undefined;
    const { id, name, input } = one.start;
    const parsed = parseObject(one.json || JSON.stringify(input));
    // A gateway may send a call twice. One with no id is told from a second call by its index, which only a translator sees.
    const identity = JSON.stringify([id, name, parsed ?? one.json]);
    if (id && seen.has(identity)) return undefined;
    const read = readCall(one.start, parsed, isTaken(id) || ids.has(id));
    seen.add(identity);
    ids.add(id);
    return read;
  });
}

/** Whether a call is an attempt at another that broke off. */
const isBeginningOf = ({ start, json }: SentCall, whole: SentCall): boolean =>
  !!start.id &&
  start.id === whole.start.id &&
  start.name === whole.start.name &&
  Object.keys(start.input).length === 0 &&
  json.length < whole.json.length &&
  whole.json.startsWith(json);

function readCall(start: ToolUseBlock, parsed: ToolUseBlock['input'] | undefined, isIdTaken: boolean): ReadCall {
  const isUsable = /\w/.test(start.id) && start.id.length <= MAX_ID_LENGTH && start.id.isWellFormed();
  const id = isUsable && !isIdTaken ? start.id : `${legal(start.id, 30) || 'call'}_${randomUUID().slice(-8)}`;
  // No tool has an illegal name. The prefix keeps what is left of one from being taken for a tool's.
  const name = /^[\w-]{1,128}$/.test(start.name) ? start.name : `invalid_${legal(start.name, 56)}`;
  const call: ToolUseBlock = { type: 'tool_use', id, name, input: wellFormed(parsed ?? {}) };
  const isIntact = id === start.id && name === start.name && JSON.stringify(call.input) === JSON.stringify(parsed);
  return { call, isMalformed: !parsed, isIntact };
}

const legal = (text: string, length: number): string => text.slice(0, length).replace(/[^\w-]/g, '_');
