// How `FakeChat` streams a reply through the Responses API.
import type { ChatReply } from './chat.ts';
import { fragmentsOf } from './reply.ts';
import { encrypted } from './responses-rules.ts';

const USAGE = {
  input_tokens: 900,
  input_tokens_details: { cached_tokens: 640, cache_write_tokens: 200 },
  output_tokens: 11,
  output_tokens_details: { reasoning_tokens: 5 },
  total_tokens: 911,
};

export const event = (type: string, fields = {}) => ({ type: `response.${type}`, ...fields });

/** An item is added empty, is filled by `parts`, and is whole only when it is done. */
function* itemEvents({ item, empty, parts }, output_index: number) {
  const { encrypted_content, ...plain } = item;
  yield event('output_item.added', { output_index, item: { ...plain, ...empty } });
  for (const part of parts) yield { item_id: item.id, output_index, ...part };
  yield event('output_item.done', { output_index, item });
}

function reasoningOf(id: string, texts: string[], body) {
  const summary = texts.map((text) => ({ type: 'summary_text', text }));
  const parts = texts.flatMap((delta, summary_index) => [
    event('reasoning_summary_part.added', { summary_index }),
    event('reasoning_summary_text.delta', { summary_index, delta }),
  ]);
  const isAsked = body.include?.includes('reasoning.encrypted_content');
  const encrypted_content = isAsked ? encrypted(id, body, body.input) : null;
  return { item: { type: 'reasoning', id, summary, encrypted_content }, empty: { summary: [] }, parts };
}

function messageOf(id: string, text: string, phase: string) {
  const content = [{ type: 'output_text', text, annotations: [] }];
  const parts = text.split(/(?= )/).map((delta) => event('output_text.delta', { delta }));
  return { item: { type: 'message', id, role: 'assistant', phase, content }, empty: { content: [] }, parts };
}

function callOf(id: string, call_id: string, call) {
  const { name, input = {}, json = JSON.stringify(input) } = call;
  const parts = fragmentsOf({ json, ...call }).map((delta) => event('function_call_arguments.delta', { delta }));
  return { item: { type: 'function_call', id, call_id, name, arguments: json }, empty: { arguments: '' }, parts };
}

/** The events of the reply to request `n`. */
export function responseEvents({ text, tools = [], reasoning, finish, usage = USAGE }: ChatReply, body, n: number) {
  const origin = reasoning === false ? n : `rs_${n}`;
  const phase = tools.length > 0 ? 'commentary' : 'final_answer';
  const outputs = [
    ...(reasoning === false ? [] : [reasoningOf(`rs_${n}`, reasoning?.split('\n\n') ?? [], body)]),
    ...(text === undefined ? [] : [messageOf(`msg_${origin}`, text, phase)]),
    ...tools.map((call, i) => callOf(`fc_${i + 1}_${origin}`, call.id ?? `call_${n}_${i + 1}`, call)),
  ];
  const status = finish ? 'incomplete' : 'completed';
  const response = { id: `resp_${n}`, status: 'in_progress', output: [], error: null, usage: null };
  const end = { status, output: outputs.map(({ item }) => item), incomplete_details: finish && { reason: finish } };
  return [
    event('created', { response }),
    ...outputs.flatMap((output, i) => [...itemEvents(output, i)]),
    event(status, { response: { ...response, ...end, usage } }),
  ];
}
