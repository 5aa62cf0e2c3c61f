// Why the Responses API would answer 400, or drop reasoning unseen. `FakeChat` applies these to every request.
import { FIELDS as CHAT_FIELDS, functionFaults, IMAGE_URL, strays } from './chat-rules.ts';
import { digest } from './prompt.ts';

const FIELDS = {
  request: ['model', 'input', 'stream', 'store', 'include', 'max_output_tokens', 'reasoning', 'tools', 'tool_choice'],
  function: [...CHAT_FIELDS.function, 'type', 'strict'],
  developer: ['type', 'role', 'content'],
  user: ['type', 'role', 'content'],
  assistant: ['type', 'role', 'content', 'id', 'status', 'phase'],
  reasoning: ['type', 'id', 'summary', 'content', 'encrypted_content'],
  function_call: ['type', 'id', 'call_id', 'name', 'arguments', 'status'],
  function_call_output: ['type', 'call_id', 'output'],
  input_text: ['type', 'text'],
  input_image: ['type', 'image_url', 'detail'],
  output_text: ['type', 'text', 'annotations'],
};

export const kindOf = (item): string => item.role ?? item.type;
const isReply = (item) => ['assistant', 'reasoning', 'function_call'].includes(kindOf(item));

/** What the reasoning item `id` is encrypted as. It is bound to the tools, and to all but the reasoning that came before. */
export function encrypted(id: string, { tools }, before: object[]): string {
  const said = before.filter((item) => kindOf(item) !== 'reasoning').map(({ id, phase, ...item }) => item);
  return `gAAAA${digest(JSON.stringify([id, tools, said]))}`;
}

function* settingFaults(body) {
  yield* strays('request', body, FIELDS);
  if (body.stream !== true) yield 'the fake only streams';
  if (body.store !== false) yield 'nothing may be stored';
  if (body.max_output_tokens < 16) yield 'max_output_tokens is below 16';
  if (body.tool_choice && !body.tools) yield 'tool_choice needs tools';
  yield* functionFaults(body.tools ?? [], FIELDS);
  if (body.tools?.some(({ type, strict }) => type !== 'function' || strict !== false)) yield 'a tool is strict';
}

function* contentFaults(item) {
  const content = item.role ? item.content : item.output;
  if (item.role && !content?.length) yield `a message of the ${item.role} is empty`;
  for (const part of Array.isArray(content) ? content : []) {
    yield* strays(part.type, part, FIELDS);
    if ((part.type === 'output_text') !== (item.role === 'assistant')) yield `${kindOf(item)} has ${part.type}`;
    if (part.type === 'input_image' && !IMAGE_URL.test(part.image_url)) yield 'an image is no data URL';
  }
}

/** The id of a message or a call ends in that of the reasoning that led to it, if there was any. */
function* reasoningFaults(body, item, i: number) {
  const { input } = body;
  const start = input.findLastIndex((each, at) => at < i && !isReply(each)) + 1;
  const needed = /_(rs_\d+)$/.exec(item.id)?.[1];
  if (needed && !input.slice(start, i).some(({ id }) => id === needed)) yield `${item.id} lacks its reasoning item`;
  if (item.type !== 'reasoning') return;
  if (!Array.isArray(item.summary)) yield `${item.id} has no summary`;
  if (!input[i + 1]?.id || !isReply(input[i + 1])) yield `${item.id} lacks its following item`;
  if (!item.content && item.encrypted_content !== encrypted(item.id, body, input.slice(0, start)))
    yield `${item.id} is not as it was encrypted, or follows an edit`;
}

function* itemFaults(body) {
  const [unanswered, ids] = [new Set(), new Set()];
  for (const [i, item] of body.input.entries()) {
    const kind = kindOf(item);
    yield* strays(kind, item, FIELDS);
    yield* contentFaults(item);
    yield* reasoningFaults(body, item, i);
    if ((kind === 'developer') !== (i === 0)) yield 'there must be one developer item, and it must be the first';
    if (item.id && ids.has(item.id)) yield `${item.id} is there twice`;
    ids.add(item.id);
    if (kind === 'function_call_output' && !unanswered.delete(item.call_id)) yield `input[${i}] answers no open call`;
    if (kind !== 'function_call') continue;
    if (!item.call_id || unanswered.has(item.call_id)) yield 'a call has no id of its own';
    if (item.status !== 'completed' || !/^[\w-]{1,64}$/.test(item.name)) yield `input[${i}] is not a legal call`;
    if (typeof item.arguments !== 'string' || !item.arguments.startsWith('{')) yield 'arguments must be JSON text';
    unanswered.add(item.call_id);
  }
  if (unanswered.size > 0) yield 'a call has no output';
}

/** The first rule that a body breaks, if any. */
export const responsesFault = (body): string | undefined => [...settingFaults(body), ...itemFaults(body)][0];
